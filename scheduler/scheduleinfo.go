package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// ScheduleInfo is a stored schedule and its status.
type ScheduleInfo struct {
	Schedule
	// Owner is who declared it, or empty.
	Owner  string
	Paused bool
	// Incarnation tells it from an earlier schedule of the same name. Generation grows with each
	// edit, pause and resumption.
	Incarnation, Generation int64
	Status                  ScheduleStatus
	// Upcoming is its next three ticks, with its calendar applied. It is empty while the status is stale.
	Upcoming []time.Time
	// Recent is what became of its latest ticks, oldest first: at most ten stretches.
	Recent []TickStretch
	// CalendarLastDate is its calendar's [CalendarInfo.LastDate].
	CalendarLastDate time.Time
	// ZoneProblem says why nodes may disagree about its times, or is empty.
	ZoneProblem string
	// Omitted is [JobInfo.Omitted] for its job.
	Omitted error
}

// A TickStretch is ticks in a row that had one fate.
type TickStretch struct {
	Fate        TickFate
	First, Last time.Time
	Count       int64
}

// A TickFate is what became of a tick.
type TickFate string

// The fates.
const (
	// TickFired made a job.
	TickFired TickFate = "fired"
	// TickReplaced made a job, and cancelled an earlier one.
	TickReplaced TickFate = "replaced"
	// TickMoved made a job on another day, since the calendar blocked its own.
	TickMoved TickFate = "moved"
	// TickRetried made no job, and instead brought forward the retry of an earlier one.
	TickRetried TickFate = "retried"
	// TickMissed was passed over by the [MissedPolicy].
	TickMissed TickFate = "missed"
	// TickOverlapped was skipped, since an earlier job had not finished.
	TickOverlapped TickFate = "overlapped"
	// TickBlocked fell on the calendar.
	TickBlocked TickFate = "blocked"
	// TickRepeated was skipped, since it had fired on another day before the calendar was edited.
	TickRepeated TickFate = "repeated"
	// TickPaused fell in a pause.
	TickPaused TickFate = "paused"
)

// ScheduleStatus is what the queue's leader has done about a schedule. Times are
// in UTC, without jitter, and zero if there is none.
type ScheduleStatus struct {
	// Fresh says that the status describes the schedule as it is now. Otherwise it
	// is stale, and describes the one of Generation, or none.
	Fresh      bool
	Generation int64
	// Next is the next tick, and Last the latest that made a job.
	Next, Last time.Time
	// LastJob is the id of that job.
	LastJob string
	// LastJobOutcome is that job's, or empty until it has one. It may lag by two seconds.
	LastJobOutcome State
	// LastOutcome is that of the schedule's job that finished last, be it a tick's or a trigger's, or empty. It may lag likewise.
	LastOutcome State
	// Ticks counts the ticks that made a job, and Skipped those that did not,
	// because they were missed or overlapped.
	Ticks, Skipped int64
	// SkippedInARow is how many of those have come since the last that made a job.
	SkippedInARow int64
	// Overdue is the first instant that has come, by the reader's clock, and has neither fired
	// nor been skipped. It is set even if the status is stale.
	Overdue time.Time
	// Ahead is the future time to which a process with a fast clock has moved the schedule, by a tick
	// or an edit, or zero. Earlier ticks still fire if that process passed them over as missed.
	Ahead time.Time
}

// Get reads the schedule and its status.
func (r ScheduleRef) Get(ctx context.Context) (ScheduleInfo, error) {
	s, err := r.read(ctx)
	info, unusable := r.queue.newScheduleInfo(ctx, &s)
	return info, r.wrap("get", cmp.Or(err, unusable))
}

// Schedules yields the queue's schedules in the order of their names. A corrupt
// one has its name, and an error that matches [store.ErrCorrupt]. Any other error
// ends the listing.
func (q QueueRef) Schedules(ctx context.Context) iter.Seq2[ScheduleInfo, error] {
	return func(yield func(ScheduleInfo, error) bool) {
		if err := q.check(); err != nil {
			yield(ScheduleInfo{}, err)
			return
		}
		reader := q.s.db.Reader()
		for names, err := range seq.Chunks(q.stored.ScanScheduleNames(ctx, reader), 64) {
			var states []schema.ScheduleState
			if err == nil {
				states, err = q.stored.ReadSchedules(ctx, reader, names...)
			}
			if err != nil {
				yield(ScheduleInfo{}, q.wrap("list the schedules of", err))
				return
			}
			for _, s := range states {
				if errors.Is(s.Err, kv.ErrNotFound) {
					continue // it has just been deleted
				}
				info, unusable := q.newScheduleInfo(ctx, &s)
				if !yield(info, cmp.Or(s.Err, unusable)) {
					return
				}
			}
		}
	}
}

