package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// inQueue gives a group of commands the flag --queue.
func inQueue(cmd *cobra.Command, queue *string) *cobra.Command {
	cmd.PersistentFlags().StringVar(queue, "queue", scheduler.DefaultQueue, "the queue")
	return cmd
}

func (a *app) jobsCommand() *cobra.Command {
	var queue string
	job := func(id string) scheduler.JobRef { return a.jobs.Queue(queue).Job(id) }
	return inQueue(group("jobs", "Enqueue, inspect and steer jobs",
		a.enqueueCommand(&queue, "enqueue KIND", "Enqueue a job, or one for each line of a file", false),
		a.online("get ID", "Show a job", func(ctx context.Context, id string) error {
			info, err := job(id).Get(ctx)
			if err != nil {
				return err
			}
			return a.describeJob(ctx, info)
		}),
		a.waitCommand("job", job, a.describeJob),
		a.listJobsCommand(&queue, "List jobs, in the order of their ids", false),
		a.purgeCommand(&queue),
		a.cancelCommand(&queue),
		act(a, "retry ID", "Run a job now, even one that has an outcome", "retried", job, scheduler.JobRef.Retry),
		act(a, "delete ID", "Delete a job, and free its id", "deleted", job, scheduler.JobRef.Delete),
	), &queue)
}

func (a *app) enqueueCommand(queue *string, use, short string, isWorkflow bool) *cobra.Command {
	var flags settings[wire.NewJob]
	var path string
	cmd := offline(use, short, func(ctx context.Context, kind string) error {
		given := flags.over(wire.NewJob{Work: wire.Work{Queue: *queue, Kind: kind, Workflow: isWorkflow}})
		put := func(items []item) ([]wire.Receipt, error) {
			jobs := make([]scheduler.Job, len(items))
			for i, it := range items {
				given.ID = it.id
				given.Args = it.data
				jobs[i] = given.Job()
			}
			receipts, err := a.jobs.EnqueueMany(ctx, jobs)
			return wire.ReceiptsOf(receipts...), err
		}
		return a.submit(ctx, submission{
			one:      item{id: given.ID, data: given.Args},
			path:     path,
			maxDepth: check.MaxDepth,
			put:      put,
			merges:   given.Merging != wire.Merging{},
		})
	})
	flags.declare(cmd, manifest.NewJobFields, "queue", "kind", "workflow")
	cmd.Flags().StringVar(&path, "lines", "", "a `FILE` of JSON Lines, or - for standard input: one job's arguments a line")
	cmd.MarkFlagsMutuallyExclusive("at", "in")
	cmd.MarkFlagsMutuallyExclusive("args", "lines")
	return cmd
}

// waitCommand waits for a job, which noun names, and then shows it.
func (a *app) waitCommand(noun string, job func(string) scheduler.JobRef, show func(context.Context, scheduler.JobInfo) error) *cobra.Command {
	var timeout wire.Duration
	cmd := a.online("wait ID", "Wait for a "+noun+"'s outcome, and fail unless it succeeded", func(ctx context.Context, id string) error {
		what := fmt.Sprintf("%s %q", noun, id)
		info, err := await(ctx, a.store, what, timeout, jobStatus(job(id)), job(id).Wait)
		if err != nil {
			return err
		}
		err = show(ctx, info)
		if err == nil && info.State != scheduler.Succeeded {
			err = fmt.Errorf("%s did not succeed: its state is %s", what, info.State)
		}
		return err
	})
	return withTimeout(cmd, &timeout)
}

func filterFlags(cmd *cobra.Command) (filter func() (scheduler.Filter, error)) {
	var f scheduler.Filter
	states := cmd.Flags().StringSlice("state", nil, fmt.Sprint("only jobs in these states: ", wire.States()))
	cmd.Flags().StringVar(&f.Kind, "kind", "", "only jobs of this kind")
	cmd.Flags().StringVar(&f.Schedule, "schedule", "", "only the jobs of this schedule")
	cmd.Flags().StringVar(&f.Tenant, "tenant", "", "only the jobs of this tenant")
	cmd.Flags().StringVar(&f.Batch, "batch", "", "only the jobs of this batch")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(
		strings.Fields(strings.Trim(fmt.Sprint(wire.States()), "[]")), cobra.ShellCompDirectiveNoFileComp)))
	return func() (_ scheduler.Filter, err error) {
		f.States, err = wire.ParseStates(*states)
		return f, err
	}
}

