package dispatch

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// Reserved starts the job ids and concurrency keys that the library makes.
const Reserved = "tenure:"

// TickID is the id of the job for one instant of one incarnation of a schedule.
func TickID(schedule string, incarnation int64, instant stamp.Time) string {
	return Reserved + schedule + ":" + strconv.FormatInt(incarnation, 10) + ":" + instant.Time().Format(time.RFC3339Nano)
}

// A Schedule is what the dispatcher needs of one.
type Schedule struct {
	Calendar
	Overlap     string
	Paused      bool
	Since       stamp.Time // no instant up to here fires
	Incarnation int64
	Generation  int64
	// Job is the record of its jobs, but for their times, if that is all there is to
	// them. One that can start at once is then created assigned.
	Job *Record
}

// A Position is how far a schedule has got. It is also its status.
type Position struct {
	Incarnation int64      `json:"incarnation"`
	Generation  int64      `json:"generation"`
	Through     stamp.Time `json:"through,omitempty"` // each instant up to here has fired or was skipped
	Last        stamp.Time `json:"last,omitempty"`
	Next        stamp.Time `json:"next,omitempty"`
	Ticks       int64      `json:"ticks,omitempty"`
	Skipped     int64      `json:"skipped,omitempty"`
	Outcome     State      `json:"outcome,omitempty"`
	OutcomeAt   stamp.Time `json:"outcome_at,omitempty"`
	Gaps        []Gap      `json:"gaps,omitempty"`
}

func (p *Position) equal(q *Position) bool {
	return p.Incarnation == q.Incarnation && p.Generation == q.Generation &&
		p.Through == q.Through && p.Last == q.Last && p.Next == q.Next &&
		p.Ticks == q.Ticks && p.Skipped == q.Skipped &&
		p.Outcome == q.Outcome && p.OutcomeAt == q.OutcomeAt &&
		slices.Equal(p.Gaps, q.Gaps)
}

// A Tick moves a schedule on, and may create a job.
type Tick struct {
	Schedule string
	Position Position
	Instant  stamp.Time // of the job to create, or none
	Cancel   []string   // the jobs that it replaces
	Blocker  *Job       // the unfinished job for which it is skipped, as it was seen
}

// A schedule has an entry while it exists, or a job names it.
type schedule struct {
	name     string
	spec     *Schedule // nil if it does not exist
	position Position
	jobs     int
	active   map[string]*job // those without an outcome, or still on a worker
	latest   Job             // the last to finish
	trial    *Tick           // during a step
	apart    bool            // its tick may be why an assignment was refused, and goes by itself
	held     bool
	edited   bool
	wake     stamp.Time
	index    int32
}

func (d *Dispatcher) schedule(name string) *schedule {
	s := d.schedules[name]
	if s == nil {
		s = &schedule{name: name, active: map[string]*job{}}
		d.schedules[name] = s
	}
	return s
}

// edit changes a schedule's entry, and has the next step look at it.
func (d *Dispatcher) edit(name string, change func(*schedule)) {
	s := d.schedule(name)
	if change(s); !s.edited {
		s.edited, d.edited = true, append(d.edited, s)
	}
}

// review puts the schedules that were edited first on the agenda.
func (d *Dispatcher) review() {
	for _, s := range d.edited {
		d.agenda.remove(s)
		switch s.edited = false; {
		case s.held:
		case s.spec != nil:
			s.wake = 0
			d.agenda.push(s)
		case s.jobs == 0 && s.position.equal(&Position{}):
			delete(d.schedules, s.name)
		}
	}
	d.edited = nil
}

// SetSchedule takes in a schedule, or nil if it is gone.
func (d *Dispatcher) SetSchedule(name string, spec *Schedule) {
	d.edit(name, func(s *schedule) { s.spec = spec })
}

// SetPosition takes in a schedule's position, or zero if it is gone.
func (d *Dispatcher) SetPosition(name string, p Position) {
	d.edit(name, func(s *schedule) { s.position, s.apart = p, false })
}

// SettleTick ends the hold on a schedule.
func (d *Dispatcher) SettleTick(t Tick) { d.edit(t.Schedule, func(s *schedule) { s.held = false }) }

func (d *Dispatcher) track(j *job, linked bool) {
	s := d.schedule(j.Schedule)
	if !linked {
		delete(s.active, j.ID)
		if s.jobs--; s.spec == nil {
			d.edit(s.name, func(*schedule) {})
		}
		return
	}
	if s.jobs++; !j.State.Final() || j.Worker != "" {
		s.active[j.ID] = j
	}
	if j.State.Final() && j.Revision >= s.latest.Revision {
		d.edit(s.name, func(s *schedule) { s.latest = j.Job })
	}
}

