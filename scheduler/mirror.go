package scheduler

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Mirror is an index of a queue's jobs in memory, kept current by one watch. It
// is for a dashboard: it counts and lists without reading all the jobs each time,
// for about 250 bytes a job. Its answers include all that happened before the call.
type Mirror struct {
	queue QueueRef
	index *index.Index
}

// Mirror returns a mirror of the queue. Its methods wait until it runs.
func (q QueueRef) Mirror() *Mirror {
	return &Mirror{queue: q, index: index.New(q.s.db.Feeds(), q.s.db.Root(), q.stored.JobsSpan())}
}

// Run keeps the mirror current until ctx ends, and then returns nil. It can be
// called once.
func (m *Mirror) Run(ctx context.Context) error {
	if err := m.queue.check(); err != nil {
		return m.queue.wrap("mirror", err)
	}
	return m.queue.wrap("mirror", m.index.Run(ctx))
}

// Counts is [QueueRef.Counts].
func (m *Mirror) Counts(ctx context.Context) (Counts, error) {
	q := m.queue
	if err := q.check(); err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	jobs, err := m.index.Total(ctx, q.s.now())
	if err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	return q.counts(ctx, &jobs)
}

// Outcomes counts the outcomes that the mirror has seen recorded since it began to
// run. It can miss those of an outage.
func (m *Mirror) Outcomes() map[State]int64 { return byState(m.index.Outcomes()) }

// Jobs is [QueueRef.Jobs], but newest first, and it reads only the jobs that it yields.
// It fails with [store.ErrNotFound] if the job [Filter.After] has been deleted.
func (m *Mirror) Jobs(ctx context.Context, f Filter) iter.Seq2[JobInfo, error] {
	return m.queue.indexedJobs(ctx, m.index, f)
}

// A QueuesMirror is a [Mirror] of all the queues on one watch, so that a queue without jobs
// costs next to nothing.
type QueuesMirror struct {
	s     *Scheduler
	index *index.Index
}

// MirrorQueues returns a mirror of all the queues. Its methods wait until it runs.
func (s *Scheduler) MirrorQueues() *QueuesMirror {
	root := s.db.Root()
	return &QueuesMirror{s: s, index: index.New(s.db.Feeds(), root, schema.AllQueuesSpan(root))}
}

// Run is [Mirror.Run].
func (m *QueuesMirror) Run(ctx context.Context) error { return m.index.Run(ctx) }

// Statuses is [Scheduler.Statuses].
func (m *QueuesMirror) Statuses(ctx context.Context) ([]QueueStatus, error) {
	return m.s.statuses(ctx, func(names []string) ([]index.Summary, error) {
		return m.index.Summaries(ctx, names, m.s.now())
	})
}

// Totals counts the jobs of all the queues together, by state.
func (m *QueuesMirror) Totals(ctx context.Context) (map[State]int, error) {
	jobs, err := m.index.Total(ctx, m.s.now())
	return byState(jobs.Phases), err
}

// Outcomes is [Mirror.Outcomes], for all the queues together.
func (m *QueuesMirror) Outcomes() map[State]int64 { return byState(m.index.Outcomes()) }

// Jobs is [Mirror.Jobs] for the named queue, or the default one if the name is empty.
func (m *QueuesMirror) Jobs(ctx context.Context, queue string, f Filter) iter.Seq2[JobInfo, error] {
	return m.s.Queue(queue).indexedJobs(ctx, m.index, f)
}

func (q QueueRef) indexedJobs(ctx context.Context, x *index.Index, f Filter) iter.Seq2[JobInfo, error] {
	return func(yield func(JobInfo, error) bool) {
		now := q.s.now()
		records := x.Jobs(ctx, q.name, f.After, func(j *schema.Job) bool { return f.matches(j, now) })
		q.inFull(ctx, f, records)(yield)
	}
}
