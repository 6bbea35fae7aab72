package leader

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// A writer commits a leader's writes, each under the term's fence. Its fields never change.
type writer struct {
	db    *kv.DB
	queue schema.Queue
	gate  gate.Gate
	clock clock.Clock
	fence kv.Write
	log   *zap.Logger
}

// A tick is a [schema.Tick], and what it was planned from.
type tick struct {
	*schema.Tick
	basis schema.TickBasis
}

// commit keeps trying until etcd answers or the term ends.
func (w *writer) commit(ctx context.Context, writes ...kv.Write) (int64, error) {
	return w.db.Committer().CommitWithRetry(ctx, append(writes, w.fence)...)
}

// assign gives jobs to a worker. ticks are those whose jobs the assignment creates.
func (w *writer) assign(ctx context.Context, a schema.Assignment, ticks []tick, configRevision int64) (int64, error) {
	writes := w.queue.Assign(a, configRevision, stamp.Now())
	for _, t := range ticks {
		writes = append(writes, w.queue.MovePosition(t.Tick, t.basis))
	}
	revision, err := w.commit(ctx, writes...)
	if line := w.log.Check(zap.DebugLevel, "jobs assigned"); line != nil {
		ids := make([]string, len(a.Jobs))
		for i := range a.Jobs {
			ids[i] = a.Jobs[i].ID
		}
		line.Write(zap.String("worker", a.Worker.ID), zap.Strings("jobs", ids), zap.Int64("revision", revision), zap.Error(err))
	}
	for _, t := range ticks {
		w.reportTick(ctx, t, revision, err)
	}
	return revision, err
}

// recover takes a job from a worker whose key is gone.
func (w *writer) recover(ctx context.Context, r dispatch.Recovery, now stamp.Time) (revision int64, err error) {
	j := r.Job
	w.log.Debug("recovering a job", zap.String("job", j.ID), zap.Int64("revision", j.Revision))
	if j.FailsIfLost() {
		revision, err = w.failLost(ctx, j, now)
	} else {
		revision, err = w.commitChange(ctx, w.queue.Recover(j, r.Wait, now))
	}
	if err == nil && j.State != schema.Cancelled {
		w.db.Process().Telemetry.AttemptEnded(ctx, w.queue.Name, j.Kind, "lost")
	}
	return revision, err
}

func (w *writer) failLost(ctx context.Context, j schema.Job, now stamp.Time) (int64, error) {
	loaded, err := w.withParts(ctx, j)
	if err != nil {
		return 0, err
	}
	revision, err := w.commitChange(ctx, w.queue.FailLost(loaded[0], w.db.Process().Node, now))
	if err == nil && !loaded[0].Unstarted {
		w.log.Warn("a job has failed for good, since its workers keep dying: see whether it kills them",
			zap.String("job", j.ID), zap.String("kind", j.Kind), zap.Int32("lost", j.Lost+1))
		w.db.Process().Telemetry.AttemptEnded(ctx, w.queue.Name, j.Kind, "failed")
	}
	return revision, err
}

// withParts reads the parts of jobs, and keeps each record as the leader saw it. The guard on that
// record's revision then shows whether the parts belong to it.
func (w *writer) withParts(ctx context.Context, jobs ...schema.Job) ([]schema.FullJob, error) {
	ids := make([]string, len(jobs))
	for i := range jobs {
		ids[i] = jobs[i].ID
	}
	loaded, _, err := w.queue.LoadJobs(ctx, w.db.Reader(), ids...)
	if err != nil {
		return nil, err
	}
	for i := range loaded {
		loaded[i].Job = jobs[i]
	}
	return loaded, nil
}

func (w *writer) commitChange(ctx context.Context, change schema.Change) (int64, error) {
	return change.Commit(w.log, func(writes ...kv.Write) (int64, error) { return w.commit(ctx, writes...) })
}

