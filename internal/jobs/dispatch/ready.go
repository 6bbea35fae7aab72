package dispatch

import (
	"github.com/tenure/tenure/internal/jobs/schema"
)

// readiness finds the best job that may start, without looking at any that may
// not.
//
// Jobs wait in lanes: one for each concurrency key, kind and degree of suspicion. Only
// a lane whose first job may start is in its kind's heap. So any number of jobs behind a full
// key, or of a kind that nobody works, cost nothing.
type readiness struct {
	keys  map[string]*key // "" holds the jobs without one
	kinds [schema.Suspicions]map[string]*heap[*lane]
}

type key struct {
	running int
	lanes   map[laneID]*lane
}

type lane struct {
	jobs  heap[*job]
	first laneID // of its first job, which says whose heap it is in
	index int32
}

// A laneID tells apart the lanes of a key. Zero is the ordered lane, which mixes all jobs.
type laneID struct {
	kind      string
	suspicion schema.Suspicion
}

func (j *job) laneName() laneID {
	if j.Ordered() {
		return laneID{}
	}
	return laneID{kind: j.Kind, suspicion: j.Suspicion()}
}

func newReadiness() readiness {
	r := readiness{keys: map[string]*key{}}
	for suspicion := range r.kinds {
		r.kinds[suspicion] = map[string]*heap[*lane]{}
	}
	return r
}

func (r *readiness) add(j *job) {
	r.change(j.Key, j.laneName(), func(k *key) {
		l := k.lanes[j.laneName()]
		if l == nil {
			l = &lane{jobs: heap[*job]{less: (*job).outranks, index: func(j *job) *int32 { return &j.laneIndex }}}
			if k.lanes[j.laneName()] = l; j.Ordered() {
				l.jobs.less = (*job).precedes
			}
		}
		l.jobs.push(j)
	})
}

func (r *readiness) remove(j *job) {
	r.change(j.Key, j.laneName(), func(k *key) { k.lanes[j.laneName()].jobs.remove(j) })
}

func (r *readiness) occupy(name string, delta int) {
	if name == "" {
		return
	}
	k := r.key(name)
	k.running += delta
	for laneName, l := range k.lanes {
		r.withdraw(l)
		r.offer(k, laneName)
	}
	r.prune(name, k)
}

// change edits one lane while it is out of its heap, which its first job orders.
func (r *readiness) change(name string, laneName laneID, edit func(*key)) {
	k := r.key(name)
	if l := k.lanes[laneName]; l != nil {
		r.withdraw(l)
	}
	edit(k)
	r.offer(k, laneName)
	r.prune(name, k)
}

func (r *readiness) key(name string) *key {
	if r.keys[name] == nil {
		r.keys[name] = &key{lanes: map[laneID]*lane{}}
	}
	return r.keys[name]
}

func (r *readiness) prune(name string, k *key) {
	if k.running == 0 && len(k.lanes) == 0 {
		delete(r.keys, name)
	}
}

func (r *readiness) withdraw(l *lane) {
	if l.index == 0 {
		return
	}
	kinds := r.kinds[l.first.suspicion]
	lanes := kinds[l.first.kind]
	lanes.remove(l)
	if lanes.len() == 0 {
		delete(kinds, l.first.kind)
	}
}

func (r *readiness) offer(k *key, laneName laneID) {
	l := k.lanes[laneName]
	if l.jobs.len() == 0 {
		delete(k.lanes, laneName)
		return
	}
	first := l.jobs.top()
	if !first.ripe || k.running >= max(1, int(first.KeyLimit)) {
		return
	}
	l.first = laneID{kind: first.Kind, suspicion: first.Suspicion()}
	kinds := r.kinds[l.first.suspicion]
	if kinds[first.Kind] == nil {
		kinds[first.Kind] = &heap[*lane]{
			less:  func(a, b *lane) bool { return a.jobs.top().outranks(b.jobs.top()) },
			index: func(l *lane) *int32 { return &l.index },
		}
	}
	kinds[first.Kind].push(l)
}

// best returns the first job of a kind that may start, or nil.
func (r *readiness) best(kind string, suspicion schema.Suspicion) *job {
	if lanes := r.kinds[suspicion][kind]; lanes != nil {
		return lanes.top().jobs.top()
	}
	return nil
}
