package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// HandlerRan records one run of a job's handler.
func (r *Recorder) HandlerRan(ctx context.Context, queue, kind string, late, took time.Duration) {
	if r.measuring {
		q := r.queues.of("queue", queue)
		r.lateness.Record(ctx, max(late, 0).Seconds(), metric.WithAttributes(q))
		r.jobTime.Record(ctx, took.Seconds(), metric.WithAttributes(q, r.kinds.of("kind", kind)))
	}
}

// AttemptEnded counts an attempt whose end was recorded.
func (r *Recorder) AttemptEnded(ctx context.Context, queue, kind, outcome string) {
	if r.measuring {
		r.attempts.Add(ctx, 1, metric.WithAttributes(r.queues.of("queue", queue), r.kinds.of("kind", kind), attribute.String("outcome", outcome)))
	}
}

// TrackDepth asks read for a queue's depth at each collection, until stop is called.
func (r *Recorder) TrackDepth(queue string, read func() (scheduled, ready, running int)) (stop func()) {
	return r.depth.track(func(report reporter) {
		scheduled, ready, running := read()
		q := r.queues.of("queue", queue)
		report(int64(scheduled), q, attribute.String("state", "scheduled"))
		report(int64(ready), q, attribute.String("state", "ready"))
		report(int64(running), q, attribute.String("state", "running"))
	})
}

// Stuck is the work of a queue that waits for a person.
type Stuck struct {
	Paused         bool
	Blocked        int
	DeadLetters    int
	DeadLetterFill float64 // the part of their cap
}

// TrackStuck is [Recorder.TrackDepth] for such work.
func (r *Recorder) TrackStuck(queue string, read func() Stuck) (stop func()) {
	track := func(g *gauge, value func(Stuck) int) func() {
		return g.track(func(report reporter) { report(int64(value(read())), r.queues.of("queue", queue)) })
	}
	stops := []func(){
		track(&r.blocked, func(s Stuck) int { return s.Blocked }),
		track(&r.deadLetters, func(s Stuck) int { return s.DeadLetters }),
		track(&r.deadLetterFill, func(s Stuck) int { return int(100 * s.DeadLetterFill) }),
		track(&r.paused, func(s Stuck) int {
			if s.Paused {
				return 1
			}
			return 0
		}),
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// Expired counts a job that has expired.
func (r *Recorder) Expired(ctx context.Context, queue, kind string) {
	if r.measuring {
		r.expired.Add(ctx, 1, metric.WithAttributes(r.queues.of("queue", queue), r.kinds.of("kind", kind)))
	}
}

// Unread counts the signals that a run has ended without receiving.
func (r *Recorder) Unread(ctx context.Context, queue, kind string, signals int) {
	if r.measuring {
		r.unread.Add(ctx, int64(signals), metric.WithAttributes(r.queues.of("queue", queue), r.kinds.of("kind", kind)))
	}
}

// Merged counts an enqueue of a unique or debounced job that made no new one.
func (r *Recorder) Merged(ctx context.Context, queue, outcome string) {
	if r.measuring {
		r.merged.Add(ctx, 1, metric.WithAttributes(r.queues.of("queue", queue), attribute.String("outcome", outcome)))
	}
}

// ChunkRan records one call of a chunk handler.
func (r *Recorder) ChunkRan(ctx context.Context, kind string, jobs int) {
	if r.measuring {
		r.chunkSize.Record(ctx, int64(jobs), metric.WithAttributes(r.kinds.of("kind", kind)))
	}
}

// TrackTenants is [Recorder.TrackDepth] for each of a queue's tenants.
func (r *Recorder) TrackTenants(queue string, read func(report func(tenant string, waiting, running int))) (stop func()) {
	return r.tenantDepth.track(func(report reporter) {
		// Most of many tenants share one label. They are added up first, since read holds up their leader.
		type depth struct{ waiting, running int }
		depths := map[attribute.KeyValue]depth{}
		read(func(tenant string, waiting, running int) {
			label := r.tenants.of("tenant", tenant)
			sum := depths[label]
			depths[label] = depth{waiting: sum.waiting + waiting, running: sum.running + running}
		})
		q := r.queues.of("queue", queue)
		for tenant, d := range depths {
			report(int64(d.waiting), q, tenant, attribute.String("state", "pending"))
			report(int64(d.running), q, tenant, attribute.String("state", "running"))
		}
	})
}

// TrackSlots is [Recorder.TrackDepth] for the process's own cap.
func (r *Recorder) TrackSlots(read func() (running, waiting int)) (stop func()) {
	return r.slots.track(func(report reporter) {
		running, waiting := read()
		report(int64(running), attribute.String("state", "running"))
		report(int64(waiting), attribute.String("state", "pending"))
	})
}

// Ticked counts ticks that had one fate.
func (r *Recorder) Ticked(ctx context.Context, queue, fate string, count int64) {
	if r.measuring {
		r.ticks.Add(ctx, count, metric.WithAttributes(r.queues.of("queue", queue), attribute.String("fate", fate)))
	}
}

// BatchEnded counts the end of a batch.
func (r *Recorder) BatchEnded(ctx context.Context, queue, outcome string) {
	if r.measuring {
		r.batches.Add(ctx, 1, metric.WithAttributes(r.queues.of("queue", queue), attribute.String("outcome", outcome)))
	}
}

// StepRecorded counts a step of a workflow, or a failed attempt at one.
func (r *Recorder) StepRecorded(ctx context.Context, queue, kind, outcome string) {
	if r.measuring {
		r.steps.Add(ctx, 1, metric.WithAttributes(r.queues.of("queue", queue), r.kinds.of("kind", kind), attribute.String("outcome", outcome)))
	}
}

// TrackRemoteWorker counts one, until stop is called.
func (r *Recorder) TrackRemoteWorker() (stop func()) {
	return r.remoteWorkers.track(func(report reporter) { report(1) })
}
