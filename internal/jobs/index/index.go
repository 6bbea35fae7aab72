package index

import (
	"context"
	"iter"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// An Index is the queues of one span, in memory. Its answers include all that happened before
// the call. It is safe for concurrent use.
type Index struct {
	root    kv.Root
	feed    *kv.Feed
	started atomic.Bool

	mu       sync.Mutex
	queues   map[string]*queue
	listing  bool
	outcomes map[schema.State]int64
	scratch  schema.Job // saves an allocation for each record
}

// New returns an index of a part of [schema.AllQueuesSpan]. Its methods wait until it runs.
func New(feeds *kv.Feeds, root kv.Root, span kv.Span) *Index {
	x := &Index{root: root, outcomes: map[schema.State]int64{}}
	x.feed = feeds.Feed(span, x.apply)
	return x
}

// Run keeps the index current until ctx ends. It can be called once.
func (x *Index) Run(ctx context.Context) error {
	if x.started.Swap(true) {
		return check.Refuse("the mirror has already run")
	}
	return x.feed.Run(ctx)
}

func (x *Index) apply(u kv.Update) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if u.Reset {
		x.queues = map[string]*queue{}
		x.listing = true
	}
	touched := map[string]*queue{}
	for _, e := range u.Entries {
		queueName, kind, name := schema.ParseAnyKey(x.root, e.Key)
		q := x.queue(queueName)
		x.queues[queueName] = q
		touched[queueName] = q
		if kind == schema.JobKey {
			x.applyJob(q, name, e)
		} else {
			q.setup.apply(kind, name, e)
		}
	}
	if u.Revision == 0 {
		return
	}
	if x.listing {
		x.listing = false
		touched = x.queues
	}
	for name, q := range touched {
		q.sort()
		if len(q.byID) == 0 && q.setup.isEmpty() {
			delete(x.queues, name)
		}
	}
}

func (x *Index) applyJob(q *queue, id string, e kv.Entry) {
	if !e.Exists() {
		q.delete(id)
		return
	}
	j := &x.scratch
	_ = j.Decode(id, e) // its phase shows the error
	newState := q.set(j)
	if newState && j.State.Final() && !x.listing {
		x.outcomes[j.State]++
	}
}

// queue returns an empty queue for one that has no keys.
func (x *Index) queue(name string) *queue {
	if q := x.queues[name]; q != nil {
		return q
	}
	return newQueue()
}

// read calls look, under the mutex, once the index is whole and current.
func (x *Index) read(ctx context.Context, look func()) error {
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

func (x *Index) readIfWhole(look func()) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.listing {
		look()
	}
	return !x.listing
}

// Summaries summarises the named queues.
func (x *Index) Summaries(ctx context.Context, names []string, now stamp.Time, archived *schema.Overlap) (summaries []Summary, err error) {
	err = x.read(ctx, func() {
		for _, name := range names {
			q := x.queue(name)
			jobs := NewTally(now).Without(name, archived)
			q.addTo(&jobs)
			summaries = append(summaries, q.setup.summary(jobs))
		}
	})
	return summaries, err
}

// Total counts the jobs of all the queues together.
func (x *Index) Total(ctx context.Context, now stamp.Time) (Tally, error) {
	total := NewTally(now)
	err := x.read(ctx, func() {
		for _, q := range x.queues {
			q.addTo(&total)
		}
	})
	return total, err
}

// Outcomes counts the outcomes that the index has seen recorded since it began to run.
func (x *Index) Outcomes() map[schema.State]int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.outcomes)
}

// Each calls visit with each job of a queue, oldest first, as of one revision. The record has only the fields that the
// index keeps, and is valid only during the call. The cause is empty unless [Index.LoadCauses] has found it.
func (x *Index) Each(ctx context.Context, queueName string, visit func(*schema.Job, schema.Cause)) error {
	return x.read(ctx, func() { x.queue(queueName).each(visit) })
}

// EachMember calls begin with a queue's batches, in the order of their names. If that asks for them, it then calls
// visit with each job that names a batch, as of the same revision.
func (x *Index) EachMember(ctx context.Context, queueName string, begin func([]schema.Batch) (wanted bool), visit func(*schema.Job)) error {
	return x.read(ctx, func() {
		q := x.queue(queueName)
		if begin(q.setup.sortedBatches()) {
			q.each(func(j *schema.Job, _ schema.Cause) {
				if j.Batch != "" {
					visit(j)
				}
			})
		}
	})
}

// A Match selects jobs. It gets what [Index.Each] gives.
type Match func(*schema.Job, schema.Cause) bool

// Jobs yields a queue's jobs that match, newest first. Unless after is zero, it starts behind that place. The records have only
// the fields that the index keeps.
func (x *Index) Jobs(ctx context.Context, queueName string, after history.Place, match Match) iter.Seq2[schema.Job, error] {
	return func(yield func(schema.Job, error) bool) {
		var last *entry
		if after.ID != "" {
			last = &entry{id: after.ID, created: after.Incarnation, position: after.Position}
		}
		for {
			var jobs []schema.Job
			if err := x.read(ctx, func() { jobs, last = x.queue(queueName).page(last, match) }); err != nil {
				yield(schema.Job{}, err)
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
