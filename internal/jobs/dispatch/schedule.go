package dispatch

import (
	"fmt"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Schedule is what the dispatcher needs of one.
type Schedule struct {
	Instants
	Overlap     string
	Source      schema.Source // of its jobs
	Paused      bool
	Since       stamp.Time // no instant up to here fires
	Incarnation int64
	Generation  int64
	// Job is the record of its jobs, but for their times, if that is all there is to
	// them. One that can start at once is then created assigned.
	Job *schema.Record

	calendarEdited stamp.Time
	pause          schema.TimeRange
}

// NewSchedule prepares a stored schedule, with the calendar that it names, if any. It fails if the timetable does not parse, or the
// calendar is missing: it is better not to fire than to fire on a holiday.
func NewSchedule(stored *schema.Schedule, calendar *schema.Calendar) (*Schedule, error) {
	instants, err := NewInstants(stored.Name, stored.Timetable, stored.Anchor)
	var edited stamp.Time
	switch {
	case err != nil || stored.Calendar == "":
	case calendar == nil || calendar.Err != nil:
		err = fmt.Errorf("its calendar %q is missing or corrupt: put that again", stored.Calendar)
	default:
		instants = instants.WithCalendar(&calendar.CalendarSpec)
		edited = calendar.Since
	}
	if err != nil {
		return nil, fmt.Errorf("schedule %.300q is %w: %w", stored.Name, schema.ErrCorrupt, err)
	}
	return &Schedule{
		Instants:       instants,
		Overlap:        stored.Overlap,
		Source:         schema.Source{Kind: stored.Job.Kind, Tenant: stored.Job.Tenant},
		Paused:         stored.Paused,
		Since:          max(stored.Since, edited),
		calendarEdited: edited,
		pause:          stored.Pause,
		Incarnation:    stored.Incarnation,
		Generation:     stored.Generation,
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

// requeueEdited makes the schedules that were edited due for a look. They go behind those that are due already,
// so that all take turns when ticks have to wait.
func (d *Dispatcher) requeueEdited(now stamp.Time) {
	for _, s := range d.edited {
		wake := now
		if d.nextTicks.has(s) {
			wake = min(s.wake, now)
		}
		d.nextTicks.remove(s)
		s.edited = false
		switch {
		case s.held:
		case s.spec != nil:
			s.wake = wake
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

func (d *Dispatcher) holdSchedule(s *schedule) {
	s.held = true
	d.heldSchedules++
}

// SettleTick ends the hold on a schedule.
func (d *Dispatcher) SettleTick(t schema.Tick) {
	d.heldSchedules--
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