// newScheduleInfo also fails if the schedule is one that its leader cannot read.
func (q QueueRef) newScheduleInfo(ctx context.Context, s *schema.ScheduleState) (ScheduleInfo, error) {
	now := q.s.now()
	o := q.s.payloads().Opener(ctx, s.Job.Tenant)
	info := ScheduleInfo{Owner: s.Owner, Paused: s.Paused, Incarnation: s.Incarnation, Generation: s.Generation}
	info.Schedule = Schedule{
		Name:      s.Name,
		Cron:      s.Cron,
		Dialect:   Dialect(s.Dialect),
		Calendar:  s.Timetable.Calendar,
		Blocked:   BlockedPolicy(s.Blocked),
		Zone:      s.Zone,
		Job:       jobOf(s.Job.Opened(o)),
		Start:     s.Start.Time(),
		End:       s.End.Time(),
		MaxTicks:  int(s.MaxTicks),
		Jitter:    s.Jitter,
		Missed:    MissedPolicy(s.Missed),
		MaxMissed: int(s.MaxMissed),
		Overlap:   OverlapPolicy(s.Overlap),
	}
	info.Omitted = o.Err
	info.Job.err = o.Err
	instants, err := dispatch.NewSchedule(&s.Schedule, s.Calendar)
	if err != nil {
		return info, err
	}
	p := &s.Position
	info.Status = ScheduleStatus{
		Fresh:          p.Incarnation != 0 && p.Generation == s.Generation,
		Generation:     p.Generation,
		Next:           p.Next.Time(),
		Last:           p.Last.Time(),
		LastOutcome:    State(p.Outcome),
		LastJobOutcome: State(p.LastState),
		Ticks:          p.Ticks,
		Skipped:        p.Skipped,
	}
	cursor := max(instants.Cursor(p, now), instants.Since)
	if next := instants.Next(cursor); next <= now && !s.Paused && !s.IsSpent() {
		info.Status.Overdue = next.Time()
	}
	if p.Last != 0 {
		info.Status.LastJob = schema.TickID(s.Name, s.Incarnation, p.Last)
	}
	if p.Skipped > 0 {
		info.Status.SkippedInARow, _ = instants.Walk(max(p.Last, instants.Since), cursor, p.Skipped)
	}
	if p.Through.FarAfter(now) {
		info.Status.Ahead = p.Through.Time()
	}
	info.addTicks(s, instants, cursor, now)
	return info, nil
}

func (info *ScheduleInfo) addTicks(s *schema.ScheduleState, instants *dispatch.Schedule, cursor, now stamp.Time) {
	p := &s.Position
	left := int64(3)
	if s.MaxTicks > 0 {
		left = min(left, s.MaxTicks-p.Ticks)
	}
	if info.Status.Fresh && !s.Paused {
		for at := instants.Next(cursor); at != 0 && int64(len(info.Upcoming)) < left; at = instants.Next(at) {
			info.Upcoming = append(info.Upcoming, at.Time())
		}
	}
	for _, r := range instants.Recent(*p, now) {
		info.Recent = append(info.Recent, TickStretch{Fate: TickFate(r.Fate), First: r.First.Time(), Last: r.Last.Time(), Count: r.Count})
	}
	if s.Calendar != nil {
		info.CalendarLastDate = lastDate(s.Calendar)
	}
	if err := instants.Expr().ZoneErr; err != nil {
		info.ZoneProblem = err.Error()
	} else if p.ZoneRules != "" && p.ZoneRules != cron.ZoneRules {
		info.ZoneProblem = fmt.Sprintf("its leader has release %.20s of the zones' rules, and this program has %s", p.ZoneRules, cron.ZoneRules)
	}
}
