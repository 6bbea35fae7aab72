package leader

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
)

const jobsPerReminder = 500

// commitsOf turns a plan into commits. The caller holds the mutex. Whatever a commit needs of
// the mirror is copied here, so that its guards compare what the plan was made from.
func (l *Leader) commitsOf(plan dispatch.Plan, w *writer, now stamp.Time) (commits []commit) {
	d := l.mirror.dispatcher
	configRevision := l.mirror.configRevision
	for _, a := range plan.Assignments {
		ticks := make([]tick, len(a.Ticks))
		for i, t := range a.Ticks {
			ticks[i] = l.mirror.withBasis(t)
		}
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.assign(ctx, a.Assignment, ticks, configRevision) },
			settle: func() { d.SettleAssignment(a) },
		})
	}
	for _, r := range plan.Recoveries {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.recover(ctx, r, now) },
			settle: func() { d.SettleRecovery(r) },
		})
	}
	for _, planned := range plan.Ticks {
		t := l.mirror.withBasis(&planned)
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.fire(ctx, t, now) },
			settle: func() { d.SettleTick(planned) },
		})
	}
	for _, e := range plan.Endings {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.endJobs(ctx, e, now) },
			settle: func() { d.SettleEnding(e) },
		})
	}
	for _, b := range plan.Batches {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.writeBatch(ctx, b, now) },
			settle: func() { d.SettleBatch(b) },
		})
	}
	for _, id := range plan.Restarts {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.restart(ctx, id, l.cfg.Archive.Standing) },
			settle: func() { d.SettleRestart(id) },
		})
	}
	if wakes := plan.Wakes; wakes != nil {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.deleteWakes(ctx, wakes) },
			settle: func() { d.SettleWakes(wakes) },
		})
	}
	for _, updates := range plan.Tenants {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.updateTenants(ctx, updates) },
			settle: func() { d.SettleTenants(updates) },
		})
	}
	if refusals := plan.Refusals; refusals != nil {
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.setRefusals(ctx, refusals) },
			settle: d.SettleRefusals,
		})
	}
	commits = append(commits, l.sweeps(&plan, w)...)
	if full := plan.Full; full != l.full && !l.settingGate {
		l.full = full
		l.settingGate = true
		commits = append(commits, commit{
			send:   func(ctx context.Context) (int64, error) { return w.commit(ctx, schema.SetFull(l.gate, full)) },
			settle: func() { l.settingGate = false },
		})
	}
	return commits
}

// reminders begin a term: see [schema.Queue.Remind]. The caller holds the mutex.
func (l *Leader) reminders(w *writer) (commits []commit) {
	for worker, jobs := range l.mirror.dispatcher.Holdings() {
		for chunk := range slices.Chunk(jobs, jobsPerReminder) {
			remind := l.queue.Remind(worker, chunk, stamp.Now())
			commits = append(commits, commit{
				send:   func(ctx context.Context) (int64, error) { return w.commit(ctx, remind) },
				settle: func() {},
			})
		}
	}
	return commits
}
