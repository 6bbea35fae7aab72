package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) jobsCommand() *cobra.Command {
	return group("jobs", "Enqueue, inspect and steer jobs",
		a.enqueueCommand("enqueue KIND", "Enqueue a job, or one for each line of a file", false),
		get(a, "get ID", api.JobsGet, jobFacts),
		a.logsCommand(),
		a.tailCommand(),
		a.tailTokenCommand(),
		a.waitForJobCommand(),
		a.listJobsCommand(api.JobsList, "List jobs, in the order of their ids"),
		a.purgeCommand(),
		a.cancelCommand(),
		a.retryCommand(),
		a.deadLettersCommand(),
		call(a, "finish", api.JobsFinish, func(api.JobOutcome, api.Nothing) error { return a.done("job", "finished") }),
		act(a, "delete ID", api.JobsDelete, "deleted"))
}

func (a *app) enqueueCommand(use, short string, isWorkflow bool) *cobra.Command {
	type request struct {
		api.NewJob
		fromLines
	}
	cmd := command(use, short, func(ctx context.Context, given request) error {
		given.Workflow = isWorkflow
		put := func(items []item) ([]api.Receipt, error) {
			jobs := make([]api.NewJob, len(items))
			for i, it := range items {
				jobs[i] = given.NewJob
				jobs[i].ID = it.id
				jobs[i].Args = it.data
			}
			return ask(ctx, a, api.JobsEnqueueMany, api.ManyJobs{Jobs: jobs})
		}
		return a.submit(submission{
			one:      item{id: given.ID, data: given.Args},
			path:     given.Lines,
			maxDepth: check.MaxDepth,
			put:      put,
			merges:   given.Merging != api.Merging{},
		})
	}, "workflow")
	cmd.MarkFlagsMutuallyExclusive("at", "in")
	cmd.MarkFlagsMutuallyExclusive("args", "lines")
	return cmd
}

func (a *app) waitForJobCommand() *cobra.Command {
	return waitCommand(a, "wait ID", "Wait for a job's outcome, and fail unless it succeeded", api.JobsWait, waiter[api.Job]{
		noun:     "job",
		hasEnded: func(j api.Job) bool { return j.State.Final() },
		status:   jobStatus,
		finish:   func(j api.Job) error { return cmp.Or(describe(a.printer, j, jobFacts(j)), unlessSucceeded("job", j)) },
	})
}

func jobStatus(j api.Job) string {
	text := fmt.Sprintf("%s, attempt %d", j.State, j.Failures+j.Lost+1)
	if j.State == scheduler.Scheduled {
		text += ", due " + relative(j.DueAt)
	}
	if j.Progress != nil {
		text += ": " + shorten(string(j.Progress))
	}
	return text
}

func unlessSucceeded(noun string, j api.Job) error {
	if j.State == scheduler.Succeeded {
		return nil
	}
	return fmt.Errorf("%s %q did not succeed: its state is %s", noun, j.ID, j.State)
}

func (a *app) listJobsCommand(op api.Listing[api.JobQuery, api.Job], short string) *cobra.Command {
	return listing("list", short, func(ctx context.Context, q api.JobQuery) error {
		q.Whole = true
		jobs, err := askAll(ctx, a, op, q)
		if err != nil {
			return err
		}
		return table(a.printer, jobs, "ID\tKIND\tSTATE\tDUE\tFINISHED\tFAILURES\tPROGRESS\tLAST ERROR", jobRow)
	}, "whole")
}

func jobRow(j api.Job) []string {
	var last api.JobError
	if len(j.Errors) > 0 {
		last = j.Errors[len(j.Errors)-1]
	}
	if j.Blocked != "" {
		last.Text = "blocked: " + j.Blocked
	}
	return []string{j.ID, j.Kind, string(j.State), relative(j.DueAt), relative(j.FinishedAt), number(j.Failures + j.Lost), shorten(string(j.Progress)), shorten(last.Text)}
}

func (a *app) deadLettersCommand() *cobra.Command {
	cmd := list(a, "dead-letters", api.JobsDeadLetters, "JOBS\tKIND\tFIRST\tLAST\tLAST JOB\tCAUSE", func(g api.DeadLetters) []string {
		return []string{number(g.Count), g.Kind, relative(g.First), relative(g.Last), g.LastJob, g.Cause}
	})
	cobra.CheckErr(cmd.Flags().MarkHidden("state")) // they have all failed
	return cmd
}

func jobFacts(j api.Job) []fact {
	progress := fact{name: "progress", value: string(j.Progress)}
	if j.Workflow {
		progress.name = "published"
	}
	all := slices.Concat([]fact{{name: "id", value: j.ID}, {name: "state", value: string(j.State)}, {name: "why", value: j.Why}}, facts(j.Work), facts(j.Merging), []fact{
		{name: "batch", value: j.Batch},
		{name: "schedule", value: j.Schedule},
		{name: "worker", value: j.Worker},
		{name: "enqueued", value: moment(j.EnqueuedAt)},
		{name: "due", value: moment(j.DueAt)},
		{name: "started", value: moment(j.StartedAt)},
		{name: "finished", value: moment(j.FinishedAt)},
		lastAct(j.LastAct),
		{name: "failures", value: number(j.Failures)},
		{name: "lost", value: number(j.Lost)},
		progress,
		{name: "result", value: string(j.Result)},
		{name: "left out", value: j.Omitted},
	})
	if j.UnreadSignals > 0 {
		all = append(all, fact{name: "unread signals", value: number(j.UnreadSignals) + ", which it has ended without receiving"})
	}
	if j.Trimmed {
		all = append(all, fact{name: "trimmed", value: "retention has deleted its arguments, errors and result"})
	}
	for _, e := range j.Errors {
		all = append(all, fact{name: "attempt " + number(e.Attempt), value: fmt.Sprintf("%s on %s: %s", relative(e.At), e.Node, e.Text)})
	}
	return all
}