// tick returns the jobs that it has entered on trial, for assign to take if it can.
func (d *Dispatcher) tick(now stamp.Time, plan *Plan) (trials []*job) {
	for d.review(); d.agenda.len() > 0; {
		s := d.agenda.top()
		if s.wake > now {
			plan.wakeAt(s.wake)
			break
		}
		d.agenda.remove(s)
		t := d.advance(s, now)
		s.wake = s.spec.fireTime(t.Position.Next)
		if t.Position.Through.FarAfter(now) {
			plan.Ahead = max(plan.Ahead, t.Position.Through)
		}

		// An outcome alone can wait to be stored with a tick that is close.
		quiet := t.Position
		if s.wake != 0 && s.wake.Sub(now) <= 2*time.Second {
			quiet.Outcome, quiet.OutcomeAt = s.position.Outcome, s.position.OutcomeAt
		}
		switch {
		case t.Instant != 0 && t.Cancel == nil && s.spec.Job != nil && !s.apart:
			s.held, trials = true, append(trials, d.try(s, t, now))
		case !quiet.equal(&s.position):
			s.held, plan.Ticks = true, append(plan.Ticks, t)
		case s.wake != 0:
			if s.wake <= now {
				s.wake = now.Add(time.Second) // the queue is full
			}
			d.agenda.push(s)
		}
	}
	return trials
}

// try enters the job of a tick as if it were stored, behind all that are.
func (d *Dispatcher) try(s *schedule, t Tick, now stamp.Time) *job {
	j := &job{Job: Job{Record: *s.spec.Job, ID: TickID(s.name, s.spec.Incarnation, t.Instant), Created: math.MaxInt64}, ripe: true}
	j.Enqueued, j.At = now, t.Instant
	d.jobs[j.ID], s.trial = j, &t
	d.link(j)
	return j
}

// endTrials leaves the jobs that were not assigned to be created waiting.
func (d *Dispatcher) endTrials(trials []*job, plan *Plan) {
	for _, j := range trials {
		s := d.schedules[j.Schedule]
		if j.before == nil {
			d.DropJob(j.ID)
			plan.Ticks = append(plan.Ticks, *s.trial)
		}
		s.trial = nil
	}
}

// advance works out a schedule's position at the given time.
func (d *Dispatcher) advance(s *schedule, now stamp.Time) Tick {
	spec, t := s.spec, Tick{Schedule: s.name, Position: s.position}
	p := &t.Position
	if p.Incarnation != spec.Incarnation {
		*p = Position{Incarnation: spec.Incarnation}
	}
	p.Generation, p.Through, p.Next = spec.Generation, max(p.Through, spec.Since), 0
	if s.latest.Created > spec.Incarnation && (s.latest.Finished >= p.OutcomeAt || p.OutcomeAt.FarAfter(now)) {
		p.Outcome, p.OutcomeAt = s.latest.State, s.latest.Finished
	}
	live := func() bool { return !spec.Paused && (spec.MaxTicks == 0 || p.Ticks < spec.MaxTicks) }
	if live() && !d.full {
		t.Instant = p.passDue(spec, now)
		if t.Instant != 0 {
			d.fire(s, &t)
		}
	}
	if live() {
		p.Next = spec.Next(p.Cursor(spec, now))
	}
	return t
}

// fire applies the policy on overlap to a tick that is due.
func (d *Dispatcher) fire(s *schedule, t *Tick) {
	p, instant := &t.Position, t.Instant
	if d.jobs[TickID(s.name, s.spec.Incarnation, instant)] != nil {
		p.Last, t.Instant = instant, 0 // a backfill got there first
		return
	}
	switch s.spec.Overlap {
	case OverlapAllow, OverlapQueue:
	case OverlapReplace:
		for id, j := range s.active {
			if !j.State.Final() {
				t.Cancel = append(t.Cancel, id)
			}
		}
		slices.Sort(t.Cancel)
	default:
		for _, j := range s.active {
			// Missed ticks that are being made up do not skip each other.
			if j.Enqueued < instant && (t.Blocker == nil || j.ID < t.Blocker.ID) {
				t.Blocker = new(j.Job)
			}
		}
		if t.Blocker != nil {
			p.Skipped, t.Instant = p.Skipped+1, 0
			return
		}
	}
	p.Last, p.Ticks = instant, p.Ticks+1
}
