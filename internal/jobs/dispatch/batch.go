package dispatch

import (
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// maxBatchWrites bounds the writes to batches that are not settled.
const maxBatchWrites = 64

// A batch has an entry while it exists, or a job names it.
type batch struct {
	schema.Batch // without an incarnation if it does not exist
	// members is every job that names it, in no order.
	members     []*job
	deadLetters int // among them

	// These are of the members that it awaits.
	unfinished int
	outcomes   schema.Outcomes
	cancelling bool

	changed   bool // it is in batches.changed
	held      bool // a write to it is in flight
	timeIndex int32
}

// batches is the dispatcher's part for them.
type batches struct {
	byName  map[string]*batch
	changed []*batch
	writes  int // not settled

	open      heap[*batch] // by deadline
	succeeded heap[*batch] // by when they ended, as are the next
	failed    heap[*batch] // those that have a dead letter, or owe a follow-up
	cancelled heap[*batch] // the rest
}

func newBatches() batches {
	by := func(at func(*batch) stamp.Time) heap[*batch] {
		return heap[*batch]{
			less:  func(a, b *batch) bool { return at(a) < at(b) || at(a) == at(b) && a.Name < b.Name },
			index: func(b *batch) *int32 { return &b.timeIndex },
		}
	}
	byEnd := by(func(b *batch) stamp.Time { return b.Finished })
	byDeadline := by(func(b *batch) stamp.Time { return b.Deadline })
	return batches{byName: map[string]*batch{}, open: byDeadline, succeeded: byEnd, failed: byEnd, cancelled: byEnd}
}

// A BatchAction is what a leader does to a batch.
type BatchAction uint8

// The actions.
const (
	EndBatch BatchAction = iota
	TimeOutBatch
	DeleteBatch
)

// A BatchWrite is one action on one batch.
type BatchWrite struct {
	Action BatchAction
	Batch  schema.Batch
	// Outcomes, for an end, counts the members that the batch awaited.
	Outcomes schema.Outcomes
}

func (bs *batches) get(name string) *batch {
	b := bs.byName[name]
	if b == nil {
		b = &batch{Batch: schema.Batch{Name: name}}
		bs.byName[name] = b
	}
	bs.markChanged(b)
	return b
}

func (bs *batches) markChanged(b *batch) {
	if !b.changed {
		b.changed = true
		bs.changed = append(bs.changed, b)
	}
}

func (bs *batches) removeFromHeaps(b *batch) {
	bs.open.remove(b)
	bs.succeeded.remove(b)
	bs.failed.remove(b)
	bs.cancelled.remove(b)
}

// SetBatch takes in a batch. One without an incarnation is gone.
func (d *Dispatcher) SetBatch(stored schema.Batch) {
	b := d.batches.get(stored.Name)
	d.batches.removeFromHeaps(b)
	if stored.Incarnation == b.Incarnation && stored.Since == b.Since && stored.State.Ended() == b.State.Ended() {
		b.Batch = stored // it awaits the same members
		return
	}
	d.relinkMembers(b, func() { b.Batch = stored })
}

// SettleBatch ends the hold on the batch of one of [Plan.Batches].
func (d *Dispatcher) SettleBatch(w BatchWrite) {
	d.batches.writes--
	d.batches.get(w.Batch.Name).held = false
}

// relinkMembers makes a change that affects where the batch's members belong.
func (d *Dispatcher) relinkMembers(b *batch, change func()) {
	members := slices.Clone(b.members)
	for _, j := range members {
		d.unlink(j)
	}
	change()
	for _, j := range members {
		d.link(j)
	}
}

func (d *Dispatcher) addToBatch(j *job) {
	b := d.batches.get(j.Batch)
	j.Batch = b.Name // one copy is kept
	j.memberIndex = int32(len(b.members))
	b.members = append(b.members, j)
	b.count(j, +1)
}

func (d *Dispatcher) removeFromBatch(j *job) {
	b := d.batches.get(j.Batch)
	last := len(b.members) - 1
	b.members[j.memberIndex] = b.members[last]
	b.members[last].memberIndex = j.memberIndex
	b.members = slices.Delete(b.members, last, last+1)
	b.count(j, -1)
}

func (b *batch) count(j *job, delta int) {
	if j.State == schema.Failed && b.Has(&j.Job) {
		b.deadLetters += delta
	}
	switch {
	case !b.Awaits(&j.Job):
	case j.IsOver():
		b.outcomes.Add(j.State, delta)
	default:
		b.unfinished += delta
	}
}

// awaitedBy returns the batch that has yet to count a job, or nil.
func (d *Dispatcher) awaitedBy(j *job) *batch {
	if j.Batch == "" {
		return nil
	}
	if b := d.batches.byName[j.Batch]; b.Awaits(&j.Job) {
		return b
	}
	return nil
}

// mustCancel reports whether a job is to be cancelled with its batch.
func (d *Dispatcher) mustCancel(j *job) bool {
	b := d.awaitedBy(j)
	return b != nil && b.cancelling && !j.State.Final() && !j.IsEnding()
}

// reviewBatches works from state, not from the event of a last member's outcome. So a new leader ends
// what the last one left.
func (d *Dispatcher) reviewBatches(plan *Plan) {
	bs := &d.batches
	var later []*batch
	for _, b := range bs.changed {
		outcomes := b.outcomes.Plus(b.Counted)
		hasFailure := outcomes.Failed+outcomes.Expired > 0
		cancelling := !b.State.Ended() && (b.Cancelled || b.CancelOnFailure && hasFailure)
		if cancelling != b.cancelling {
			d.relinkMembers(b, func() { b.cancelling = cancelling })
		}
		bs.removeFromHeaps(b)
		switch {
		case b.held:
		case b.Incarnation == 0 && len(b.members) == 0:
			delete(bs.byName, b.Name)
		case b.Incarnation == 0:
		case b.State == schema.BatchOpen:
			bs.open.push(b)
		case b.State == schema.BatchSucceeded:
			bs.succeeded.push(b)
		case b.State.Ended() && (b.deadLetters > 0 || b.Problem != ""):
			bs.failed.push(b)
		case b.State.Ended():
			bs.cancelled.push(b)
		case b.unfinished > 0:
		case bs.writes < maxBatchWrites:
			bs.planWrite(plan, b, EndBatch)
		default:
			later = append(later, b)
			continue
		}
		b.changed = false
	}
	bs.changed = append(bs.changed[:0], later...)
}

func (bs *batches) planWrite(plan *Plan, b *batch, action BatchAction) {
	bs.removeFromHeaps(b)
	bs.writes++
	b.held = true
	plan.Batches = append(plan.Batches, BatchWrite{Action: action, Batch: b.Batch, Outcomes: b.outcomes})
}

// sweepBatches closes those that have been open for too long, and deletes those past retention.
func (s *sweep) sweepBatches() {
	bs := &s.batches
	for bs.open.len() > 0 && bs.writes < maxBatchWrites && s.reached(bs.open.top().Deadline) {
		bs.planWrite(s.plan, bs.open.top(), TimeOutBatch)
	}
	retain := func(ended *heap[*batch], keep schema.Retention) {
		for ended.len() > 0 && bs.writes < maxBatchWrites && s.isPast(keep, ended.len(), ended.top().Finished) {
			if !s.isArchived(ended.top().Revision) {
				s.plan.AwaitsArchive = true
				return
			}
			bs.planWrite(s.plan, ended.top(), DeleteBatch)
		}
	}
	retain(&bs.succeeded, s.limits.Succeeded)
	retain(&bs.failed, s.limits.Failed)
	retain(&bs.cancelled, s.limits.Cancelled)
}
