package dispatch

import (
	"iter"
	"maps"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// A worker has an entry while it is alive, or a job names it.
type worker struct {
	schema.Worker
	alive    bool
	freed    bool // it is in [Dispatcher.freed]
	openings []*opening
	jobs     map[string]*job
	holds    [schema.Suspicions]int // how many of them are of each degree
}

func (w *worker) freeSlots() int { return w.Capacity - len(w.jobs) }

// aFreeSlot is what having a free slot adds to a worker's room. So any free slot is filled before any job is
// assigned ahead of one.
const aFreeSlot = 1 << 30

// room ranks the workers. It is zero if the worker can be given nothing more.
func (w *worker) room() int {
	if free := w.freeSlots(); free > 0 {
		return aFreeSlot + free
	}
	return w.places()
}

// places is how many more jobs the worker can be given, with those ahead of a free slot.
func (w *worker) places() int { return max(w.freeSlots()+w.Ahead, 0) }

func (d *Dispatcher) worker(id string) *worker {
	if d.workers[id] == nil {
		d.workers[id] = &worker{Worker: schema.Worker{ID: id}, jobs: map[string]*job{}}
	}
	return d.workers[id]
}

// SetWorker takes in a worker's key.
func (d *Dispatcher) SetWorker(stored schema.Worker) {
	w := d.worker(stored.ID)
	hasNewCode := !w.alive || w.Handlers != stored.Handlers
	d.setOffer(w, stored, true)
	for id := range w.jobs {
		delete(d.orphans, id) // they were listed before their worker
	}
	if hasNewCode {
		d.codeOffered(stored.Revision)
	}
}

// DropWorker notes that a worker's key is gone.
func (d *Dispatcher) DropWorker(id string) {
	w := d.worker(id)
	d.setOffer(w, schema.Worker{ID: id}, false)
	maps.Copy(d.orphans, w.jobs)
	if len(w.jobs) == 0 {
		delete(d.workers, id)
	}
}

func (d *Dispatcher) setOffer(w *worker, stored schema.Worker, alive bool) {
	w.Worker = stored
	w.alive = alive
	d.classes.setOpenings(w)
}

func (d *Dispatcher) raiseFreedWorkers() {
	for _, w := range d.freed {
		w.freed = false
		raiseOpenings(w)
	}
	d.freed = d.freed[:0]
}

func (d *Dispatcher) addToWorker(j *job) {
	w := d.worker(j.Worker)
	w.jobs[j.ID] = j
	w.holds[j.Suspicion()]++
	if !w.alive {
		d.orphans[j.ID] = j
	}
}

func (d *Dispatcher) removeFromWorker(j *job) {
	w := d.workers[j.Worker]
	delete(d.orphans, j.ID)
	delete(w.jobs, j.ID)
	w.holds[j.Suspicion()]--
	if !w.freed {
		w.freed = true
		d.freed = append(d.freed, w)
	}
	if !w.alive && len(w.jobs) == 0 {
		delete(d.workers, w.ID)
	}
}

// Holdings yields each live worker that has jobs, with those jobs.
func (d *Dispatcher) Holdings() iter.Seq2[schema.Worker, []*schema.Job] {
	return func(yield func(schema.Worker, []*schema.Job) bool) {
		for _, w := range d.workers {
			var jobs []*schema.Job
			for _, j := range w.jobs {
				jobs = append(jobs, &j.Job)
			}
			if w.alive && len(jobs) > 0 && !yield(w.Worker, jobs) {
				return
			}
		}
	}
}

// admits reports whether a job may start beside those that the worker has.
func (w *worker) admits(s schema.Suspicion) bool {
	switch s {
	case schema.Suspect:
		return w.holds[schema.Isolated] == 0
	case schema.Isolated:
		return w.holds[schema.Isolated] == 0 && w.holds[schema.Suspect] == 0
	}
	return true
}
