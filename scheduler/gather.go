package scheduler

import (
	"sync"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// successesPerCommit fits one commit on a stock etcd.
const successesPerCommit = 100

// A gathering holds the successes that have nothing to commit but their record, while
// an earlier lot is out. They then share one commit, and no goroutine waits for each.
type gathering struct {
	mu      sync.Mutex
	waiting []*run
	sending int // goroutines
}

// gather records r's success, or leaves that to a goroutine that is at it already.
func (sh *shift) gather(r *run) {
	g := &sh.successes
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting = append(g.waiting, r); g.sending > 0 && len(g.waiting) < successesPerCommit {
		return
	}
	for g.sending++; len(g.waiting) > 0; g.mu.Lock() {
		runs := g.waiting
		g.waiting = nil
		g.mu.Unlock()
		sh.succeedAll(runs)
	}
	g.sending--
}

// succeedAll tries once. After any failure each run sees to its own end, and its fence
// shows whether this commit applied.
func (sh *shift) succeedAll(runs []*run) {
	w := kv.Write{Verb: "record successes", Guards: make([]kv.Guard, 0, 2*len(runs)), Ops: make([]kv.Op, len(runs))}
	var done dispatch.Job
	for i, r := range runs {
		done = r.job.Job
		done.State, done.Worker, done.Finished = dispatch.Succeeded, "", sh.s.now()
		done.Size = r.job.size()
		w.Guards, w.Ops[i] = append(w.Guards, sh.fenceOf(r.task, r.token).Guards...), kv.Op{Key: r.key, Value: done.Encode()}
	}
	_, err := sh.s.db.Committer().Commit(sh.ctx, w)
	for _, r := range runs {
		if err == nil {
			sh.ended(r, succeeded)
		} else {
			go func() { sh.ended(r, sh.finish(r)) }()
		}
	}
}
