package wire

import (
	"cmp"
	"time"

	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/scheduler"
)

// ScheduleSpec is a schedule to put.
type ScheduleSpec struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	TZ       string `json:"tz,omitempty"`
	Dialect  string `json:"dialect,omitempty"`
	Calendar string `json:"calendar,omitempty"`
	Blocked  string `json:"blocked,omitempty"`
	Work
	Start       time.Time `json:"start,omitzero"`
	End         time.Time `json:"end,omitzero"`
	MaxTicks    int       `json:"max_ticks,omitempty"`
	Jitter      Duration  `json:"jitter,omitempty"`
	Missed      string    `json:"missed"`
	MaxMissed   int       `json:"max_missed,omitempty"`
	Overlap     string    `json:"overlap"`
	StartPaused bool      `json:"start_paused,omitempty"`
}

// Schedule converts it.
func (s ScheduleSpec) Schedule() scheduler.Schedule {
	return scheduler.Schedule{
		Name:        s.Name,
		Cron:        s.Cron,
		Zone:        s.TZ,
		Dialect:     scheduler.Dialect(s.Dialect),
		Calendar:    s.Calendar,
		Blocked:     scheduler.BlockedPolicy(s.Blocked),
		StartPaused: s.StartPaused,
		Job:         s.job(),
		Start:       s.Start,
		End:         s.End,
		MaxTicks:    s.MaxTicks,
		Jitter:      time.Duration(s.Jitter),
		Missed:      scheduler.MissedPolicy(s.Missed),
		MaxMissed:   s.MaxMissed,
		Overlap:     scheduler.OverlapPolicy(s.Overlap),
	}
}

// ScheduleSpecOf is the inverse of [ScheduleSpec.Schedule], and spells defaults as
// a stored schedule does.
func ScheduleSpecOf(s scheduler.Schedule) ScheduleSpec {
	if s.Blocked == scheduler.BlockedSkip {
		s.Blocked = ""
	}
	return ScheduleSpec{
		Name:        s.Name,
		Cron:        s.Cron,
		TZ:          s.Zone,
		Dialect:     string(s.Dialect),
		Calendar:    s.Calendar,
		Blocked:     string(s.Blocked),
		StartPaused: s.StartPaused,
		Work:        workOf(s.Job),
		Start:       s.Start.UTC(),
		End:         s.End.UTC(),
		MaxTicks:    s.MaxTicks,
		Jitter:      Duration(s.Jitter),
		Missed:      string(cmp.Or(s.Missed, scheduler.MissedLatest)),
		MaxMissed:   s.MaxMissed,
		Overlap:     string(cmp.Or(s.Overlap, scheduler.OverlapSkip)),
	}
}

// A Schedule is a stored one.
type Schedule struct {
	ScheduleSpec
	Owner       string         `json:"owner,omitempty"`
	Paused      bool           `json:"paused"`
	State       ScheduleState  `json:"state"`
	Incarnation int64          `json:"incarnation"`
	Generation  int64          `json:"generation"`
	Status      ScheduleStatus `json:"status"`
	// Upcoming is the next ticks, worked out from the spec.
	Upcoming []time.Time `json:"upcoming"`
	Corrupt  string      `json:"corrupt,omitempty"`
	// Description is when it fires, in words.
	Description string        `json:"description"`
	Warnings    []string      `json:"warnings,omitempty"`
	Recent      []TickStretch `json:"recent,omitempty"`
}

// A ScheduleState sums up a schedule.
type ScheduleState string

// A schedule's state is the first of these that applies.
const (
	ScheduleCorrupt ScheduleState = "corrupt"
	SchedulePaused  ScheduleState = "paused"
	ScheduleEnded   ScheduleState = "ended"
	ScheduleOverdue ScheduleState = "overdue" // a tick is due, and is not coming
	ScheduleFailing ScheduleState = "failing" // its last job failed or expired
	ScheduleActive  ScheduleState = "active"
)

// TickPatience is how late a tick can be, beyond its jitter, and still be coming.
const TickPatience = time.Minute

func scheduleStateOf(info *scheduler.ScheduleInfo, corrupt error) ScheduleState {
	s := &info.Status
	switch {
	case corrupt != nil:
		return ScheduleCorrupt
	case info.Paused:
		return SchedulePaused
	case s.Fresh && s.Next.IsZero():
		return ScheduleEnded
	case !s.Overdue.IsZero() && time.Since(s.Overdue) > info.Jitter+TickPatience:
		return ScheduleOverdue
	case s.LastOutcome == scheduler.Failed || s.LastOutcome == scheduler.Expired:
		return ScheduleFailing
	}
	return ScheduleActive
}

// A TickStretch is scheduler.TickStretch.
type TickStretch struct {
	Fate  scheduler.TickFate `json:"fate"`
	First time.Time          `json:"first"`
	Last  time.Time          `json:"last"`
	Count int64              `json:"count"`
}

// Warnings is the answer to a put that has succeeded, though it may not mean what its author meant.
type Warnings struct {
	Warnings []string `json:"warnings,omitempty"`
}

// ScheduleStatus is scheduler.ScheduleStatus.
type ScheduleStatus struct {
	Fresh         bool            `json:"fresh"`
	Generation    int64           `json:"generation"`
	Next          time.Time       `json:"next,omitzero"`
	Last          time.Time       `json:"last,omitzero"`
	LastJob       string          `json:"last_job,omitempty"`
	LastOutcome   scheduler.State `json:"last_outcome,omitempty"`
	Ticks         int64           `json:"ticks"`
	Skipped       int64           `json:"skipped"`
	SkippedInARow int64           `json:"skipped_in_a_row,omitempty"`
	Overdue       time.Time       `json:"overdue,omitzero"`
	Ahead         time.Time       `json:"ahead,omitzero"`
}

// ScheduleOf converts a schedule, and the error of one that is corrupt.
func ScheduleOf(info scheduler.ScheduleInfo, corrupt error) Schedule {
	s := Schedule{
		ScheduleSpec: ScheduleSpecOf(info.Schedule),
		Owner:        info.Owner,
		Paused:       info.Paused,
		State:        scheduleStateOf(&info, corrupt),
		Incarnation:  info.Incarnation,
		Generation:   info.Generation,
		Status:       ScheduleStatus(info.Status),
		Upcoming:     append([]time.Time{}, info.Upcoming...),
		Description:  info.Describe(),
		Warnings:     info.Warnings(),
		Corrupt:      problem(corrupt),
	}
	s.Work = s.Masked(mask.ForScreen)
	for _, stretch := range info.Recent {
		s.Recent = append(s.Recent, TickStretch(stretch))
	}
	return s
}
