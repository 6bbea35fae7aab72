package scheduler

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/jobs/index"
)

// A Mirror is an index of a queue's jobs in memory, kept current by one watch. It
// is for a dashboard: it counts and lists without reading all the jobs each time,
// for about 300 bytes a job. Its answers include all that happened before the call.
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

func (q QueueRef) indexedJobs(ctx context.Context, x *index.Index, f Filter) iter.Seq2[JobInfo, error] {
	return func(yield func(JobInfo, error) bool) {
		if f.Cause != "" {
			if err := q.loadCauses(ctx, x); err != nil {
				yield(JobInfo{}, q.wrap("list the jobs of", err))
				return
			}
		}
		records := x.Jobs(ctx, q.name, f.After, f.at(q.s.now()).matches)
		q.inFull(ctx, f, records)(yield)
	}
}
