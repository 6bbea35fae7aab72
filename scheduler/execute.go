package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// execute starts the commits of a plan. The caller holds the mutex. What the
// dispatcher holds bounds how many are out at once.
func (l *leader) execute(ctx context.Context, plan dispatch.Plan, now stamp.Time) {
	d := l.dispatcher
	for _, a := range plan.Assignments {
		config, moves := l.config, make([]move, len(a.Ticks))
		for i, t := range a.Ticks {
			moves[i] = l.move(t)
		}
		l.send(ctx, func() (int64, error) { return l.assign(ctx, a, moves, config) }, func() { d.SettleAssignment(a) })
	}
	for _, j := range plan.Recoveries {
		l.send(ctx, func() (int64, error) {
			revision, err := l.recover(ctx, j)
			if err == nil && j.State != dispatch.Cancelled {
				l.s.db.Process().Telemetry.AttemptEnded(ctx, l.name, j.Kind, string(lost))
			}
			return revision, err
		}, func() { d.SettleRecovery(j) })
	}
	for _, t := range plan.Ticks {
		m := l.move(&t)
		l.send(ctx, func() (int64, error) { return l.tick(ctx, m, now) }, func() { d.SettleTick(t) })
	}
	for _, jobs := range plan.Sweeps {
		l.send(ctx, func() (int64, error) { return l.sweep(ctx, jobs) }, func() { d.SettleSweep(jobs) })
	}
	for _, jobs := range plan.Trims {
		l.send(ctx, func() (int64, error) { return l.trim(ctx, jobs) }, func() { d.SettleSweep(jobs) })
	}
	if plan.Full != l.full && !l.gating {
		l.full, l.gating = plan.Full, true
		value := gate.Open
		if plan.Full {
			value = gate.Full("has reached its MaxBacklog")
		}
		l.send(ctx, func() (int64, error) { return l.s.db.Committer().CommitWithRetry(ctx, l.fence, l.gate.Set(value)) }, func() { l.gating = false })
	}
}

// send makes a commit, and settles it once the feed shows its effect, or what
// stood in its way.
func (l *leader) send(ctx context.Context, commit func() (int64, error), settle func()) {
	l.writes.Go(func() {
		revision, err := commit()
		wait := l.feed.Wait
		if err == nil {
			wait = l.feed.Expect
		}
		if refusal, ok := errors.AsType[*kv.Refusal](err); ok && refusal.Revision != 0 {
			revision, err = refusal.Revision, nil
		}
		if err != nil && ctx.Err() == nil {
			l.log.Error("the leader's commit failed", zap.Error(err))
			backoff.Sleep(ctx, time.Second)
			revision, err = kv.RetryTransient(ctx, l.s.db.Process().Log, func() (int64, error) { return l.s.db.Reader().Now(ctx) })
		}
		if err == nil && wait(ctx, revision) == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			settle()
			l.wake.Raise()
		}
	})
}

// assign compares the queue's settings too, so that a pause takes effect at once.
func (l *leader) assign(ctx context.Context, a dispatch.Assignment, moves []move, config int64) (int64, error) {
	worker, writes := l.keys.worker(a.Worker.ID), make([]kv.Write, 0, len(a.Jobs)+len(moves)+2)
	n := note{Start: make([]order, len(a.Jobs)), Sent: stamp.Now()}
	for i := range a.Jobs {
		j := &a.Jobs[i]
		writes, n.Start[i].ID = append(writes, l.keys.save("assign job", j)), j.ID
		if j.Body != nil && !a.Again[i] {
			n.Start[i].Record = writes[i].Ops[0].Value
		}
		if j.Suspicion() == dispatch.Apart && a.Worker.MarksStarts {
			writes[i].Ops = append(writes[i].Ops, kv.Op{Key: l.keys.part(j.ID, unstartedPart)})
		}
	}
	for _, m := range moves {
		writes = append(writes, l.keys.moveOn(m))
	}
	w := kv.Write{
		Verb: "assign to worker", Name: a.Worker.ID,
		Guards: []kv.Guard{kv.Modified(worker, a.Worker.Revision), kv.Modified(l.keys.root+configKey, config)},
		Ops:    n.put(worker, clientv3.LeaseID(a.Worker.Lease)),
	}
	if a.Rate != 0 {
		w.Ops = append(w.Ops, kv.Encode(l.keys.root+rateKey, a.Rate, nil))
	}
	revision, err := l.s.db.Committer().CommitWithRetry(ctx, append(writes, w, l.fence)...)
	l.log.Debug("jobs assigned", zap.String("worker", a.Worker.ID), zap.Stringers("jobs", n.Start), zap.Int64("revision", revision), zap.Error(err))
	for _, m := range moves {
		l.logMove(m, revision, err)
	}
	return revision, err
}

func (l *leader) recover(ctx context.Context, j dispatch.Job) (int64, error) {
	l.log.Debug("recovering a job", zap.String("job", j.ID), zap.Int64("revision", j.Revision))
	if j.State != dispatch.Failed {
		return l.s.db.Committer().CommitWithRetry(ctx, l.fence, l.keys.save("recover job", &j))
	}
	loaded, _, err := l.keys.load(ctx, l.s.db, j.ID)
	if err != nil {
		return 0, err
	}
	stored := &loaded[0]
	stored.Job = j // the guard on its revision shows whether the rest belongs to it
	if stored.unstarted {
		stored.State, stored.Finished = dispatch.Pending, 0
		stored.Lost--
	} else {
		why := fmt.Sprintf("%d attempts were lost with their workers", j.Lost)
		stored.addError(storedError{Attempt: number(&j.Record) - 1, At: j.Finished, Node: l.s.db.Process().Node, Text: why})
	}
	return l.s.conclude(stored, func(followUp ...kv.Write) (int64, error) {
		return l.s.db.Committer().CommitWithRetry(ctx, append([]kv.Write{l.fence, l.keys.saveState("recover job", stored)}, followUp...)...)
	})
}

func (l *leader) sweep(ctx context.Context, jobs []dispatch.Job) (int64, error) {
	writes := []kv.Write{l.fence}
	for _, j := range jobs {
		writes = append(writes, l.keys.remove(j))
	}
	return l.s.db.Committer().CommitWithRetry(ctx, writes...)
}

func (l *leader) trim(ctx context.Context, jobs []dispatch.Job) (int64, error) {
	writes := []kv.Write{l.fence}
	for _, j := range jobs {
		writes = append(writes, l.keys.save("trim job", &j, kv.DeleteSpan(l.keys.partsOf(j.ID))))
	}
	return l.s.db.Committer().CommitWithRetry(ctx, writes...)
}
