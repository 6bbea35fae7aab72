package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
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
	return m.queue.counts(ctx, m.queue.eachIndexed(ctx, m.index))
}

func (q QueueRef) eachIndexed(ctx context.Context, x *index.Index) eachRecord {
	return func(visit func(*schema.Job)) error {
		return x.Each(ctx, q.name, func(j *schema.Job, _ schema.Cause) { visit(j) })
	}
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
	return func(yield func(JobInfo, error) bool) { q.inFull(ctx, f, q.newestFirst(ctx, x, f))(yield) }
}

// newestFirst is [QueueRef.allRecords] in the order of an index.
func (q QueueRef) newestFirst(ctx context.Context, x *index.Index, f Filter) iter.Seq2[schema.Job, error] {
	err := cmp.Or(f.check(), check.Between("the number of IDs", len(f.IDs), 0, 10*idsAtOnce))
	if err == nil && f.Cause != "" {
		err = q.loadCauses(ctx, x)
	}
	var after history.Place
	if err == nil && f.After != "" {
		after, err = q.placeOf(ctx, f.After, f.AfterIncarnation)
	}
	if err != nil {
		return seq.Of[schema.Job](nil, err)
	}
	m := q.matcher(f)
	live := x.Jobs(ctx, q.name, after, m.matches)
	filter, asks := m.ofArchive(q.name)
	if !asks {
		return live
	}
	return q.engine.Merge(ctx, live, history.RecordQuery{Filter: filter, Order: history.NewestFirst, After: after})
}

func (q QueueRef) placeOf(ctx context.Context, id string, incarnation int64) (history.Place, error) {
	j, err := q.engine.Load(ctx, id, incarnation)
	if errors.Is(err, kv.ErrNotFound) {
		return history.Place{}, fmt.Errorf("job %.400q, after which to go on, is %w", id, err)
	}
	if j.Created == 0 {
		return history.Place{}, err
	}
	return engine.PlaceOf(&j.Job), nil // even if it is corrupt
}
