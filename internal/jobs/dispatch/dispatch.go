// Package dispatch makes a queue leader's decisions.
//
// A [Dispatcher] is a pure state machine. What the mirror shows goes in through
// its Set and Drop methods, the time goes in through [Dispatcher.Step], and the
// writes to make come out as a [Plan]. It does no I/O, starts no goroutine and
// reads no clock, and is not safe for concurrent use.
//
// Whatever a plan touches is held, as if the write had applied, until its record
// changes or the caller settles it. The caller settles only once the write has a
// verdict and the mirror has passed that, so no limit is exceeded by a write that
// is still in flight.
//
// assign.go gives jobs to workers, ending.go expires them, and retention.go removes finished ones, once archive.go lets it.
// tick.go fires schedules, at the times of instants.go, but for those that calendar.go blocks.
package dispatch

import (
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
)

// A Dispatcher decides for one queue.
type Dispatcher struct {
	// Ahead is how long before its time a job may be assigned. Its worker then waits.
	Ahead time.Duration
	// Lookahead is the same for a job that waits for a rate limit. It is at most [MaxLookahead].
	Lookahead time.Duration

	limits   schema.Limits
	lastStep stamp.Time
	rate     rateLimit

	jobs      map[string]*job
	timers    heap[*job]    // pending, and not yet due
	unchecked map[*job]bool // timers that another clock set, since the last step
	ready     readyIndex
	tenants   *tenants
	classes   classes
	workers   map[string]*worker
	orphans   map[string]*job // their worker is gone
	freed     []*worker       // have given back a slot since the last step
	running   int
	backlog   int
	last      struct {
		kind  string
		state schema.State
	} // see intern
	backlogFull bool
	full        schema.Fullness

	updatingTenants int // commits that are not settled

	expiring heap[*job] // pending, with an expiry that has not come
	expired  heap[*job] // pending, and waiting for their outcome to be planned
	toCancel heap[*job] // unfinished, in a batch that is being cancelled
	endings  int        // commits that are not settled

	batches     batches
	wakes       wakes
	restarts    restarts
	blocked     blockedRuns
	intactSince int64

	succeeded       finished
	failed          finished
	cancelled       finished // and expired
	deadLetters     deadLetters
	archive         history.Standing
	unarchived      heap[*job] // past retention, and waiting for the archive
	recalled        heap[*job]
	firstSweep      stamp.Time
	retentionEdited bool       // since then; whoever does that expects it to apply at once
	keptForID       heap[*job] // past retention, but their ids still deduplicate
	sweeping        int        // sweeps not settled
	rounds          int        // steps with an assignment that is not settled

	schedules     map[string]*schedule
	edited        []*schedule // since the last step
	nextTicks     heap[*schedule]
	heldSchedules int
}

// New returns a dispatcher that knows nothing, with room for about so many jobs.
func New(size int) *Dispatcher {
	byTime := func(at func(*job) stamp.Time) heap[*job] {
		return heap[*job]{
			less:  func(a, b *job) bool { return at(a) < at(b) || at(a) == at(b) && a.precedes(b) },
			index: func(j *job) *int32 { return &j.timeIndex },
		}
	}
	newFinished := func() finished {
		byEnd := byTime(func(j *job) stamp.Time { return j.Finished })
		untrimmed := byEnd
		untrimmed.index = func(j *job) *int32 { return &j.untrimmedIndex }
		return finished{jobs: byEnd, untrimmed: untrimmed}
	}
	byExpiry := byTime(func(j *job) stamp.Time { return j.Expires })
	byExpiry.index = func(j *job) *int32 { return &j.expiryIndex }
	workers := map[string]*worker{}
	d := &Dispatcher{
		limits:      schema.Limits{}.WithDefaults(),
		jobs:        make(map[string]*job, size),
		workers:     workers,
		orphans:     map[string]*job{},
		classes:     classes{byID: map[classID]*class{}, needs: []payload.Needs{0}, workers: workers},
		expiring:    byExpiry,
		expired:     byExpiry,
		toCancel:    byExpiry,
		batches:     newBatches(),
		restarts:    newRestarts(),
		wakes:       wakes{revisions: map[string]int64{}, unneeded: map[string]bool{}},
		blocked:     blockedRuns{jobs: map[*job]bool{}},
		timers:      byTime(func(j *job) stamp.Time { return j.due() }),
		unchecked:   map[*job]bool{},
		succeeded:   newFinished(),
		failed:      newFinished(),
		cancelled:   newFinished(),
		deadLetters: deadLetters{stored: map[schema.Source]bool{}},
		unarchived:  byTime(func(j *job) stamp.Time { return stamp.Time(j.Revision) }),
		recalled:    byTime(func(j *job) stamp.Time { return j.Recalled }),
		keptForID:   byTime(func(j *job) stamp.Time { return j.Enqueued }),
		schedules:   map[string]*schedule{},
		nextTicks: heap[*schedule]{
			less:  func(a, b *schedule) bool { return a.wake < b.wake || a.wake == b.wake && a.name < b.name },
			index: func(s *schedule) *int32 { return &s.index },
		},
	}
	d.tenants = newTenants(&d.classes)
	d.ready = readyIndex{keys: map[string]*key{}, tenants: d.tenants}
	return d
}

