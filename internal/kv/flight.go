package kv

// A flight is a lane's request, from when it is taken until it is settled.
type flight struct {
	busy    bool
	unknown bool // a caller was told that its commit may yet apply
}

// crowd is how many operations must wait to be worth a second request. Fewer cost etcd
// more in requests than they save in time.
const crowd = 24

// may reports whether a lane should send now. Nothing is sent while a commit is
// unknown, so that it can never land on top of a later one.
func (q *queue) may(lane int) bool {
	if other := q.out[1-lane]; other.busy {
		return q.crowded() && !other.unknown
	}
	return len(q.waiting) > 0 && lane == 0
}

func (q *queue) crowded() bool {
	ops := 0
	for _, t := range q.waiting {
		if ops += max(len(t.effects), 1); ops >= crowd {
			return true
		}
	}
	return false
}

// call wakes the lanes that should send.
func (q *queue) call() {
	for lane, own := range q.out {
		if !own.busy && q.may(lane) {
			q.turns[lane].Raise()
		}
	}
}

// next notes that a lane's last request is settled, and reports whether it should
// send another.
func (q *queue) next(lane int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.out[lane] = flight{}
	if !q.out[1-lane].busy && q.may(1-lane) {
		q.turns[1-lane].Raise()
	}
	return q.may(lane)
}
