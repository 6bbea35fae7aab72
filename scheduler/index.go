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

// An index is the inside of a mirror: the queues of one span, in memory.
type index struct {
	s       *Scheduler
	feed    *kv.Feed
	started atomic.Bool

	mu       sync.Mutex
	queues   map[string]*queueIndex
	listing  bool
	outcomes map[State]int64
}

type queueIndex struct {
	setup
	byID   map[string]*indexed
	order  []*indexed // oldest first; it keeps the deleted until they are half of it
	sorted int        // how much of order is known to be in order
}

// An indexed is what counts and filters need of a job.
type indexed struct {
	id, key                           string
	kind, schedule, state             unique.Handle[string]
	enqueued, due, started            stamp.Time
	created                           int64
	position, keyLimit, lost, maxLost int32
	deleted                           bool
}

func (a *indexed) compare(b *indexed) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.position, b.position), cmp.Compare(a.id, b.id))
}

func (a *indexed) set(j *dispatch.Job) {
	a.kind, a.schedule, a.state = unique.Make(j.Kind), unique.Make(j.Schedule), unique.Make(string(j.State))
	a.enqueued, a.due, a.started = j.Enqueued, j.Due(), j.Started
	a.key, a.keyLimit = j.Key, j.KeyLimit
	a.lost, a.maxLost = j.Lost, j.MaxLost
}

func (a *indexed) job() dispatch.Job {
	return dispatch.Job{ID: a.id, Record: dispatch.Record{
		Kind: a.kind.Value(), Schedule: a.schedule.Value(), State: dispatch.State(a.state.Value()),
		Enqueued: a.enqueued, At: a.due, Started: a.started,
		Key: a.key, KeyLimit: a.keyLimit,
		Lost: a.lost, MaxLost: a.maxLost,
	}}
}

func newIndex(s *Scheduler, span kv.Span) *index {
	x := &index{s: s, outcomes: map[State]int64{}}
	x.feed = s.db.Feeds().Feed(span, x.apply)
	return x
}

func (x *index) run(ctx context.Context) error {
	if x.started.Swap(true) {
		return check.Refuse("the mirror has already run")
	}
	return x.feed.Run(ctx)
}

func (x *index) apply(u kv.Update) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if u.Reset {
		x.queues, x.listing = map[string]*queueIndex{}, true
	}
	touched := map[string]*queueIndex{}
	for _, e := range u.Entries {
		name, rest := splitQueueKey(x.s.db, e.Key)
		q := x.queue(name)
		x.queues[name], touched[name] = q, q
		if id, isJob := kv.Name(rest, jobsDir); isJob {
			x.takeJob(q, id, e)
		} else {
			q.take(rest, e)
		}
	}
	if u.Revision == 0 {
		return
	}
	if x.listing {
		x.listing, touched = false, x.queues
	}
	for name, q := range touched {
		q.tidy()
		if len(q.byID) == 0 && q.isEmpty() {
			delete(x.queues, name)
		}
	}
}

// queue returns an empty index for a queue that has no keys.
func (x *index) queue(name string) *queueIndex {
	if q := x.queues[name]; q != nil {
		return q
	}
	return &queueIndex{byID: map[string]*indexed{}}
}

func (x *index) takeJob(q *queueIndex, id string, e kv.Entry) {
	entry := q.byID[id]
	if !e.Exists() {
		delete(q.byID, id)
		if entry != nil {
			entry.deleted = true
		}
		return
	}
	j, _ := decodeJob(id, e) // it then has no state, and reads as corrupt
	if entry == nil {
		entry = &indexed{id: id, created: j.Created, position: j.Position}
		q.byID[id], q.order = entry, append(q.order, entry)
	}
	if j.State.Final() && unique.Make(string(j.State)) != entry.state && !x.listing {
		x.outcomes[State(j.State)]++
	}
	entry.set(&j)
}

// tidy sorts the new jobs, which are newer than all the others, and drops deleted ones.
func (q *queueIndex) tidy() {
	slices.SortFunc(q.order[q.sorted:], (*indexed).compare)
	if len(q.order) > 2*len(q.byID) {
		q.order = slices.DeleteFunc(q.order, func(entry *indexed) bool { return entry.deleted })
	}
	q.sorted = len(q.order)
}

func (q *queueIndex) addTo(t *tally) {
	for _, entry := range q.order {
		if !entry.deleted {
			j := entry.job()
			t.add(&j)
		}
	}
}

// read calls look, under the mutex, once the index is whole and current.
func (x *index) read(ctx context.Context, look func()) error {
	for {
		if err := x.feed.CatchUp(ctx); err != nil {
			return err
		}
		if x.readIfWhole(look) {
			return nil
		}
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return rpc.Ended(ctx)
		}
	}
}

func (x *index) readIfWhole(look func()) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.listing {
		look()
	}
	return !x.listing
}

func (x *index) outcomesSoFar() map[State]int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.outcomes)
}

// records yields a queue's jobs that match, newest first.
func (x *index) records(ctx context.Context, queue string, f Filter) iter.Seq2[dispatch.Job, error] {
	return func(yield func(dispatch.Job, error) bool) {
		var last *indexed
		for {
			var jobs []dispatch.Job
			var gone error
			err := x.read(ctx, func() { jobs, last, gone = x.queue(queue).before(last, f, x.s.now()) })
			if err = cmp.Or(err, gone); err != nil {
				yield(dispatch.Job{}, err)
			}
			if len(jobs) == 0 {
				return
			}
			for _, j := range jobs {
				if !yield(j, nil) {
					return
				}
			}
		}
	}
}

// before returns some of the jobs that match and are older than last, and how far it got.
func (q *queueIndex) before(last *indexed, f Filter, now stamp.Time) (jobs []dispatch.Job, reached *indexed, err error) {
	if last == nil && f.After != "" {
		last = q.byID[f.After]
		if last == nil {
			return nil, nil, fmt.Errorf("job %.400q, after which to go on, is %w", f.After, kv.ErrNotFound)
		}
	}
	end := len(q.order)
	if last != nil {
		end, _ = slices.BinarySearchFunc(q.order, last, (*indexed).compare)
	}
	for i := end - 1; i >= 0 && len(jobs) < 256; i-- {
		last = q.order[i]
		if j := last.job(); !last.deleted && f.matches(j, stateOf(j.Record, now)) {
			jobs = append(jobs, j)
		}
	}
	return jobs, last, nil
}
