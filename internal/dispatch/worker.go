package dispatch

import (
	"cmp"
	"hash/fnv"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/stamp"
)

// An Offer is what a worker announces.
type Offer struct {
	Node     string   `json:"node"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
	// MarksStarts says that the worker records the start of a job that is [Apart].
	MarksStarts bool `json:"marks_starts,omitempty"`
}

// A Worker is an offer with its identity.
type Worker struct {
	Offer
	ID       string
	Revision int64
	Lease    int64
}

// A worker has an entry while it is alive, or a job names it.
type worker struct {
	Worker
	alive bool
	jobs  map[string]*job
	holds [suspicions]int // how many of them are of each degree
}

func (w *worker) room() int { return w.Capacity - len(w.jobs) }

func (d *Dispatcher) worker(id string) *worker {
	if d.workers[id] == nil {
		d.workers[id] = &worker{Worker: Worker{ID: id}, jobs: map[string]*job{}}
	}
	return d.workers[id]
}

// SetWorker takes in a worker's key.
func (d *Dispatcher) SetWorker(stored Worker) {
	w := d.worker(stored.ID)
	w.Worker, w.alive = stored, true
	for id := range w.jobs {
		delete(d.orphans, id) // they were listed before their worker
	}
}

// DropWorker notes that a worker's key is gone.
func (d *Dispatcher) DropWorker(id string) {
	w := d.worker(id)
	w.Offer, w.alive = Offer{}, false
	if maps.Copy(d.orphans, w.jobs); len(w.jobs) == 0 {
		delete(d.workers, id)
	}
}

func (d *Dispatcher) employ(j *job) {
	w := d.worker(j.Worker)
	w.jobs[j.ID] = j
	w.holds[j.Suspicion()]++
	if !w.alive {
		d.orphans[j.ID] = j
	}
}

func (d *Dispatcher) dismiss(j *job) {
	w := d.workers[j.Worker]
	delete(d.orphans, j.ID)
	delete(w.jobs, j.ID)
	w.holds[j.Suspicion()]--
	if !w.alive && len(w.jobs) == 0 {
		delete(d.workers, w.ID)
	}
}

// Holdings yields each live worker that has jobs, with those jobs.
func (d *Dispatcher) Holdings() iter.Seq2[Worker, []*Job] {
	return func(yield func(Worker, []*Job) bool) {
		for _, w := range d.workers {
			var jobs []*Job
			for _, j := range w.jobs {
				jobs = append(jobs, &j.Job)
			}
			if w.alive && len(jobs) > 0 && !yield(w.Worker, jobs) {
				return
			}
		}
	}
}

// recover works from state, not from the event of a worker's going, so a new
// leader does what the last one left undone.
func (d *Dispatcher) recover(now stamp.Time, plan *Plan) {
	for _, id := range slices.Sorted(maps.Keys(d.orphans)) {
		if j := d.orphans[id]; j.before == nil {
			plan.Recoveries = append(plan.Recoveries, recovered(j.Job, now))
			d.hold(j, j.Record)
		}
		delete(d.orphans, id) // releasing it brings it back
	}
}

// SettleRecovery ends the hold on a job of [Plan.Recoveries].
func (d *Dispatcher) SettleRecovery(j Job) { d.release(j) }

func recovered(j Job, now stamp.Time) Job {
	if j.Worker = ""; j.State != Running {
		return j
	}
	j.State = Pending
	switch j.Lost++; {
	case j.Lost >= cmp.Or(j.MaxLost, DefaultMaxLost):
		j.State, j.Finished = Failed, now
	case j.Lost > 1:
		// Back off, so that a job which kills its process does not do so without a pause.
		j.RetryIn(spread(j.ID, int64(j.Lost), backoff.Ceiling(int(j.Lost)-1, time.Second, 5*time.Minute)), now)
	}
	return j
}

// spread is a duration below limit that looks random, and is the same on every
// node for the same name and number.
func spread(name string, n int64, limit time.Duration) time.Duration {
	h := fnv.New64a()
	_, _ = h.Write(append(strconv.AppendInt(nil, n, 10), name...)) // never fails
	x := h.Sum64() * 0x9e3779b97f4a7c15
	return time.Duration((x ^ x>>32) % uint64(max(limit, 1)))
}
