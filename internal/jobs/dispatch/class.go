package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
)

// A classID is what decides which workers may take a job.
type classID struct {
	kind      string
	suspicion schema.Suspicion
	needs     payload.Needs
}

func (j *job) classID() classID {
	return classID{kind: j.Kind, suspicion: j.Suspicion(), needs: j.Needs}
}

// A class is where the jobs and the workers of one [classID] meet. It has an entry while it has either.
type class struct {
	id      classID
	shares  heap[*share]   // the tenants with a job that may start, the most deserving first
	workers heap[*opening] // the worker with the most free slots first
}

// An opening is one worker's place in one class.
type opening struct {
	worker *worker
	class  *class
	// free is at least the worker's room for the class. It is lowered only once the opening
	// is at the top, so an assignment does not have to visit each of its worker's classes.
	free  int
	index int32
}

func (o *opening) currentFree() int {
	if !o.worker.admits(o.class.id.suspicion) {
		return 0
	}
	return o.worker.room()
}

// classes finds the best job that a worker has room for, at a cost that does not grow with the
// jobs, tenants or workers but for their logarithms.
type classes struct {
	byID map[classID]*class
	// active is the classes that have both jobs and workers.
	active []*class
	// needs is each set of needs that a job has had, so a worker has no openings for the others.
	needs   []payload.Needs
	workers map[string]*worker
	// dedicated is the workers that take only one tenant's jobs. They have no openings, and cost each assignment a step.
	dedicated []*worker
	tenants   map[string]*tenant
}

// ofJobs is [classes.get] for a class that is about to have jobs.
func (cs *classes) ofJobs(id classID) *class {
	if !slices.Contains(cs.needs, id.needs) {
		cs.needs = append(cs.needs, id.needs)
		for _, w := range cs.workers {
			cs.setOpenings(w)
		}
	}
	return cs.get(id)
}

func (cs *classes) get(id classID) *class {
	c := cs.byID[id]
	if c != nil {
		return c
	}
	c = &class{id: id}
	c.shares.less = (*share).precedes
	c.shares.index = func(s *share) *int32 { return &s.index }
	c.workers.less = func(a, b *opening) bool { return a.free > b.free || a.free == b.free && a.worker.ID < b.worker.ID }
	c.workers.index = func(o *opening) *int32 { return &o.index }
	cs.byID[id] = c
	return c
}

// edit adds to a class's heaps, or removes from them.
func (cs *classes) edit(c *class, change func()) {
	wasActive := c.isActive()
	change()
	switch {
	case !wasActive && c.isActive():
		cs.active = append(cs.active, c)
	case wasActive && !c.isActive():
		cs.active = slices.DeleteFunc(cs.active, func(other *class) bool { return other == c })
	}
	if c.shares.len() == 0 && c.workers.len() == 0 {
		delete(cs.byID, c.id)
	}
}

func (c *class) isActive() bool { return c.shares.len() > 0 && c.workers.len() > 0 }

// setOpenings enters a worker in the classes of the kinds that it now offers, and in no others.
func (cs *classes) setOpenings(w *worker) {
	for _, o := range w.openings {
		cs.edit(o.class, func() { o.class.workers.remove(o) })
	}
	w.openings = nil
	cs.dedicated = slices.DeleteFunc(cs.dedicated, func(other *worker) bool { return other == w })
	if w.Tenant != "" {
		cs.dedicated = append(cs.dedicated, w)
		return
	}
	for _, needs := range cs.needs {
		if w.Has.Covers(needs) {
			cs.addOpenings(w, needs)
		}
	}
}

func (cs *classes) addOpenings(w *worker, needs payload.Needs) {
	for _, kind := range w.Kinds {
		for suspicion := range schema.Suspicions {
			o := &opening{worker: w, class: cs.get(classID{kind: kind, suspicion: suspicion, needs: needs}), free: w.room()}
			w.openings = append(w.openings, o)
			cs.edit(o.class, func() { o.class.workers.push(o) })
		}
	}
}

// raiseOpenings takes in that a worker may have more free slots than its openings say.
func raiseOpenings(w *worker) {
	free := w.room()
	for _, o := range w.openings {
		if o.free < free {
			o.free = free
			o.class.workers.fix(o)
		}
	}
}

// bestWorker returns the worker with the most room for the class, or nil if none has any.
func (c *class) bestWorker() *worker {
	for {
		o := c.workers.top()
		free := o.currentFree()
		switch {
		case free < o.free:
			o.free = free
			c.workers.fix(o)
		case free == 0:
			return nil
		default:
			return o.worker
		}
	}
}

// match returns the best job that some worker has room for, and the best such worker.
//
// If that job needs a free slot and there is none, no other job is assigned ahead either. Otherwise those could
// keep every slot taken for ever.
func (cs *classes) match(mayGoAhead func(*job) bool) (*job, *worker) {
	j, w := cs.best(1)
	if j != nil && w.freeSlots() <= 0 && !mayGoAhead(j) {
		return cs.best(aFreeSlot)
	}
	return j, w
}

func (cs *classes) best(leastRoom int) (*job, *worker) {
	var best *share
	var chosen *worker
	for _, c := range cs.active {
		s := c.shares.top()
		if best != nil && !s.precedes(best) {
			continue
		}
		if w := c.bestWorker(); w != nil && w.room() >= leastRoom {
			best = s
			chosen = w
		}
	}
	for _, w := range cs.dedicated {
		s := cs.bestShareFor(w)
		if s == nil || w.room() < leastRoom {
			continue
		}
		if best == nil || s.precedes(best) || s == best && w.room() >= chosen.room() {
			best = s
			chosen = w
		}
	}
	if best == nil {
		return nil, nil
	}
	return best.firstJob(), chosen
}

// bestShareFor returns the best that a dedicated worker may take a job from, or nil.
func (cs *classes) bestShareFor(w *worker) (best *share) {
	t := cs.tenants[w.Tenant]
	if t == nil {
		return nil
	}
	for _, s := range t.shares {
		id := s.classID
		mayTake := s.class != nil && slices.Contains(w.Kinds, id.kind) && w.Has.Covers(id.needs) && w.admits(id.suspicion)
		if mayTake && (best == nil || s.precedes(best)) {
			best = s
		}
	}
	return best
}
