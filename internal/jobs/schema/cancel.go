package schema

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Cancellation says how to cancel a job.
type Cancellation struct {
	Node string
	Now  stamp.Time
	// NoFollowUp leaves out the job's OnCancel.
	NoFollowUp bool
	// Force ends a run at once, without its undo steps.
	Force bool
	// Child, if it is set, is what the job must be. Another job that has taken its id is not found.
	Child *Child
	Seen  kv.Seen
}

// Cancel reads a job, and returns the change that gives it the outcome [Cancelled], or nil if it
// is cancelled already, or is a run on its way to an outcome. It fails with [ErrState] if the job has another outcome. If the commit
// fails with [kv.ErrConflict], call Cancel again.
//
// The change breaks the fence of a running attempt. The worker gets a note, and its name stays
// on the record until the handler returns, so the job holds its slot and its key until then.
func (q Queue) Cancel(ctx context.Context, reader *kv.Reader, id string, c Cancellation) (*Change, error) {
	j, err := q.LoadJob(ctx, reader, id)
	if err != nil {
		return nil, err
	}
	if c.Child != nil && !c.Child.Is(&j.Record) {
		return nil, kv.ErrNotFound
	}
	if err := c.Seen.Check(j.Created, string(j.Phase(c.Now))); err != nil {
		return nil, err
	}
	if j.State.Final() && j.State != Cancelled {
		return nil, fmt.Errorf("%w: it has %s", ErrState, j.State)
	}
	if j.State != Cancelled && (c.Force || !j.IsEnding()) {
		change, err := q.CancelUnfinished(ctx, reader, j, c)
		return &change, err
	}
	if j.Worker == "" || j.State == Running {
		return nil, nil
	}
	worker, _, err := reader.Get(ctx, q.workerKey(j.Worker))
	if err != nil || worker.Exists() {
		return nil, err
	}
	j.Worker = "" // it has died since the cancel
	return new(q.storeAndReport(q.unchanged("store", &j.Job), &j)), nil
}

// CancelUnfinished is [Queue.Cancel] for a job that has been read, and has no outcome.
func (q Queue) CancelUnfinished(ctx context.Context, reader *kv.Reader, j FullJob, c Cancellation) (Change, error) {
	guarded := q.unchanged("store", &j.Job)
	if j.Worker != "" {
		worker, _, err := reader.Get(ctx, q.workerKey(j.Worker))
		switch {
		case err != nil:
			return Change{}, err
		case worker.Exists():
			guarded.Guards = append(guarded.Guards, kv.Created(worker.Key, worker.Created).Or(kv.ErrConflict))
			guarded.Ops = Note{Cancel: j.ID, Token: j.Revision}.put(worker.Key, worker.Lease)
		default:
			j.Worker = ""
		}
	}
	return q.finish(guarded, j, outcome{state: Cancelled, at: c.Now, node: c.Node, noFollowUp: c.NoFollowUp, forced: c.Force}), nil
}
