package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// QueueStatus is how a queue is doing. Times are in UTC, and zero if there is none.
type QueueStatus struct {
	Info   QueueInfo
	Counts Counts
	// Err matches [store.ErrCorrupt] if the queue's settings do not decode.
	Err error
	// Schedules is how many the queue has.
	Schedules int
	// ReadySince is when the job that has been ready for longest became so, and LastStart
	// when a job that is still stored was last assigned.
	ReadySince, LastStart time.Time
	// HeldKeys is the concurrency keys that hold back the most ready jobs, at most ten.
	HeldKeys []HeldKey
	// Apart is how many ready jobs must run one at a time in each process, for the
	// attempts that they have lost: see [Options.MaxLost].
	Apart int
}

// A HeldKey is a concurrency key whose first job waits for a retry, while later ones are ready.
type HeldKey struct {
	Key string
	// Job is the id of that first job, and Until when it is due.
	Job   string
	Until time.Time
	// Ready is how many jobs are behind it.
	Ready int
}

const maxHeldKeys = 10

// Statuses returns every queue's status, in the order of their names. It reads the records
// of all jobs, in a few requests however many queues there are. To ask often, use a
// [QueuesMirror].
func (s *Scheduler) Statuses(ctx context.Context) ([]QueueStatus, error) {
	queues, err := gates(s.db).All(ctx)
	if err != nil {
		return nil, err
	}
	type scanned struct {
		setup
		tally
	}
	now, found := s.now(), map[string]*scanned{}
	for _, g := range queues {
		found[g.Name] = &scanned{tally: newTally(now)}
	}
	for e, err := range s.db.Reader().Scan(ctx, kv.Prefix(s.db.Root().Key(queuesDir))) {
		if err != nil {
			return nil, fmt.Errorf("read the queues: %w", err)
		}
		name, rest := splitQueueKey(s.db, e.Key)
		q := found[name]
		if q == nil {
			continue
		}
		if id, isJob := kv.Name(rest, jobsDir); isJob {
			j, _ := decodeJob(id, e) // it then has no state, and reads as corrupt
			q.add(&j)
		} else {
			q.take(rest, e)
		}
	}
	statuses := make([]QueueStatus, len(queues))
	for i, g := range queues {
		statuses[i] = statusOf(g, &found[g.Name].setup, &found[g.Name].tally)
	}
	return statuses, nil
}

// A setup is what a queue's status needs of its keys, other than its jobs.
type setup struct {
	config    kv.Entry
	workers   map[string]WorkerInfo
	schedules map[string]bool
}

// take takes in a key, of which rest is the part after the queue's prefix.
func (s *setup) take(rest string, e kv.Entry) {
	if s.workers == nil {
		s.workers, s.schedules = map[string]WorkerInfo{}, map[string]bool{}
	}
	if rest == configKey {
		s.config = e
	}
	if name, ok := kv.Name(rest, schedulesDir); ok {
		s.schedules[name] = true
		if !e.Exists() {
			delete(s.schedules, name)
		}
	}
	if worker, ok := decodeWorker(rest, e); ok {
		s.workers[worker.ID] = worker
		if !e.Exists() {
			delete(s.workers, worker.ID)
		}
	}
}

func (s *setup) isEmpty() bool { return !s.config.Exists() && len(s.workers)+len(s.schedules) == 0 }

// A tally counts jobs as of one time.
type tally struct {
	now                   stamp.Time
	states                map[State]int
	readyByKind           map[string]int
	readyByKey            map[string]int // of the keys that keep their jobs in order
	retrying              []HeldKey
	readySince, lastStart stamp.Time
	apart                 int
}

func newTally(now stamp.Time) tally {
	return tally{now: now, states: map[State]int{}, readyByKind: map[string]int{}, readyByKey: map[string]int{}}
}

func (t *tally) add(j *dispatch.Job) {
	state := stateOf(j.Record, t.now)
	t.states[state]++
	t.lastStart = max(t.lastStart, j.Started)
	if state == Scheduled && j.Ordered() && j.Started != 0 {
		t.retrying = append(t.retrying, HeldKey{Key: j.Key, Job: j.ID, Until: j.Due().Time()})
	}
	if state != Ready {
		return
	}
	t.readyByKind[j.Kind]++
	t.readySince = stamp.Earliest(t.readySince, max(j.Due(), j.Enqueued))
	if j.Ordered() {
		t.readyByKey[j.Key]++
	}
	if j.Suspicion() == dispatch.Apart {
		t.apart++
	}
}

func (t *tally) counts(workers []WorkerInfo) Counts {
	unserved := maps.Clone(t.readyByKind)
	for _, w := range workers {
		for _, kind := range w.Kinds {
			delete(unserved, kind)
		}
	}
	return Counts{States: t.states, Unserved: unserved}
}

func (t *tally) heldKeys() (held []HeldKey) {
	for _, key := range t.retrying {
		key.Ready = t.readyByKey[key.Key]
		if key.Ready > 0 {
			held = append(held, key)
		}
	}
	slices.SortFunc(held, func(a, b HeldKey) int { return cmp.Or(cmp.Compare(b.Ready, a.Ready), strings.Compare(a.Job, b.Job)) })
	return held[:min(len(held), maxHeldKeys)]
}

func statusOf(g gate.Gate, s *setup, t *tally) QueueStatus {
	workers := slices.SortedFunc(maps.Values(s.workers), func(a, b WorkerInfo) int { return strings.Compare(a.ID, b.ID) })
	info, corrupt := queueInfo(g, s.config, workers)
	return QueueStatus{
		Info:       info,
		Counts:     t.counts(workers),
		Err:        corrupt,
		Schedules:  len(s.schedules),
		ReadySince: t.readySince.Time(),
		LastStart:  t.lastStart.Time(),
		HeldKeys:   t.heldKeys(),
		Apart:      t.apart,
	}
}
