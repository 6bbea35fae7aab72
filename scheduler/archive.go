package scheduler

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// This file has what lists and counts need to take in the archive.

// ofArchive is the filter as the archive takes it. It reports false if the archive can have no match, or is not to be asked.
func (m *matcher) ofArchive(queue string) (_ history.Filter, asks bool) {
	f := history.Filter{
		Sort:       history.Jobs,
		Queue:      queue,
		IDs:        m.IDs,
		Since:      m.since,
		Until:      m.until,
		Kind:       m.Kind,
		Tenant:     m.Tenant,
		Schedule:   m.Schedule,
		Batch:      m.Batch,
		Cause:      string(m.cause),
		KeyedCause: string(m.keyedCause),
		Search:     string(m.search),
		OnlyRuns:   m.OnlyWorkflows,
		Labels:     m.labels,

		MinIncarnation: m.MinIncarnation,
		MaxIncarnation: m.MaxIncarnation,
	}
	for _, state := range m.States {
		if state.Final() && (m.cause == "" || state == Failed) {
			f.States = append(f.States, string(state))
		}
	}
	if len(m.States) == 0 && m.cause != "" {
		f.States = []string{string(Failed)}
	}
	return f, !m.SkipArchive && (len(m.States) == 0 || len(f.States) > 0)
}

// idsAtOnce is how many ids one question to the archive names.
const idsAtOnce = 500

// byIDs splits a filter with many ids into several, in the order of their lists.
func (f Filter) byIDs() iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		ids := slices.Compact(slices.SortedFunc(slices.Values(f.IDs), func(a, b string) int { return cmp.Compare(kv.Escape(a), kv.Escape(b)) }))
		for len(ids) > idsAtOnce {
			f.IDs = ids[:idsAtOnce]
			if !yield(f) {
				return
			}
			ids = ids[idsAtOnce:]
		}
		f.IDs = ids
		yield(f)
	}
}

// allRecords is [QueueRef.records] with those in the archive: see [engine.Queue.Merge].
func (q QueueRef) allRecords(ctx context.Context, whole Filter) iter.Seq2[schema.Job, error] {
	return func(yield func(schema.Job, error) bool) {
		for f := range whole.byIDs() {
			for j, err := range q.merged(ctx, f) {
				if !yield(j, err) || err != nil {
					return
				}
			}
		}
	}
}

func (q QueueRef) merged(ctx context.Context, f Filter) iter.Seq2[schema.Job, error] {
	if err := cmp.Or(q.check(), f.check()); err != nil {
		return seq.Of[schema.Job](nil, err)
	}
	live := q.records(ctx, f)
	filter, asks := q.matcher(f).ofArchive(q.name)
	if !asks {
		return live
	}
	if f.AfterIncarnation != 0 && (len(f.IDs) == 0 || slices.Contains(f.IDs, f.After)) {
		sameID := f
		sameID.IDs = []string{f.After}
		sameID.After = ""
		live = seq.Concat(seq.Where(q.records(ctx, sameID), func(j schema.Job) bool { return j.Created > f.AfterIncarnation }), live)
	}
	after := history.Place{ID: f.After, Incarnation: cmp.Or(f.AfterIncarnation, math.MaxInt64)}
	return q.engine.Merge(ctx, live, history.RecordQuery{Filter: filter, After: after})
}

// statusPatience is how long an answer waits for the archive, if it can do without.
const statusPatience = 2 * time.Second

// countBoth is [engine.Engine.CountWith] for a filter.
func (q QueueRef) countBoth(ctx context.Context, f Filter, byCause bool, countLive func(*schema.Overlap) error) ([]history.Group, error) {
	if err := cmp.Or(q.check(), f.check(), check.Between("the number of IDs", len(f.IDs), 0, 10*idsAtOnce)); err != nil {
		return nil, err
	}
	filter, asks := q.matcher(f).ofArchive(q.name)
	if !asks {
		return nil, countLive(nil)
	}
	return q.engine.CountWith(ctx, history.CountQuery{Filter: filter, ByCause: byCause}, countLive)
}

// archivedCounts is what the archive adds to the counts of queues.
type archivedCounts struct {
	byQueue map[string][]history.Group
	unread  bool
}

// countQueues is [engine.Engine.CountWith] for one whole queue, or for all. If the archive does not answer, it counts etcd alone.
func (s *Scheduler) countQueues(ctx context.Context, queue string, countLive func(*schema.Overlap) error) (archivedCounts, error) {
	groups, err := kv.Reveal(s).CountWith(history.WithPatience(ctx, statusPatience), history.CountQuery{Filter: history.Filter{Queue: queue}}, countLive)
	if errors.Is(err, history.ErrUnreadable) {
		return archivedCounts{unread: true}, countLive(nil)
	}
	a := archivedCounts{byQueue: map[string][]history.Group{}}
	for _, g := range groups {
		a.byQueue[g.Queue] = append(a.byQueue[g.Queue], g)
	}
	return a, err
}

func (a archivedCounts) addTo(c *Counts, queue string) {
	c.Partial = a.unread
	for _, g := range a.byQueue[queue] {
		c.States[State(g.State)] += g.Count
	}
}
