package scheduler

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/kv"
)

// A Mirror is an index of a queue's jobs in memory, kept current by one watch. It
// is for a dashboard: it counts and lists without reading all the jobs each time,
// for about 250 bytes a job. Its answers include all that happened before the call.
type Mirror struct {
	queue QueueRef
	index *index
}

// Mirror returns a mirror of the queue. Its methods wait until it runs.
func (q QueueRef) Mirror() *Mirror { return &Mirror{queue: q, index: newIndex(q.s, q.keys.jobs())} }

// Run keeps the mirror current until ctx ends, and then returns nil. It can be
// called once.
func (m *Mirror) Run(ctx context.Context) error {
	if err := m.queue.check(); err != nil {
		return m.queue.wrap("mirror", err)
	}
	return m.queue.wrap("mirror", m.index.run(ctx))
}

// Counts is [QueueRef.Counts].
func (m *Mirror) Counts(ctx context.Context) (Counts, error) {
	return m.queue.count(ctx, func(t *tally) error {
		return m.index.read(ctx, func() { m.index.queue(m.queue.name).addTo(t) })
	})
}

// Outcomes counts the outcomes that the mirror has seen recorded since it began to
// run. It can miss those of an outage.
func (m *Mirror) Outcomes() map[State]int64 { return m.index.outcomesSoFar() }

// Jobs is [QueueRef.Jobs], but newest first, and it reads only the jobs that it yields.
// It fails with [store.ErrNotFound] if the job [Filter.After] has been deleted.
func (m *Mirror) Jobs(ctx context.Context, f Filter) iter.Seq2[JobInfo, error] {
	return m.queue.inFull(ctx, f, m.index.records(ctx, m.queue.name, f))
}

// A QueuesMirror is a [Mirror] of all the queues on one watch, so that a queue without jobs
// costs next to nothing.
type QueuesMirror struct{ index *index }

// MirrorQueues returns a mirror of all the queues. Its methods wait until it runs.
func (s *Scheduler) MirrorQueues() *QueuesMirror {
	return &QueuesMirror{index: newIndex(s, kv.Prefix(s.db.Root().Key(queuesDir)))}
}

// Run is [Mirror.Run].
func (m *QueuesMirror) Run(ctx context.Context) error { return m.index.run(ctx) }

// Statuses is [Scheduler.Statuses].
func (m *QueuesMirror) Statuses(ctx context.Context) (statuses []QueueStatus, err error) {
	x := m.index
	queues, err := gates(x.s.db).All(ctx)
	if err != nil {
		return nil, err
	}
	err = x.read(ctx, func() {
		for _, g := range queues {
			q, t := x.queue(g.Name), newTally(x.s.now())
			q.addTo(&t)
			statuses = append(statuses, statusOf(g, &q.setup, &t))
		}
	})
	return statuses, err
}

// Totals counts the jobs of all the queues together, by state.
func (m *QueuesMirror) Totals(ctx context.Context) (map[State]int, error) {
	t := newTally(m.index.s.now())
	err := m.index.read(ctx, func() {
		for _, q := range m.index.queues {
			q.addTo(&t)
		}
	})
	return t.states, err
}

// Outcomes is [Mirror.Outcomes], for all the queues together.
func (m *QueuesMirror) Outcomes() map[State]int64 { return m.index.outcomesSoFar() }

// Jobs is [Mirror.Jobs] for the named queue, or the default one if the name is empty.
func (m *QueuesMirror) Jobs(ctx context.Context, queue string, f Filter) iter.Seq2[JobInfo, error] {
	q := m.index.s.Queue(queue)
	return q.inFull(ctx, f, m.index.records(ctx, q.name, f))
}