func (a *app) listJobsCommand(queue *string, short string, onlyWorkflows bool) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	var limit int
	var after string
	cmd := a.online("list", short, func(ctx context.Context, _ string) error {
		f, err := filter()
		f.After = after
		f.Workflows = onlyWorkflows
		if err != nil {
			return err
		}
		jobs, err := collect(wire.Map(a.jobs.Queue(*queue).Jobs(ctx, f), wire.JobOf), limit)
		if err != nil {
			return err
		}
		return table(a.printer, jobs, "ID\tKIND\tSTATE\tDUE\tFINISHED\tFAILURES\tLAST ERROR", func(j wire.Job) []string {
			var last wire.JobError
			if len(j.Errors) > 0 {
				last = j.Errors[len(j.Errors)-1]
			}
			return []string{j.ID, j.Kind, string(j.State), relative(j.DueAt), relative(j.FinishedAt), number(j.Failures + j.Lost), shorten(last.Text)}
		})
	})
	filter = filterFlags(cmd)
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most this many (default all)")
	cmd.Flags().StringVar(&after, "after", "", "start after this `ID`")
	return cmd
}

func (a *app) purgeCommand(queue *string) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	cmd := a.online("purge", "Delete the jobs that match, but for those that are running", func(ctx context.Context, _ string) error {
		f, err := filter()
		if err != nil {
			return err
		}
		if len(f.States) == 0 && f.Tenant == "" && f.Batch == "" {
			return errors.New(`say which jobs to delete, with --state, --tenant or --batch`)
		}
		q := a.jobs.Queue(*queue)
		deleted, err := withProgress(ctx, queueStatus("deleting", q), func(ctx context.Context) (int, error) { return q.Purge(ctx, f) })
		if err != nil {
			return fmt.Errorf("after deleting %d: %w", deleted, err)
		}
		return show(a.printer, wire.Count{Count: int64(deleted)}, "%s deleted", number(deleted))
	})
	filter = filterFlags(cmd)
	return cmd
}

func (a *app) cancelCommand(queue *string) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	cmd := a.online("cancel [ID]", "Cancel a job, even one that is running, or all that match", func(ctx context.Context, id string) error {
		q := a.jobs.Queue(*queue)
		f, err := filter()
		filtered := len(f.States) > 0 || f.Kind != "" || f.Schedule != "" || f.Tenant != "" || f.Batch != ""
		switch {
		case err != nil:
			return err
		case filtered == (id != ""):
			return errors.New("give either a job's ID, or some of --tenant, --batch, --kind, --schedule and --state")
		case id != "":
			if err := q.Job(id).Cancel(ctx); err != nil {
				return err
			}
			return a.done(id, "cancelled")
		}
		cancelled, err := withProgress(ctx, queueStatus("cancelling", q), func(ctx context.Context) (int, error) { return q.CancelAll(ctx, f) })
		if err != nil {
			return fmt.Errorf("after cancelling %d: %w", cancelled, err)
		}
		return show(a.printer, wire.Count{Count: int64(cancelled)}, "%s cancelled", number(cancelled))
	})
	filter = filterFlags(cmd)
	return cmd
}

func (a *app) describeJob(_ context.Context, info scheduler.JobInfo) error {
	j := wire.JobOf(info, nil)
	return describe(a.printer, j, jobFacts(j))
}

func jobFacts(j wire.Job) []fact {
	all := slices.Concat([]fact{{name: "id", value: j.ID}, {name: "state", value: string(j.State)}}, facts(manifest.WorkFields(&j.Work)), facts(manifest.MergingFields(&j.Merging)), []fact{
		{name: "batch", value: j.Batch},
		{name: "schedule", value: j.Schedule},
		{name: "worker", value: j.Worker},
		{name: "enqueued", value: moment(j.EnqueuedAt)},
		{name: "due", value: moment(j.DueAt)},
		{name: "started", value: moment(j.StartedAt)},
		{name: "finished", value: moment(j.FinishedAt)},
		{name: "failures", value: number(j.Failures)},
		{name: "lost", value: number(j.Lost)},
		{name: "progress", value: string(j.Progress)},
		{name: "result", value: string(j.Result)},
	})
	if j.Trimmed {
		all = append(all, fact{name: "trimmed", value: "retention has deleted its arguments, errors and result"})
	}
	for _, e := range j.Errors {
		all = append(all, fact{name: "attempt " + number(e.Attempt), value: fmt.Sprintf("%s on %s: %s", relative(e.At), e.Node, e.Text)})
	}
	return all
}
