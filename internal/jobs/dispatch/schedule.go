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
	Tenant      string // of its jobs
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
		Tenant:      stored.Job.Tenant,
		Paused:      stored.Paused,
		Since:       stored.Since,
		Incarnation: stored.Incarnation,
		Generation:  stored.Generation,
	}, nil
}

// A schedule has an entry while it exists, or a job names it.
type schedule struct {
	name          string
	spec          *Schedule // nil if it does not exist
	position      schema.Position
	jobs          int
	active        map[string]*job // those without an outcome, or still on a worker
	latest        schema.Job      // the last to finish
	tentativeTick *schema.Tick    // during a step
	ticksAlone    bool            // its tick may be why an assignment was refused, and goes by itself
	held          bool
	edited        bool
	wake          stamp.Time
	index         int32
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
	change(s)
	if !s.edited {
		s.edited = true
		d.edited = append(d.edited, s)
	}
}

// requeueEdited puts the schedules that were edited first in nextTicks.
func (d *Dispatcher) requeueEdited() {
	for _, s := range d.edited {
		d.nextTicks.remove(s)
		s.edited = false
		switch {
		case s.held:
		case s.spec != nil:
			s.wake = 0
			d.nextTicks.push(s)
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
	d.edit(name, func(s *schedule) {
		s.position = p
		s.ticksAlone = false
	})
}

// SettleTick ends the hold on a schedule.
func (d *Dispatcher) SettleTick(t schema.Tick) {
	d.edit(t.Schedule, func(s *schedule) { s.held = false })
}

func (d *Dispatcher) trackScheduleJob(j *job, linked bool) {
	s := d.schedule(j.Schedule)
	if !linked {
		delete(s.active, j.ID)
		s.jobs--
		if s.spec == nil {
			d.edit(s.name, func(*schedule) {})
		}
		return
	}
	s.jobs++
	if !j.State.Final() || j.Worker != "" {
		s.active[j.ID] = j
	}
	if j.State.Final() && j.Revision >= s.latest.Revision {
		d.edit(s.name, func(s *schedule) { s.latest = j.Job })
	}
}

// tick returns the jobs that it has entered tentatively, for assign to take if it can.
func (d *Dispatcher) tick(now stamp.Time, plan *Plan) (tentative []*job) {
	d.requeueEdited()
	for d.nextTicks.len() > 0 {
		s := d.nextTicks.top()
		if s.wake > now {
			plan.wakeAt(s.wake)
			break
		}
		d.nextTicks.remove(s)
		t := d.advance(s, now)
		s.wake = s.spec.fireTime(t.Position.Next)
		if t.Position.Through.FarAfter(now) {
			plan.Ahead = max(plan.Ahead, t.Position.Through)
		}

		// An outcome alone can wait to be stored with a tick that is close.
		quiet := t.Position
		if s.wake != 0 && s.wake.Sub(now) <= 2*time.Second {
			quiet.Outcome = s.position.Outcome
			quiet.OutcomeAt = s.position.OutcomeAt
		}
		switch {
		case t.Instant != 0 && t.Cancel == nil && s.spec.Job != nil && !s.ticksAlone:
			s.held = true
			tentative = append(tentative, d.addTentativeJob(s, t, now))
		case !quiet.Equal(&s.position):
			s.held = true
			plan.Ticks = append(plan.Ticks, t)
		case s.wake != 0:
			if s.wake <= now {
				s.wake = now.Add(time.Second) // the queue or the tenant is full
			}
			d.nextTicks.push(s)
		}
	}
	return tentative
}

// addTentativeJob enters the job of a tick as if it were stored, behind all that are.
func (d *Dispatcher) addTentativeJob(s *schedule, t schema.Tick, now stamp.Time) *job {
	j := &job{Job: schema.Job{
		Record:  *s.spec.Job,
		ID:      schema.TickID(s.name, s.spec.Incarnation, t.Instant),
		Created: math.MaxInt64,
	}, isDue: true}
	j.Enqueued = now
	j.At = t.Instant
	if j.Expires != 0 {
		j.Expires += now
	}
	d.jobs[j.ID] = j
	s.tentativeTick = &t
	d.link(j)
	return j
}

// dropTentativeJobs leaves the jobs that were not assigned to be created waiting.
func (d *Dispatcher) dropTentativeJobs(tentative []*job, plan *Plan) {
	for _, j := range tentative {
		s := d.schedules[j.Schedule]
		if j.stored == nil {
			d.DropJob(j.ID)
			plan.Ticks = append(plan.Ticks, *s.tentativeTick)
		}
		s.tentativeTick = nil
	}
}

// advance works out a schedule's position at the given time.
func (d *Dispatcher) advance(s *schedule, now stamp.Time) schema.Tick {
	spec := s.spec
	t := schema.Tick{Schedule: s.name, Position: s.position}
	p := &t.Position
	if p.Incarnation != spec.Incarnation {
		*p = schema.Position{Incarnation: spec.Incarnation}
	}
	p.Generation = spec.Generation
	p.Through = max(p.Through, spec.Since)
	p.Next = 0
	if s.latest.Created > spec.Incarnation && (s.latest.Finished >= p.OutcomeAt || p.OutcomeAt.FarAfter(now)) {
		p.Outcome = s.latest.State
		p.OutcomeAt = s.latest.Finished
	}
	live := func() bool { return !spec.Paused && (spec.MaxTicks == 0 || p.Ticks < spec.MaxTicks) }
	if live() && !d.full && !d.tenants.isFull(spec.Tenant) {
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
	p := &t.Position
	instant := t.Instant
	if d.jobs[schema.TickID(s.name, s.spec.Incarnation, instant)] != nil {
		p.Last = instant
		t.Instant = 0 // a backfill got there first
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
			p.Skipped++
			t.Instant = 0
			return
		}
	}
	p.Last = instant
	p.Ticks++
}