func (w *writer) updateTenants(ctx context.Context, updates []schema.TenantUpdate) (int64, error) {
	writes := make([]kv.Write, len(updates))
	for i, u := range updates {
		writes[i] = w.queue.UpdateTenant(u)
	}
	revision, err := w.commit(ctx, writes...)
	for _, u := range updates {
		if err == nil && u.Full {
			w.log.Warn(`a tenant is full, and its jobs are refused: work its backlog off, or raise the cap with "tenure tenants set"`, zap.String("tenant", u.Tenant))
		}
	}
	return revision, err
}

func (w *writer) setRefusals(ctx context.Context, refusals []schema.Refusal) (int64, error) {
	writes := make([]kv.Write, len(refusals))
	for i, r := range refusals {
		writes[i] = w.queue.SetRefusal(r)
	}
	revision, err := w.commit(ctx, writes...)
	for _, r := range refusals {
		if err == nil && r.Refused {
			w.log.Error(`new jobs are refused for their dead letters: retry or purge those, as "tenure jobs dead-letters" shows`,
				zap.String("kind", r.Source.Kind), zap.String("tenant", r.Source.Tenant))
		}
	}
	return revision, err
}

// fire commits a tick whose job, if it has one, must wait for a worker.
func (w *writer) fire(ctx context.Context, t tick, now stamp.Time) (int64, error) {
	for _, id := range t.Cancel {
		err := kv.RetryOnConflict(ctx, func() error { return w.cancelReplaced(ctx, id, t.basis.Schedule) })
		if err != nil && !errors.Is(err, schema.ErrState) && !errors.Is(err, kv.ErrNotFound) {
			return 0, err
		}
	}
	for _, j := range t.Waiting {
		if _, err := w.cancelWaiting(ctx, j, t.basis.Schedule, now); err != nil {
			return 0, err // if it has started, the tick is planned again, and skipped
		}
	}
	revision, err := w.commit(ctx, w.queue.Fire(t.Tick, t.basis, w.gate, now)...)
	w.reportTick(ctx, t, revision, err)
	return revision, err
}

// cancelWaiting cancels a job only if it is as the leader saw it.
func (w *writer) cancelWaiting(ctx context.Context, j schema.Job, s *schema.Schedule, now stamp.Time) (int64, error) {
	loaded, err := w.withParts(ctx, j)
	if err != nil {
		return 0, err
	}
	change, err := w.ending(ctx, loaded[0], schema.Cancelled, now)
	if err != nil {
		return 0, err
	}
	return change.Commit(w.log, func(writes ...kv.Write) (int64, error) {
		return w.commit(ctx, append(writes, w.queue.ScheduleUnedited(s))...)
	})
}

// cancelReplaced cancels a job that a tick of the schedule replaces.
func (w *writer) cancelReplaced(ctx context.Context, id string, s *schema.Schedule) error {
	cancellation := schema.Cancellation{Node: w.db.Process().Node, Now: stamp.Of(w.clock.Now())}
	change, err := w.queue.Cancel(ctx, w.db.Reader(), id, cancellation)
	if err != nil || change == nil {
		return err
	}
	guards := []kv.Write{w.fence, w.queue.ScheduleUnedited(s)}
	_, err = change.Commit(w.log, func(writes ...kv.Write) (int64, error) {
		return w.db.Committer().Commit(ctx, slices.Concat(guards, writes)...)
	})
	return err
}

func (w *writer) reportTick(ctx context.Context, t tick, revision int64, err error) {
	if err == nil {
		for _, s := range t.basis.Position.NotedIn(&t.Position) {
			w.db.Process().Telemetry.Ticked(ctx, w.queue.Name, string(s.Fate), s.Count)
		}
	}
	if line := w.log.Check(zap.DebugLevel, "schedule moved on"); line != nil {
		line.Write(
			zap.String("schedule", t.Schedule),
			zap.Int64("generation", t.Position.Generation),
			zap.Time("instant", t.Instant.Time()),
			zap.Int64("revision", revision),
			zap.Error(err))
	}
}
