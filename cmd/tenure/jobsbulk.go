package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func filterFlags(cmd *cobra.Command) (filter func() (scheduler.Filter, error)) {
	var f scheduler.Filter
	states := cmd.Flags().StringSlice("state", nil, fmt.Sprint("only jobs in these states: ", wire.States()))
	cmd.Flags().StringVar(&f.Kind, "kind", "", "only jobs of this kind; the kind of a run is the name of its workflow")
	cmd.Flags().StringVar(&f.Schedule, "schedule", "", "only the jobs of this schedule")
	cmd.Flags().StringVar(&f.Tenant, "tenant", "", "only the jobs of this tenant")
	cmd.Flags().StringVar(&f.Batch, "batch", "", "only the jobs of this batch")
	cmd.Flags().StringVar(&f.Search, "search", "", "only jobs with this text in their kind, schedule, tenant or batch, in any letter case")
	cmd.Flags().StringVar(&f.Cause, "cause", "", `only the failed jobs with this cause, as "jobs dead-letters" shows it`)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(
		strings.Fields(strings.Trim(fmt.Sprint(wire.States()), "[]")), cobra.ShellCompDirectiveNoFileComp)))
	return func() (_ scheduler.Filter, err error) {
		f.States, err = wire.ParseStates(*states)
		return f, err
	}
}

// A bulkAction is something that is done to all the jobs that match.
type bulkAction struct {
	doing, done string
	all         func(scheduler.QueueRef, context.Context, scheduler.Filter) (int, error)
}

func (a *app) runBulk(ctx context.Context, action bulkAction, q scheduler.QueueRef, f scheduler.Filter) error {
	count, err := withProgress(ctx, queueStatus(action.doing, q), func(ctx context.Context) (int, error) { return action.all(q, ctx, f) })
	if err != nil {
		return fmt.Errorf("after %s %d: %w", action.doing, count, err)
	}
	return show(a.printer, wire.Count{Count: int64(count)}, "%s %s", number(count), action.done)
}

func (a *app) purgeCommand(queue *string) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	var force bool
	cmd := a.online("purge", "Delete the jobs that match, but for those that are running", func(ctx context.Context, _ string) error {
		f, err := filter()
		if err != nil {
			return err
		}
		if len(f.States) == 0 && f.Tenant+f.Batch+f.Cause == "" {
			return errors.New(`say which jobs to delete, with --state, --tenant, --batch or --cause`)
		}
		action := bulkAction{doing: "deleting", done: "deleted", all: scheduler.QueueRef.Purge}
		if force {
			action.all = scheduler.QueueRef.ForcePurge
		}
		return a.runBulk(ctx, action, a.jobs.Queue(*queue), f)
	})
	cmd.Flags().BoolVar(&force, "force", false, forceDeleteUsage)
	filter = filterFlags(cmd)
	return cmd
}

func (a *app) cancelCommand(queue *string) *cobra.Command {
	action := bulkAction{doing: "cancelling", done: "cancelled", all: scheduler.QueueRef.CancelAll}
	return a.oneOrAll(queue, "cancel [ID]", "Cancel a job, even one that is running, or all that match", scheduler.JobRef.Cancel, action)
}

func (a *app) retryCommand(queue *string) *cobra.Command {
	action := bulkAction{doing: "retrying", done: "retried", all: scheduler.QueueRef.RetryAll}
	const short = "Run a job now, even one that has failed; or all that match, which without --state is those that have failed"
	var again bool
	one := func(job scheduler.JobRef, ctx context.Context) error {
		if again {
			return job.RunAgain(ctx)
		}
		return job.Retry(ctx)
	}
	cmd := a.oneOrAll(queue, "retry [ID]", short, one, action)
	cmd.Flags().BoolVar(&again, "again", false, "even if the job has succeeded, so that its work is done a second time")
	return cmd
}

// oneOrAll is a command that takes either a job's id, or a filter.
func (a *app) oneOrAll(queue *string, use, short string, one func(scheduler.JobRef, context.Context) error, action bulkAction) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	cmd := a.online(use, short, func(ctx context.Context, id string) error {
		q := a.jobs.Queue(*queue)
		f, err := filter()
		filtered := len(f.States) > 0 || f.Kind+f.Schedule+f.Tenant+f.Batch+f.Cause+strings.TrimSpace(f.Search) != ""
		switch {
		case err != nil:
			return err
		case filtered == (id != ""):
			return errors.New("give either a job's ID, or some of --tenant, --batch, --kind, --schedule, --state, --search and --cause")
		case filtered:
			return a.runBulk(ctx, action, q, f)
		}
		if err := one(a.job(*queue, id), ctx); err != nil {
			return err
		}
		return a.done(id, action.done)
	})
	filter = filterFlags(cmd)
	return cmd
}

func (a *app) deadLettersCommand(queue *string) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	cmd := a.online("dead-letters", "Group the failed jobs by their kind and cause", func(ctx context.Context, _ string) error {
		f, err := filter()
		if err != nil {
			return err
		}
		groups, err := a.jobs.Queue(*queue).DeadLetters(ctx, f)
		if err != nil {
			return err
		}
		return table(a.printer, wire.DeadLettersOf(groups), "JOBS\tKIND\tFIRST\tLAST\tLAST JOB\tCAUSE", func(g wire.DeadLetters) []string {
			return []string{number(g.Count), g.Kind, relative(g.First), relative(g.Last), g.LastJob, g.Cause}
		})
	})
	filter = filterFlags(cmd)
	cobra.CheckErr(cmd.Flags().MarkHidden("state")) // they have all failed
	return cmd
}
