package scheduler

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A worker knows its jobs only from notes. After etcd is restored from a snapshot, a record
// can name a live worker that finished the job long ago, and nobody would touch it again. A
// restore always begins a new term, so each term starts by telling workers what they hold.

const heldPerNote = 500

// A heldJob is one whose record names the worker.
type heldJob struct {
	ID        string `json:"id"`
	Revision  int64  `json:"revision"`
	Cancelled bool   `json:"cancelled,omitempty"`
}

// remindWorkers is called under the mutex, before the term's first plan.
func (l *leader) remindWorkers(ctx context.Context) {
	for worker, jobs := range l.dispatcher.Holdings() {
		key := l.keys.worker(worker.ID)
		for jobs := range slices.Chunk(jobs, heldPerNote) {
			n := note{Sent: stamp.Now()}
			for _, j := range jobs {
				n.Held = append(n.Held, heldJob{ID: j.ID, Revision: j.Revision, Cancelled: j.State == dispatch.Cancelled})
			}
			remind := kv.Write{
				Verb: "remind worker", Name: worker.ID,
				Guards: []kv.Guard{kv.Present(key)},
				Ops:    n.put(key, clientv3.LeaseID(worker.Lease)),
			}
			l.send(ctx, func() (int64, error) { return l.s.db.Committer().CommitWithRetry(ctx, l.fence, remind) }, func() {})
		}
	}
}

// reconcile gives back the jobs that name this shift, and that it is not working on.
func (sh *shift) reconcile(held []heldJob) {
	var unknown []*task
	for _, h := range held {
		switch {
		case sh.isWorkingOn(h):
		case h.Cancelled:
			sh.cancel(taskID{job: h.ID, token: h.Revision}, h.Revision)
		default:
			unknown = append(unknown, sh.take(order{ID: h.ID}, h.Revision))
		}
	}
	if len(unknown) == 0 {
		return
	}
	sh.chores.Go(func() {
		jobs, err := sh.load(jobIDs(unknown)...)
		for i, t := range unknown {
			// Nearly always the job has just finished, and its revision has moved on.
			if err == nil && jobs[i].Revision == t.token {
				sh.handBack(t, &jobs[i])
			}
			sh.retire(t)
		}
	})
}

func (sh *shift) isWorkingOn(h heldJob) bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if !h.Cancelled {
		return sh.tasks[taskID{job: h.ID, token: h.Revision}] != nil
	}
	for _, t := range sh.tasks {
		if t.cancelled == h.Revision && t.job == h.ID {
			return true
		}
	}
	return false
}
