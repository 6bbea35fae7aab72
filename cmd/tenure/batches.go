package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) batchesCommand() *cobra.Command {
	var queue string
	batch := func(name string) scheduler.BatchRef {
		return a.jobs.Queue(queue).Batch(name).AsSeen(a.seen.incarnation, scheduler.BatchState(a.seen.state))
	}
	return inQueue(group("batches", "Follow many jobs as one, and run a job when they have all finished",
		a.setUpBatchCommand(&queue, "open NAME", "Give a batch its options before it has all its jobs", "opened", scheduler.BatchRef.Open),
		a.setUpBatchCommand(&queue, "close NAME", "Say that a batch has all its jobs, and what follows them", "closed", scheduler.BatchRef.Close),
		a.online("get NAME", "Show a batch and its progress", func(ctx context.Context, name string) error {
			info, err := batch(name).Get(ctx)
			if err != nil {
				return err
			}
			return a.describeBatch(wire.Batch(info))
		}),
		a.online("list", "List the batches", func(ctx context.Context, _ string) error { return a.listBatches(ctx, queue) }),
		a.waitForBatchCommand(batch),
		act(a, "cancel NAME", "Close a batch, and cancel its unfinished jobs", "cancelled", batch, scheduler.BatchRef.Cancel),
		a.online("retry NAME", "Retry a batch's jobs that did not succeed", func(ctx context.Context, name string) error {
			retried, err := withProgress(ctx, batchStatus(batch(name)), batch(name).Retry)
			if err != nil {
				return fmt.Errorf("after retrying %d: %w", retried, err)
			}
			return show(a.printer, wire.Count{Count: int64(retried)}, "%s retried", number(retried))
		}),
		act(a, "delete NAME", "Delete a batch that has ended, and free its name", "deleted", batch, scheduler.BatchRef.Delete),
	), &queue)
}

// batchFlags is what "batches open" and "batches close" are given.
type batchFlags struct {
	wire.BatchSpec
	args json.RawMessage
}

func (b *batchFlags) fields() []manifest.Field {
	return []manifest.Field{
		manifest.KindOrJob("then", &b.Then, `a job to enqueue when the batch ends: a kind, or a whole job as {"kind": …, "args": …}`),
		manifest.KindOrJob("on_success", &b.OnSuccess, "a job to enqueue if every job of the batch succeeds"),
		manifest.KindOrJob("on_failure", &b.OnFailure, "a job to enqueue if the batch ends without succeeding"),
		manifest.JSON("args", &b.args, "the arguments of each follow-up job that has none of its own, or @FILE"),
		manifest.Switch("cancel_on_failure", &b.CancelOnFailure, "cancel the other jobs once one has failed for good"),
		manifest.Duration("open_for", &b.OpenFor, "fail the batch unless it is closed this soon after its opening (default 1d)"),
	}
}

// options gives the follow-ups the arguments and the queue, where they have none of their own.
func (b batchFlags) options(queue string) (scheduler.BatchOptions, error) {
	argsUsed := false
	for _, job := range []*wire.NewJob{b.Then, b.OnSuccess, b.OnFailure} {
		if job == nil {
			continue
		}
		job.Queue = cmp.Or(job.Queue, queue)
		if job.Args == nil {
			job.Args = b.args
			argsUsed = true
		}
	}
	if b.args != nil && !argsUsed {
		return scheduler.BatchOptions{}, errors.New("--args needs a kind in --then, --on-success or --on-failure")
	}
	return b.Options(), nil
}

func (a *app) setUpBatchCommand(queue *string, use, short, done string, do func(scheduler.BatchRef, context.Context, scheduler.BatchOptions) error) *cobra.Command {
	var flags settings[batchFlags]
	cmd := a.online(use, short, func(ctx context.Context, name string) error {
		options, err := flags.over(batchFlags{}).options(*queue)
		if err != nil {
			return err
		}
		if err := do(a.jobs.Queue(*queue).Batch(name).AsSeen(a.seen.incarnation, scheduler.BatchState(a.seen.state)), ctx, options); err != nil {
			return err
		}
		return a.done(name, done)
	})
	return flags.declare(cmd, (*batchFlags).fields)
}

func (a *app) waitForBatchCommand(batch func(string) scheduler.BatchRef) *cobra.Command {
	var timeout wire.Duration
	cmd := a.online("wait NAME", "Wait for a batch to end, and fail unless all its jobs succeeded", func(ctx context.Context, name string) error {
		info, err := await(ctx, a.store, fmt.Sprintf("batch %q", name), timeout, batchStatus(batch(name)), batch(name).Wait)
		if err != nil {
			return err
		}
		err = a.describeBatch(wire.Batch(info))
		if err == nil && info.State != scheduler.BatchSucceeded {
			err = fmt.Errorf("batch %q did not succeed: its state is %s, and %d of its %d jobs succeeded", name, info.State, info.Succeeded, info.Total)
		}
		return err
	})
	return withTimeout(cmd, &timeout)
}

func (a *app) listBatches(ctx context.Context, queue string) error {
	batches, err := a.jobs.Queue(queue).Batches(ctx)
	if err != nil {
		return err
	}
	const headings = "NAME\tSTATE\tTOTAL\tUNFINISHED\tSUCCEEDED\tFAILED\tCANCELLED\tEXPIRED\tOPENED\tFINISHED"
	return table(a.printer, wire.BatchesOf(batches), headings, func(b wire.Batch) []string {
		cells := []string{b.Name, string(b.State)}
		for _, count := range []int{b.Total, b.Unfinished, b.Succeeded, b.Failed, b.Cancelled, b.Expired} {
			cells = append(cells, number(count))
		}
		return append(cells, relative(b.OpenedAt), relative(b.FinishedAt))
	})
}

func (a *app) describeBatch(b wire.Batch) error {
	all := []fact{
		{name: "name", value: b.Name},
		{name: "queue", value: b.Queue},
		{name: "state", value: string(b.State)},
		{name: "total", value: number(b.Total)},
		{name: "unfinished", value: number(b.Unfinished)},
		{name: "succeeded", value: number(b.Succeeded)},
		{name: "failed", value: number(b.Failed)},
		{name: "cancelled", value: number(b.Cancelled)},
		{name: "expired", value: number(b.Expired)},
		{name: "opened", value: moment(b.OpenedAt)},
		{name: "closed", value: moment(b.ClosedAt)},
		{name: "finished", value: moment(b.FinishedAt)},
		{name: "problem", value: b.Problem},
	}
	if b.State == scheduler.BatchOpen {
		all = append(all, fact{name: "close by", value: moment(b.CloseBy)})
	}
	if b.CancelOnFailure {
		all = append(all, fact{name: "cancel on failure", value: "true"})
	}
	if b.TimedOut {
		all = append(all, fact{name: "timed out", value: "nobody had closed it by " + moment(b.CloseBy)})
	}
	return describe(a.printer, b, all)
}
