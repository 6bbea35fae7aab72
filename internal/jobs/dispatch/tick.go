package dispatch

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// maxHeldSchedules bounds the writes to schedules that are not settled.
const maxHeldSchedules = 1500

// tickBudget is how many ticks a step may make.
//
// Past a node's capacity, ticks must wait here. One that is late costs nothing, and the schedule's policy passes
// over those that it has missed. One that is stored and then waits for a worker, or is skipped behind such a job,
// costs writes that the jobs need. Workers that take jobs ahead will have room within a round trip, so ticks wait
// for that. Slow workers hold no tick back.
func (d *Dispatcher) tickBudget() int {
	places := 0
	flowing := false
	for _, w := range d.workers {
		places += w.places()
		flowing = flowing || w.Ahead > 0
	}
	budget := maxHeldSchedules - d.heldSchedules
	if flowing {
		// Jobs that are ready go first, but a backlog leaves ticks a quarter of the places.
		_, ready, _ := d.Depth()
		budget = min(budget, max(places-ready, (places+3)/4))
	}
	return budget
}

// tick returns the jobs that it has entered tentatively, for assign to take if it can.
func (d *Dispatcher) tick(now stamp.Time, plan *Plan) (tentative []*job) {
	d.requeueEdited(now)
	budget := 0
	if d.nextTicks.len() > 0 && d.nextTicks.top().wake <= now {
		budget = d.tickBudget()
	}
	heldBefore := d.heldSchedules
	for d.nextTicks.len() > 0 {
		s := d.nextTicks.top()
		if s.wake > now {
			plan.wakeAt(s.wake)
			break
		}
		if d.heldSchedules-heldBefore >= budget {
			break // a write that settles, or a worker's change, brings another step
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
			quiet.LastState = s.position.LastState
		}
		switch {
		case t.Instant != 0 && t.Cancel == nil && t.Waiting == nil && s.spec.Job != nil && !s.ticksAlone:
			d.holdSchedule(s)
			tentative = append(tentative, d.addTentativeJob(s, t, now))
		case !quiet.Equal(&s.position):
			d.holdSchedule(s)
			plan.Ticks = append(plan.Ticks, t)
		case s.wake != 0:
			if s.wake <= now {
				s.wake = now.Add(time.Second) // its jobs are refused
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
	spec.notePaused(p, spec.Since)
	p.Through = max(p.Through, spec.Since)
	p.Next = 0
	p.ZoneRules = ""
	if spec.expr.Zone() != time.UTC {
		p.ZoneRules = cron.ZoneRules
	}
	if s.latest.Created > spec.Incarnation && (s.latest.Finished >= p.OutcomeAt || p.OutcomeAt.FarAfter(now)) {
		p.Outcome = s.latest.State
		p.OutcomeAt = s.latest.Finished
	}
	live := func() bool { return !spec.Paused && (spec.MaxTicks == 0 || p.Ticks < spec.MaxTicks) }
	if live() && d.full == "" && !d.tenants.isFull(spec.Source.Tenant) && !d.deadLetters.wanted[spec.Source] {
		t.Instant = spec.passDue(p, now)
		if t.Instant != 0 {
			d.fire(s, &t)
		}
	}
	if live() {
		p.Next = spec.Next(spec.Cursor(p, now))
	}
	if t.Instant == 0 && p.Last != 0 {
		if j := d.jobs[schema.TickID(s.name, spec.Incarnation, p.Last)]; j != nil && j.State.Final() {
			p.LastState = j.State
		}
	}
	return t
}

// fire applies the policy on overlap to a tick that is due.
func (d *Dispatcher) fire(s *schedule, t *schema.Tick) {
	p := &t.Position
	instant := t.Instant
	if d.jobs[schema.TickID(s.name, s.spec.Incarnation, instant)] != nil {
		p.Last = instant
		p.LastState = ""
		t.Instant = 0 // a backfill got there first
		return
	}
	fate := schema.Repeated
	if !s.spec.isRepeat(p, instant) {
		fate = s.meetEarlierJobs(t)
	}
	if fate == schema.Fired && s.spec.movesTicks() && s.spec.nextPlain(instant-1) != instant {
		fate = schema.Moved
	}
	p.Note(schema.Stretch{Fate: fate, First: instant, Last: instant, Count: 1})
	if fate == schema.Retried {
		t.Instant = 0
		return
	}
	if fate == schema.Repeated || fate == schema.Overlapped {
		p.Skipped++
		t.Instant = 0
		return
	}
	p.Last = instant
	p.LastState = ""
	p.Ticks++
}

// meetEarlierJobs gives a tick the jobs that it replaces, or the one that it hurries or is skipped for.
func (s *schedule) meetEarlierJobs(t *schema.Tick) schema.Fate {
	overlap := s.spec.Overlap
	if overlap == schema.OverlapAllow || overlap == schema.OverlapQueue || len(s.active) == 0 {
		return schema.Fired
	}
	for _, id := range slices.Sorted(maps.Keys(s.active)) {
		j := s.active[id]
		// A run that is parked or ending is under way, though no worker has it.
		onlyWaits := j.Worker == "" && (j.Run == nil || j.Started == 0)
		switch {
		case overlap == schema.OverlapReplace:
			if !j.State.Final() {
				t.Cancel = append(t.Cancel, id)
			}
		case j.Enqueued >= t.Instant: // missed ticks that are being made up do not skip each other
		case overlap == schema.OverlapReplaceIdle && onlyWaits:
			t.Waiting = append(t.Waiting, j.Job)
		case j.BackingOff && j.State == schema.Pending && j.stored == nil && !j.isDue:
			t.Waiting = nil
			t.Hurried = new(j.Job)
			return schema.Retried
		default:
			t.Waiting = nil
			t.Blocker = new(j.Job)
			return schema.Overlapped
		}
	}
	if t.Cancel != nil || t.Waiting != nil {
		return schema.Replaced
	}
	return schema.Fired
}
