package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) batchesCommand() *cobra.Command {
	const headings = "NAME\tSTATE\tTOTAL\tUNFINISHED\tSUCCEEDED\tFAILED\tCANCELLED\tEXPIRED\tOPENED\tFINISHED"
	return group("batches", "Follow many jobs as one, and run a job when they have all finished",
		act(a, "open NAME", api.BatchesOpen, "opened"),
		act(a, "close NAME", api.BatchesClose, "closed"),
		get(a, "get NAME", api.BatchesGet, batchFacts),
		list(a, "list", api.BatchesList, headings, batchRow),
		waitCommand(a, "wait NAME", "Wait for a batch to end, and fail unless all its jobs succeeded", api.BatchesWait, waiter[api.Batch]{
			noun:     "batch",
			hasEnded: func(b api.Batch) bool { return b.State != scheduler.BatchOpen && b.State != scheduler.BatchClosed },
			status:   batchStatus,
			finish:   a.finishBatch,
		}),
		act(a, "cancel NAME", api.BatchesCancel, "cancelled"),
		command("retry NAME", api.BatchesRetry.Summary, func(ctx context.Context, r api.BatchRetry) error {
			return perform(ctx, a, api.BatchesRetry, r, a.counted("retried"))
		}),
		act(a, "delete NAME", api.BatchesDelete, "deleted"))
}

func batchStatus(b api.Batch) string {
	finished := b.Total - b.Unfinished
	return fmt.Sprintf("%s: %d of %d finished, %d without success", b.State, finished, b.Total, finished-b.Succeeded)
}

func (a *app) finishBatch(b api.Batch) error {
	err := describe(a.printer, b, batchFacts(b))
	if err == nil && b.State != scheduler.BatchSucceeded {
		err = fmt.Errorf("batch %q did not succeed: its state is %s, and %d of its %d jobs succeeded", b.Name, b.State, b.Succeeded, b.Total)
	}
	return err
}

func batchRow(b api.Batch) []string {
	cells := []string{b.Name, string(b.State)}
	for _, count := range []int{b.Total, b.Unfinished, b.Succeeded, b.Failed, b.Cancelled, b.Expired} {
		cells = append(cells, number(count))
	}
	return append(cells, relative(b.OpenedAt), relative(b.FinishedAt))
}

func batchFacts(b api.Batch) []fact {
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
		lastAct(b.LastAct),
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
	return all
}
