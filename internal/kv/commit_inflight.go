package kv

// inflight describes a lane's request, from when it is sent until its result is known.
type inflight struct {
	busy    bool
	unknown bool // a caller was told that its commit may yet apply
}

// secondLaneOps is how many operations must wait to be worth a second request. Fewer cost etcd
// more in requests than they save in time.
const secondLaneOps = 24

// maySend reports whether a lane should send now. Nothing is sent while a commit is
// unknown, so that it can never land on top of a later one.
func (q *queue) maySend(lane int) bool {
	if other := q.inflight[1-lane]; other.busy {
		return q.worthSecondLane() && !other.unknown
	}
	return len(q.waiting) > 0 && lane == 0
}

func (q *queue) worthSecondLane() bool {
	ops := 0
	for _, p := range q.waiting {
		ops += max(len(p.ops), 1)
		if ops >= secondLaneOps {
			return true
		}
	}
	return false
}

// wakeLanes wakes the lanes that should send.
func (q *queue) wakeLanes() {
	for lane, own := range q.inflight {
		if !own.busy && q.maySend(lane) {
			q.wake[lane].Raise()
		}
	}
}

// next notes that a lane's last request is resolved, and reports whether it should
// send another.
func (q *queue) next(lane int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inflight[lane] = inflight{}
	if !q.inflight[1-lane].busy && q.maySend(1-lane) {
		q.wake[1-lane].Raise()
	}
	return q.maySend(lane)
}