// A Plan is the writes to make now. Each must be settled.
type Plan struct {
	Assignments []Assignment
	Recoveries  []Recovery
	Sweeps      [][]schema.Job // jobs to delete, a commit's worth at a time
	Trims       [][]schema.Job // likewise, jobs of which to keep only the record, as it should now be
	Ticks       []schema.Tick
	Endings     []Ending
	Batches     []BatchWrite
	Wakes       []schema.Wake // to delete
	Restarts    []string      // the ids of the start keys to see to
	Tenants     [][]schema.TenantUpdate
	Refusals    []schema.Refusal
	// Unarchived counts those of the sweeps' and trims' jobs that the archive does not have. Record that first.
	Unarchived history.Gap
	// AwaitsArchive asks for a step when the archive's position moves.
	AwaitsArchive bool

	// Full says why the queue should be refusing all new jobs, if it should.
	Full schema.Fullness
	// Ahead is a time that some clock has stored as its present, if that is far ahead of now.
	Ahead stamp.Time
	// Wake is when to step again if nothing happens before, or zero.
	Wake stamp.Time
}

// Step decides what is to be done at the given time. It costs O(log n) in the
// number of jobs for each that it touches.
func (d *Dispatcher) Step(now stamp.Time) Plan {
	var plan Plan
	d.reviewDeadLetters(&plan)
	d.reviewFullness(&plan)
	if d.lastStep.FarAfter(now) {
		d.clockWentBack(now)
	}
	d.lastStep = now
	d.tenants.chargeEnded(now)
	d.raiseFreedWorkers()
	d.reviewBatches(&plan)
	d.recover(&plan)
	d.endJobs(now, &plan)
	d.restart(&plan)
	d.deleteWakes(&plan)
	d.checkTimers(now, &plan)
	d.releaseDueJobs(now, &plan)
	if d.rounds < maxInflightRounds {
		tentative := d.tick(now, &plan)
		d.assign(now, &plan)
		d.dropTentativeJobs(tentative, &plan)
	}
	d.updateTenants(now, &plan)
	d.sweep(now, &plan)
	return plan
}

func (d *Dispatcher) reviewFullness(plan *Plan) {
	d.backlogFull = isFull(d.backlogFull, d.backlog, d.limits.MaxBacklog)
	switch {
	case d.deadLetters.refuseAll:
		d.full = schema.FullOfDeadLetters
	case d.backlogFull:
		d.full = schema.FullOfBacklog
	default:
		d.full = ""
	}
	plan.Full = d.full
}

// clockWentBack looks again at all that is waiting for a time, as a new leader would. This
// one's clock may have been far ahead, and have been set right.
func (d *Dispatcher) clockWentBack(now stamp.Time) {
	d.firstSweep = min(d.firstSweep, now)
	for name := range d.schedules {
		d.edit(name, func(*schedule) {})
	}
	for _, t := range d.tenants.byName {
		d.tenants.unthrottle(t)
	}
	for _, j := range d.timers.items {
		d.unchecked[j] = true
	}
}

// Depth counts the jobs without an outcome, as of the last step. One that was
// cancelled counts as running until its handler returns.
func (d *Dispatcher) Depth() (scheduled, ready, running int) {
	return d.timers.len(), max(d.backlog-d.timers.len()-d.running, 0), d.running
}

func (p *Plan) wakeAt(t stamp.Time) { p.Wake = stamp.Earliest(p.Wake, t) }
