package dispatch

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/stamp"
)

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
	Job *schema.Record
}

// NewSchedule prepares a stored schedule. It fails if the timetable does not parse.
func NewSchedule(stored *schema.Schedule) (*Schedule, error) {
	calendar, err := NewCalendar(stored.Name, stored.Timetable, stored.Anchor)
	if err != nil {
		return nil, fmt.Errorf("schedule %.300q is %w: %w", stored.Name, schema.ErrCorrupt, err)
	}
	return &Schedule{
		Calendar:    calendar,
		Overlap:     stored.Overlap,
		Paused:      stored.Paused,
		Since:       stored.Since,
		Incarnation: stored.Incarnation,
		Generation:  stored.Generation,
	}, nil
}

// A schedule has an entry while it exists, or a job names it.
type schedule struct {
	name     string
	spec     *Schedule // nil if it does not exist
	position schema.Position
	jobs     int
	active   map[string]*job // those without an outcome, or still on a worker
	latest   schema.Job      // the last to finish
	trial    *schema.Tick    // during a step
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
		case s.jobs == 0 && s.position.Equal(&schema.Position{}):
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
func (d *Dispatcher) SetPosition(name string, p schema.Position) {
	d.edit(name, func(s *schedule) { s.position, s.apart = p, false })
}

// SettleTick ends the hold on a schedule.
func (d *Dispatcher) SettleTick(t schema.Tick) {
	d.edit(t.Schedule, func(s *schedule) { s.held = false })
}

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
		case !quiet.Equal(&s.position):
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
func (d *Dispatcher) try(s *schedule, t schema.Tick, now stamp.Time) *job {
	j := &job{Job: schema.Job{Record: *s.spec.Job, ID: schema.TickID(s.name, s.spec.Incarnation, t.Instant), Created: math.MaxInt64}, ripe: true}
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
func (d *Dispatcher) advance(s *schedule, now stamp.Time) schema.Tick {
	spec, t := s.spec, schema.Tick{Schedule: s.name, Position: s.position}
	p := &t.Position
	if p.Incarnation != spec.Incarnation {
		*p = schema.Position{Incarnation: spec.Incarnation}
	}
	p.Generation, p.Through, p.Next = spec.Generation, max(p.Through, spec.Since), 0
	if s.latest.Created > spec.Incarnation && (s.latest.Finished >= p.OutcomeAt || p.OutcomeAt.FarAfter(now)) {
		p.Outcome, p.OutcomeAt = s.latest.State, s.latest.Finished
	}
	live := func() bool { return !spec.Paused && (spec.MaxTicks == 0 || p.Ticks < spec.MaxTicks) }
	if live() && !d.full {
		t.Instant = spec.passDue(p, now)
		if t.Instant != 0 {
			d.fire(s, &t)
		}
	}
	if live() {
		p.Next = spec.Next(spec.Cursor(p, now))
	}
	return t
}

// fire applies the policy on overlap to a tick that is due.
func (d *Dispatcher) fire(s *schedule, t *schema.Tick) {
	p, instant := &t.Position, t.Instant
	if d.jobs[schema.TickID(s.name, s.spec.Incarnation, instant)] != nil {
		p.Last, t.Instant = instant, 0 // a backfill got there first
		return
	}
	switch s.spec.Overlap {
	case schema.OverlapAllow, schema.OverlapQueue:
	case schema.OverlapReplace:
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
