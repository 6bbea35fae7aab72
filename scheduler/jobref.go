package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// A JobRef refers to a stored job, by its queue and id. Its methods fail with
// [store.ErrNotFound] if there is none.
type JobRef struct {
	ID    string
	queue QueueRef
}

func (r JobRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s job %.400q in queue %.300q: %w", verb, r.ID, r.queue.name, err)
}

func (r JobRef) check() error {
	if r.ID == "" {
		return check.Refuse("the id is empty")
	}
	// A tick's id holds its schedule's name, and more.
	return errors.Join(r.queue.check(), check.Size("the id", len(r.ID), 2*check.MaxName))
}

func (r JobRef) record(ctx context.Context) (dispatch.Job, error) {
	if err := r.check(); err != nil {
		return dispatch.Job{}, err
	}
	e, _, err := r.queue.s.db.Reader().Get(ctx, r.queue.keys.job(r.ID))
	if err != nil {
		return dispatch.Job{}, err
	}
	return decodeJob(r.ID, e)
}

// Get reads the job.
func (r JobRef) Get(ctx context.Context) (JobInfo, error) {
	info, err := r.get(ctx)
	return info, r.wrap("get", err)
}

func (r JobRef) get(ctx context.Context) (JobInfo, error) {
	if err := r.check(); err != nil {
		return JobInfo{}, err
	}
	j, err := r.queue.keys.loadOne(ctx, r.queue.s.db, r.ID)
	if err != nil {
		return JobInfo{}, err
	}
	return j.info(r.queue.name, r.queue.s.now()), nil
}

// Wait returns the job once it has an outcome. That it failed is not an error.
func (r JobRef) Wait(ctx context.Context) (info JobInfo, err error) {
	if err = r.check(); err == nil {
		err = r.queue.s.db.Feeds().Await(ctx, func() (done bool, err error) {
			info, err = r.get(ctx)
			return info.State.Final(), err
		}, kv.Span{Key: r.queue.keys.job(r.ID)})
	}
	return info, r.wrap("wait for", err)
}

// Cancel gives the job the outcome [Cancelled]. If it is running, on any node,
// its fence breaks at once and its handler's context ends. Cancelling it again
// does nothing. It fails with [ErrState] if the job has another outcome.
func (r JobRef) Cancel(ctx context.Context) error {
	return r.wrap("cancel", r.cancel(ctx, cancelling{followUp: true}))
}

// cancelling says how to cancel a job.
type cancelling struct {
	followUp bool       // enqueue its OnCancel
	guards   []kv.Write // if one fails, so does the cancel; none may fail with ErrConflict
}

func (r JobRef) cancel(ctx context.Context, how cancelling) error {
	if err := r.check(); err != nil {
		return err
	}
	return kv.RetryOnConflict(ctx, func() error { return r.tryCancel(ctx, how) })
}

func (r JobRef) tryCancel(ctx context.Context, how cancelling) error {
	s, k := r.queue.s, r.queue.keys
	j, err := k.loadOne(ctx, s.db, r.ID)
	if err != nil {
		return err
	}
	var worker kv.Entry
	if j.Worker != "" {
		if worker, _, err = s.db.Reader().Get(ctx, k.worker(j.Worker)); err != nil {
			return err
		}
	}
	switch {
	case j.State == dispatch.Cancelled && (j.Worker == "" || worker.Exists()):
		return nil
	case j.State == dispatch.Cancelled:
		how.followUp = false // only its dead worker's name is left to remove
	case j.State.Final():
		return fmt.Errorf("%w: it has %s", ErrState, j.State)
	default:
		j.State, j.Finished = dispatch.Cancelled, s.now()
	}
	if !worker.Exists() {
		j.Worker = ""
	}
	commit := func(followUp ...kv.Write) (int64, error) {
		w := k.saveState("store", &j)
		if worker.Exists() {
			// The name stays until the worker releases the job, so that its slot and
			// its key are held while its handler runs.
			w.Guards = append(w.Guards, kv.Created(worker.Key, worker.Created).Or(kv.ErrConflict))
			w.Ops = append(w.Ops, note{Cancel: j.ID, Token: j.Revision}.put(worker.Key, worker.Lease)...)
		}
		return s.db.Committer().Commit(ctx, slices.Concat(how.guards, []kv.Write{w}, followUp)...)
	}
	if how.followUp {
		_, err = s.conclude(&j, commit)
	} else {
		_, err = commit()
	}
	return err
}

// Retry runs the job now. One that has an outcome starts a new run, with all its
// attempts and no progress; one that is waiting only stops waiting. It fails with
// [ErrState] while the job's handler is running, or if it is [JobInfo.Trimmed].
func (r JobRef) Retry(ctx context.Context) error {
	return r.wrap("retry", kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		if err = cmp.Or(err, idle(j)); err != nil {
			return err
		}
		if j.Trimmed {
			return fmt.Errorf("%w: retention has deleted its arguments, and kept only its id", ErrState)
		}
		k := r.queue.keys
		var cleared []kv.Op
		if j.State.Final() {
			j.State, j.Failures, j.Lost, j.Started, j.Finished = dispatch.Pending, 0, 0, 0, 0
			j.Size = 0
			cleared = []kv.Op{kv.Delete(k.part(j.ID, progressPart)), kv.Delete(k.part(j.ID, resultPart))}
		}
		j.RetryIn(0, r.queue.s.now())
		_, err = r.queue.s.db.Committer().Commit(ctx, k.save("store", &j, cleared...))
		return err
	}))
}

// Delete removes the job, even a corrupt one, and frees its id. It fails with
// [ErrState] while the job's handler is running.
func (r JobRef) Delete(ctx context.Context) error {
	return r.wrap("delete", kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		if err == nil || errors.Is(err, kv.ErrCorrupt) {
			err = idle(j)
		}
		if err == nil {
			_, err = r.queue.s.db.Committer().Commit(ctx, r.queue.keys.remove(j))
		}
		return err
	}))
}

func idle(j dispatch.Job) error {
	if j.Worker == "" {
		return nil
	}
	return fmt.Errorf("%w: worker %q still has it", ErrState, j.Worker)
}
