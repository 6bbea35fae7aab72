package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// Delete removes the job, even a corrupt one, from etcd and the archive, and frees its id. It fails with [ErrState] while the job's handler is
// running, and for a run that may owe an undo: cancel that run, and delete it once it has ended. The unfinished children
// of a run are deleted with it, or else cancelled. A batch counts a member that is deleted before its outcome as cancelled.
//
// It works on a full etcd too, but for such a member: see [QueueRef.Purge]. The archive's copy then stays, until a delete that
// finds room.
func (r JobRef) Delete(ctx context.Context) error { return r.deleteOne(ctx, deletion{}) }

// ForceDelete is [JobRef.Delete] even for a run that owes an undo, which then never runs, unless it is a job that is already enqueued.
func (r JobRef) ForceDelete(ctx context.Context) error {
	return r.deleteOne(ctx, deletion{force: true})
}

func (r JobRef) deleteOne(ctx context.Context, how deletion) error {
	_, err := r.delete(ctx, how, Filter{})
	if _, isStale := errors.AsType[kv.Stale](err); isStale || errors.Is(err, errNoSuchJob) {
		return r.wrap("delete", r.deleteArchived(ctx, how, err))
	}
	if errors.Is(err, rpc.ErrNoSpace) {
		_, err = r.delete(ctx, r.queue.onFullEtcd(how, Filter{IDs: []string{r.ID}}), Filter{})
		history.WarnOfUntold(ctx, r.queue.s.db)
	}
	return r.wrap("delete", err)
}

// deleteArchived deletes a job that was not found in etcd, for which that is the error.
func (r JobRef) deleteArchived(ctx context.Context, how deletion, notLive error) error {
	q := r.queue
	return kv.RetryOnConflict(ctx, func() error {
		live, err := q.stored.ReadJob(ctx, q.s.db.Reader(), r.ID)
		archived, err := q.engine.Instead(ctx, &live, err, r.seen().Incarnation, history.OnlyValue)
		switch {
		case archived == nil && errors.Is(err, history.ErrUnreadable):
			return err
		case archived == nil && err == nil && errors.Is(notLive, errNoSuchJob), archived != nil && archived.Created == live.Created:
			_, err := r.delete(ctx, how, Filter{}) // it has just come back
			return err
		case archived == nil:
			return notLive
		}
		if err := r.seen().Check(archived.Created, string(archived.State)); err != nil {
			return err
		}
		return q.s.commit(ctx, q.stored.DeleteRow(history.Jobs, q.stored.ArchiveKey(&archived.Job), live.Revision)...)
	})
}

var (
	errOwesUndo  = fmt.Errorf("%w: a run may owe an undo", ErrState)
	errUncounted = fmt.Errorf("%w: etcd is full, so its batch cannot count it", ErrState)
	errNoSuchJob = fmt.Errorf("%w", kv.ErrNotFound) // told apart from a guard that finds its queue gone
)

// A deletion says how to delete jobs.
type deletion struct {
	force  bool       // even runs that owe an undo
	guards []kv.Write // for each commit
	// wholeQueue says that the archive is told of the queue, and so need not be of each job.
	wholeQueue bool
	// full says that etcd takes no puts. wholeBatches then says whether a batch may go with its members.
	full         bool
	wholeBatches func(context.Context, *schema.Batch) (bool, error)
}

func (d deletion) puts() schema.Puts { return schema.Puts(!d.full) }

func (s *Scheduler) etcdIsFull(ctx context.Context) bool {
	return errors.Is(s.db.Committer().CheckSpace(ctx), rpc.ErrNoSpace)
}

// delete deletes the job if it matches, and returns how many jobs went with it, itself included.
func (r JobRef) delete(ctx context.Context, how deletion, f Filter) (deleted int, _ error) {
	err := kv.RetryOnConflict(ctx, func() error {
		j, err := r.record(ctx)
		switch {
		case errors.Is(err, kv.ErrNotFound):
			return errNoSuchJob
		case err != nil && !errors.Is(err, kv.ErrCorrupt):
			return err
		case !r.queue.matcher(f).matchesRecord(&j):
			return nil
		}
		removal := newRemoval(r.queue.s, how)
		if err := removal.add(ctx, r.queue, &j); err != nil {
			return err
		}
		if len(removal.toCancel) > 0 && !j.State.Final() {
			// The cancel of a child would wake the run. So the run ends first, and is then deleted in that state.
			end := schema.Cancellation{Force: true, NoFollowUp: true}
			if err := r.queue.engine.TryCancel(ctx, j.ID, end, r.queue.stored.JobUnchanged(&j)); err != nil {
				return err
			}
			r = r.AsSeen(j.Created, "")
			f = Filter{}
			return kv.ErrConflict
		}
		n, err := removal.commit(ctx)
		deleted += n
		return err
	})
	return deleted, err
}

// hasLiveRelatives reports whether deleting a job can affect its parent or its children.
func hasLiveRelatives(j *schema.Job) bool {
	return mayHaveLiveChildren(j) || j.Parent != nil && !j.State.Final()
}

func mayHaveLiveChildren(j *schema.Job) bool {
	return j.MayHaveEffects() || j.Run != nil && j.Run.Forced
}

// onFullEtcd returns the deletion as it must be done without puts. A batch can then go only if the filter takes all that
// is unfinished of it.
func (q QueueRef) onFullEtcd(how deletion, f Filter) deletion {
	how.full = true
	known := map[string]bool{}
	how.wholeBatches = func(ctx context.Context, b *schema.Batch) (bool, error) {
		if whole, asked := known[b.Name]; asked || how.force {
			return whole || how.force, nil
		}
		m := q.matcher(f)
		whole := true
		for j, err := range q.records(ctx, Filter{Batch: b.Name}) {
			if err != nil {
				return false, err
			}
			whole = whole && (j.State.Final() || !b.Awaits(&j) || m.matchesRecord(&j))
		}
		known[b.Name] = whole
		return whole, nil
	}
	return how
}
