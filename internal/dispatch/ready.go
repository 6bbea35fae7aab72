package dispatch

// readiness finds the best job that may start, without looking at any that may
// not.
//
// Jobs wait in lanes: one for each concurrency key and kind. Only a lane whose
// first job may start is in its kind's heap. So any number of jobs behind a full
// key, or of a kind that nobody works, cost nothing.
type readiness struct {
	keys  map[string]*key // "" holds the jobs without one
	kinds map[string]*heap[*lane]
}

type key struct {
	running int
	lanes   map[string]*lane // by kind; "" is the ordered lane, which mixes kinds
}

type lane struct {
	jobs  heap[*job]
	kind  string // whose heap it is in
	index int32
}

// ordered reports whether the job's key lets one run at a time, in the order of
// enqueuing.
func (j *job) ordered() bool { return j.Key != "" && j.KeyLimit <= 1 }

func (j *job) laneName() string {
	if j.ordered() {
		return ""
	}
	return j.Kind
}

func (r *readiness) add(j *job) {
	r.change(j.Key, j.laneName(), func(k *key) {
		l := k.lanes[j.laneName()]
		if l == nil {
			l = &lane{jobs: heap[*job]{less: (*job).outranks, index: func(j *job) *int32 { return &j.laneIndex }}}
			if k.lanes[j.laneName()] = l; j.ordered() {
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
func (r *readiness) change(name, laneName string, edit func(*key)) {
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
		r.keys[name] = &key{lanes: map[string]*lane{}}
	}
	return r.keys[name]
}

func (r *readiness) prune(name string, k *key) {
	if k.running == 0 && len(k.lanes) == 0 {
		delete(r.keys, name)
	}
}

func (r *readiness) withdraw(l *lane) {
	if lanes := r.kinds[l.kind]; l.index != 0 {
		if lanes.remove(l); lanes.len() == 0 {
			delete(r.kinds, l.kind)
		}
	}
}

func (r *readiness) offer(k *key, laneName string) {
	l := k.lanes[laneName]
	if l.jobs.len() == 0 {
		delete(k.lanes, laneName)
		return
	}
	first := l.jobs.top()
	if !first.ripe || k.running >= max(1, int(first.KeyLimit)) {
		return
	}
	if l.kind = first.Kind; r.kinds[l.kind] == nil {
		r.kinds[l.kind] = &heap[*lane]{
			less:  func(a, b *lane) bool { return a.jobs.top().outranks(b.jobs.top()) },
			index: func(l *lane) *int32 { return &l.index },
		}
	}
	r.kinds[l.kind].push(l)
}

// best returns the first job of a kind that may start, or nil.
func (r *readiness) best(kind string) *job {
	if lanes := r.kinds[kind]; lanes != nil {
		return lanes.top().jobs.top()
	}
	return nil
}
