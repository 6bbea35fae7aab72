package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/check"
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
	job := func(id string) scheduler.JobRef { return a.job(queue, id) }
	return inQueue(group("jobs", "Enqueue, inspect and steer jobs",
		a.enqueueCommand(&queue, "enqueue KIND", "Enqueue a job, or one for each line of a file", false),
		a.online("get ID", "Show a job, and why it waits", func(ctx context.Context, id string) error {
			j, err := wire.GetJob(ctx, job(id), scheduler.JobRef.Why)
			if err != nil {
				return err
			}
			return describe(a.printer, j, jobFacts(j))
		}),
		a.waitCommand("job", job, a.describeJob),
		a.listJobsCommand(&queue, "List jobs, in the order of their ids", false),
		a.purgeCommand(&queue),
		a.cancelCommand(&queue),
		a.retryCommand(&queue),
		a.deadLettersCommand(&queue),
		a.deleteJobCommand(job),
	), &queue)
}

func (a *app) job(queue, id string) scheduler.JobRef {
	return a.jobs.Queue(queue).Job(id).AsSeen(a.seen.incarnation, scheduler.State(a.seen.state))
}

const forceDeleteUsage = "also delete a run that owes an undo, which then never runs"

func (a *app) deleteJobCommand(job func(string) scheduler.JobRef) *cobra.Command {
	var force bool
	cmd := act(a, "delete ID", "Delete a job, and free its id", "deleted", job, func(job scheduler.JobRef, ctx context.Context) error {
		if force {
			return job.ForceDelete(ctx)
		}
		return job.Delete(ctx)
	})
	cmd.Flags().BoolVar(&force, "force", false, forceDeleteUsage)
	return cmd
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

func (a *app) listJobsCommand(queue *string, short string, onlyWorkflows bool) *cobra.Command {
	var filter func() (scheduler.Filter, error)
	var limit int
	var after string
	cmd := a.online("list", short, func(ctx context.Context, _ string) error {
		f, err := filter()
		f.After = after
		f.OnlyWorkflows = onlyWorkflows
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
			if j.Blocked != "" {
				last.Text = "blocked: " + j.Blocked
			}
			return []string{j.ID, j.Kind, string(j.State), relative(j.DueAt), relative(j.FinishedAt), number(j.Failures + j.Lost), shorten(last.Text)}
		})
	})
	filter = filterFlags(cmd)
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most this many (default all)")
	cmd.Flags().StringVar(&after, "after", "", "start after this `ID`")
	return cmd
}

func (a *app) describeJob(_ context.Context, info scheduler.JobInfo) error {
	j := wire.JobOf(info, nil)
	return describe(a.printer, j, jobFacts(j))
}

func jobFacts(j wire.Job) []fact {
	all := slices.Concat([]fact{{name: "id", value: j.ID}, {name: "state", value: string(j.State)}, {name: "why", value: j.Why}}, facts(manifest.WorkFields(&j.Work)), facts(manifest.MergingFields(&j.Merging)), []fact{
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
