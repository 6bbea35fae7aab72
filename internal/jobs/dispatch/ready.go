package dispatch

import "github.com/tenure/tenure/internal/jobs/schema"

// readyIndex finds the best job that may start, without looking at any that may
// not.
//
// Jobs wait in buckets: one for each concurrency key, kind and degree of suspicion. Only
// a bucket whose first job may start is in its kind's heap. So any number of jobs behind a full
// key, or of a kind that nobody works, cost nothing.
type readyIndex struct {
	keys  map[string]*key // "" holds the jobs without one
	kinds [schema.Suspicions]map[string]*heap[*bucket]
}

type key struct {
	running int
	buckets map[bucketID]*bucket
}

type bucket struct {
	jobs  heap[*job]
	first bucketID // of its first job, which says whose heap it is in
	index int32
}

// A bucketID tells apart the buckets of a key. Zero is the ordered bucket, which mixes all jobs.
type bucketID struct {
	kind      string
	suspicion schema.Suspicion
}

func (j *job) bucketID() bucketID {
	if j.Ordered() {
		return bucketID{}
	}
	return bucketID{kind: j.Kind, suspicion: j.Suspicion()}
}

func newReadyIndex() readyIndex {
	r := readyIndex{keys: map[string]*key{}}
	for suspicion := range r.kinds {
		r.kinds[suspicion] = map[string]*heap[*bucket]{}
	}
	return r
}

func (r *readyIndex) add(j *job) {
	r.change(j.Key, j.bucketID(), func(k *key) {
		l := k.buckets[j.bucketID()]
		if l == nil {
			l = &bucket{jobs: heap[*job]{less: (*job).outranks, index: func(j *job) *int32 { return &j.bucketIndex }}}
			k.buckets[j.bucketID()] = l
			if j.Ordered() {
				l.jobs.less = (*job).precedes
			}
		}
		l.jobs.push(j)
	})
}

func (r *readyIndex) remove(j *job) {
	r.change(j.Key, j.bucketID(), func(k *key) { k.buckets[j.bucketID()].jobs.remove(j) })
}

func (r *readyIndex) addRunning(name string, delta int) {
	if name == "" {
		return
	}
	k := r.key(name)
	k.running += delta
	for id, l := range k.buckets {
		r.withdraw(l)
		r.offer(k, id)
	}
	r.prune(name, k)
}

// change edits one bucket while it is out of its heap, which its first job orders.
func (r *readyIndex) change(name string, id bucketID, edit func(*key)) {
	k := r.key(name)
	if l := k.buckets[id]; l != nil {
		r.withdraw(l)
	}
	edit(k)
	r.offer(k, id)
	r.prune(name, k)
}

func (r *readyIndex) key(name string) *key {
	if r.keys[name] == nil {
		r.keys[name] = &key{buckets: map[bucketID]*bucket{}}
	}
	return r.keys[name]
}

func (r *readyIndex) prune(name string, k *key) {
	if k.running == 0 && len(k.buckets) == 0 {
		delete(r.keys, name)
	}
}

func (r *readyIndex) withdraw(l *bucket) {
	if l.index == 0 {
		return
	}
	kinds := r.kinds[l.first.suspicion]
	buckets := kinds[l.first.kind]
	buckets.remove(l)
	if buckets.len() == 0 {
		delete(kinds, l.first.kind)
	}
}

func (r *readyIndex) offer(k *key, id bucketID) {
	l := k.buckets[id]
	if l.jobs.len() == 0 {
		delete(k.buckets, id)
		return
	}
	first := l.jobs.top()
	if !first.isDue || k.running >= max(1, int(first.KeyLimit)) {
		return
	}
	l.first = bucketID{kind: first.Kind, suspicion: first.Suspicion()}
	kinds := r.kinds[l.first.suspicion]
	if kinds[first.Kind] == nil {
		kinds[first.Kind] = &heap[*bucket]{
			less:  func(a, b *bucket) bool { return a.jobs.top().outranks(b.jobs.top()) },
			index: func(l *bucket) *int32 { return &l.index },
		}
	}
	kinds[first.Kind].push(l)
}

// best returns the first job of a kind that may start, or nil.
func (r *readyIndex) best(kind string, suspicion schema.Suspicion) *job {
	if buckets := r.kinds[suspicion][kind]; buckets != nil {
		return buckets.top().jobs.top()
	}
	return nil
}
