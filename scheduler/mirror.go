package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/stamp"
)

// A Mirror is an index of a queue's jobs in memory, kept current by one watch. It
// is for a dashboard: it counts and lists without reading all the jobs each time,
// for about 200 bytes a job. Its answers include all that happened before the call.
type Mirror struct {
	queue   QueueRef
	feed    *kv.Feed
	started atomic.Bool

	mu       sync.Mutex
	byID     map[string]*indexed
	order    []*indexed // oldest first; it keeps the deleted until they are half of it
	listing  bool
	outcomes map[State]int64
}

type indexed struct {
	id                    string
	kind, schedule, state unique.Handle[string]
	due                   stamp.Time
	created               int64
	position              int32
	deleted               bool
}

func (a *indexed) compare(b *indexed) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.position, b.position), cmp.Compare(a.id, b.id))
}

func (a *indexed) job() dispatch.Job {
	return dispatch.Job{ID: a.id, Record: dispatch.Record{Kind: a.kind.Value(), Schedule: a.schedule.Value(), State: dispatch.State(a.state.Value()), At: a.due}}
}

// Mirror returns a mirror of the queue. Its methods wait until it runs.
func (q QueueRef) Mirror() *Mirror {
	m := &Mirror{queue: q, outcomes: map[State]int64{}}
	m.feed = q.s.db.Feed(q.keys.jobs(), m.apply)
	return m
}

// Run keeps the mirror current until ctx ends, and then returns nil. It can be
// called once.
func (m *Mirror) Run(ctx context.Context) error {
	if m.started.Swap(true) {
		return check.Refuse("the mirror has already run")
	}
	if err := m.queue.check(); err != nil {
		return m.queue.wrap("mirror", err)
	}
	return m.queue.wrap("mirror", m.feed.Run(ctx))
}

func (m *Mirror) apply(u kv.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u.Reset {
		m.byID, m.order, m.listing = map[string]*indexed{}, nil, true
	}
	dir, sorted := m.queue.keys.jobs().Key, len(m.order)
	for _, e := range u.Entries {
		if id, ok := kv.Name(e.Key, dir); ok {
			m.take(id, e)
		}
	}
	switch {
	case !m.listing:
		slices.SortFunc(m.order[sorted:], (*indexed).compare)
	case u.Revision != 0:
		slices.SortFunc(m.order, (*indexed).compare)
		m.listing = false
	}
	if len(m.order) > 2*len(m.byID) {
		m.order = slices.DeleteFunc(m.order, func(x *indexed) bool { return x.deleted })
	}
}

func (m *Mirror) take(id string, e kv.Entry) {
	x := m.byID[id]
	if !e.Exists() {
		if delete(m.byID, id); x != nil {
			x.deleted = true
		}
		return
	}
	j, _ := decodeJob(id, e) // it then has no state, and reads as corrupt
	if x == nil {
		x = &indexed{id: id, created: j.Created, position: j.Position}
		m.byID[id], m.order = x, append(m.order, x)
	}
	state := unique.Make(string(j.State))
	if j.State.Final() && state != x.state && !m.listing {
		m.outcomes[State(j.State)]++
	}
	x.kind, x.schedule, x.state, x.due = unique.Make(j.Kind), unique.Make(j.Schedule), state, j.Due()
}

// lock waits until the mirror is whole and current, and takes its mutex.
func (m *Mirror) lock(ctx context.Context) error {
	for {
		if err := m.feed.CatchUp(ctx); err != nil {
			return err
		}
		if m.mu.Lock(); !m.listing {
			return nil
		}
		m.mu.Unlock()
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return rpc.Ended(ctx)
		}
	}
}

// Counts is [QueueRef.Counts].
func (m *Mirror) Counts(ctx context.Context) (Counts, error) {
	return m.queue.count(ctx, func(yield func(dispatch.Job, error) bool) {
		if err := m.lock(ctx); err != nil {
			yield(dispatch.Job{}, err)
			return
		}
		defer m.mu.Unlock()
		for _, x := range m.order {
			if !x.deleted && !yield(x.job(), nil) {
				return
			}
		}
	})
}

// Outcomes counts the outcomes that the mirror has seen recorded since it began to
// run. It can miss those of an outage.
func (m *Mirror) Outcomes() map[State]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.outcomes)
}

// Jobs is [QueueRef.Jobs], but newest first, and it reads only the jobs that it yields.
// It fails with [store.ErrNotFound] if the job [Filter.After] has been deleted.
func (m *Mirror) Jobs(ctx context.Context, f Filter) iter.Seq2[JobInfo, error] {
	return m.queue.inFull(ctx, f, func(yield func(dispatch.Job, error) bool) {
		for last := (*indexed)(nil); ; {
			jobs, err := m.before(ctx, &last, f)
			if err != nil {
				yield(dispatch.Job{}, err)
			}
			for _, j := range jobs {
				if !yield(j, nil) {
					return
				}
			}
			if len(jobs) == 0 {
				return
			}
		}
	})
}

// before returns some of the jobs that match and are older than last, and moves
// that on.
func (m *Mirror) before(ctx context.Context, last **indexed, f Filter) (jobs []dispatch.Job, err error) {
	if err := m.lock(ctx); err != nil {
		return nil, err
	}
	defer m.mu.Unlock()
	if *last == nil && f.After != "" {
		if *last = m.byID[f.After]; *last == nil {
			return nil, fmt.Errorf("job %.400q, after which to go on, is %w", f.After, kv.ErrNotFound)
		}
	}
	end, now := len(m.order), m.queue.s.now()
	if *last != nil {
		end, _ = slices.BinarySearchFunc(m.order, *last, (*indexed).compare)
	}
	for i := end - 1; i >= 0 && len(jobs) < 256; i-- {
		*last = m.order[i]
		if j := m.order[i].job(); !m.order[i].deleted && f.matches(j, stateOf(j.Record, now)) {
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}
