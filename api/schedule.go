package api

import (
	"time"

	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/scheduler"
)

// The operations on schedules.
var (
	SchedulesList     = list[ScheduleQuery, Schedule]("schedules/list", "List schedules")
	SchedulesGet      = read[NamedInQueue, Schedule]("schedules/get", "Show a schedule")
	SchedulesHistory  = list[TickQuery, TickStretch]("schedules/history", "List what became of a schedule's ticks, latest first")
	SchedulesPreview  = read[Expression, Preview]("schedules/preview", "Say what a cron expression means")
	SchedulesPut      = write[ScheduleSpec, Warnings]("schedules/put", "Create a schedule, or replace its spec").large()
	SchedulesCreate   = write[ScheduleSpec, Warnings]("schedules/create", "Create a schedule").large()
	SchedulesUpdate   = write[ScheduleUpdate, Warnings]("schedules/update", "Replace a schedule's spec, if it is as it was read").large()
	SchedulesPause    = write[RefInQueue, Nothing]("schedules/pause", "Stop a schedule's ticks")
	SchedulesResume   = write[RefInQueue, Nothing]("schedules/resume", "Undo a pause, from the next tick on")
	SchedulesTrigger  = write[RefInQueue, Receipt]("schedules/trigger", "Enqueue a schedule's job now")
	SchedulesBackfill = write[Backfill, []Receipt]("schedules/backfill", "Enqueue a job for each tick in a past period").slow()
	SchedulesDelete   = write[RefInQueue, Nothing]("schedules/delete", "Delete a schedule, but not its jobs")
)

// ScheduleSpec is a schedule to put.
type ScheduleSpec struct {
	Name        string `json:"name" required:"true" main:"true" doc:"its name"`
	Cron        string `json:"cron" required:"true" main:"true" label:"When" doc:"five fields, six with seconds first, a macro such as @daily, '@every 90s', cron(…), rate(…) or RRULE:…"`
	TZ          string `json:"tz,omitempty" go:"Zone" main:"true" label:"Time zone" doc:"an IANA zone, such as Europe/Berlin (default UTC)"`
	Dialect     string `json:"dialect,omitempty" enum:"tenure,aws,quartz,spring,kubernetes" label:"Dialect" doc:"whose reading of the expression is meant"`
	Calendar    string `json:"calendar,omitempty" label:"Calendar" doc:"a calendar of the queue, on whose dates the schedule does not fire"`
	Blocked     string `json:"blocked,omitempty" enum:"skip,next,previous" label:"A tick on a calendar’s date goes to" doc:"whether a tick that the calendar blocks is skipped (default), or moved to a free day"`
	Work        `go:"Job"`
	Start       time.Time `json:"start,omitzero" label:"No tick before" doc:"no tick before this time"`
	End         time.Time `json:"end,omitzero" label:"No tick after" doc:"no tick after this time"`
	MaxTicks    int       `json:"max_ticks,omitempty" label:"Stop after this many ticks" doc:"stop after this many ticks"`
	Jitter      Duration  `json:"jitter,omitempty" label:"Jitter" doc:"delay each tick by up to this much"`
	Missed      string    `json:"missed,omitempty" enum:"latest,skip,all" label:"Missed ticks to run" doc:"which missed ticks to run (default latest)"`
	MaxMissed   int       `json:"max_missed,omitempty" label:"Most missed ticks to run" doc:"how many missed ticks to run, if all are run (default 100)"`
	Overlap     string    `json:"overlap,omitempty" enum:"skip,allow,queue,replace,replace-idle" label:"If the last job has not finished" doc:"what a tick does while an earlier job is unfinished (default skip)"`
	StartPaused bool      `json:"start_paused,omitempty" doc:"create the schedule paused, if it is new"`
}

// Schedule converts it.
func (s ScheduleSpec) Schedule() scheduler.Schedule { return bind.In[scheduler.Schedule](s) }

// A ScheduleUpdate edits it.
type ScheduleUpdate struct {
	ScheduleSpec
	Version
}

// A RefInQueue names a schedule or a calendar to act on.
type RefInQueue struct {
	NamedInQueue
	Seen
}

// A Backfill runs a schedule for the past.
type Backfill struct {
	RefInQueue
	From time.Time `json:"from" required:"true" doc:"the start of the period"`
	To   time.Time `json:"to,omitzero" doc:"its end (default now)"`
}

// A ScheduleQuery lists the schedules of one queue or, if it names none, of all.
type ScheduleQuery struct {
	InQueue
	Searching
	States []ScheduleState `json:"states,omitempty" as:"state" enum:"active,failing,overdue,paused,ended,corrupt" doc:"only those in these states"`
}

// A TickQuery lists what became of a schedule's ticks.
type TickQuery struct {
	NamedInQueue
	Paging
}

// An Expression is a schedule's timing.
type Expression struct {
	Name     string    `json:"name,omitempty" doc:"the schedule's name, by which its ticks may be spread"`
	Cron     string    `json:"cron" required:"true" doc:"the expression"`
	TZ       string    `json:"tz,omitempty" go:"Zone" doc:"an IANA zone, such as Europe/Berlin (default UTC)"`
	Dialect  string    `json:"dialect,omitempty" enum:"tenure,aws,quartz,spring,kubernetes" doc:"whose reading of the expression is meant"`
	Start    time.Time `json:"start,omitzero" doc:"no tick before this time"`
	End      time.Time `json:"end,omitzero" doc:"no tick after this time"`
	MaxTicks int       `json:"max_ticks,omitempty" doc:"stop after this many ticks"`
}

// A Preview is what an expression means, without a calendar.
type Preview struct {
	Description string      `json:"description"`
	Upcoming    []time.Time `json:"upcoming"`
	Warnings
}

// Warnings is the answer to a put that has succeeded, though it may not mean what its author meant.
type Warnings struct {
	Warnings []string `json:"warnings,omitempty"`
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
	LastAct     *Act           `json:"last_act,omitempty"`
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

// ScheduleStatus is what the queue's leader has recorded of a schedule.
type ScheduleStatus struct {
	Fresh          bool            `json:"fresh"`
	Generation     int64           `json:"generation"`
	Next           time.Time       `json:"next,omitzero"`
	Last           time.Time       `json:"last,omitzero"`
	LastJob        string          `json:"last_job,omitempty"`
	LastJobOutcome scheduler.State `json:"last_job_outcome,omitempty"`
	LastOutcome    scheduler.State `json:"last_outcome,omitempty"`
	Ticks          int64           `json:"ticks"`
	Skipped        int64           `json:"skipped"`
	SkippedInARow  int64           `json:"skipped_in_a_row,omitempty"`
	Overdue        time.Time       `json:"overdue,omitzero"`
	Ahead          time.Time       `json:"ahead,omitzero"`
}

// A TickStretch is ticks in a row that had the same fate.
type TickStretch struct {
	Fate  scheduler.TickFate `json:"fate"`
	First time.Time          `json:"first"`
	Last  time.Time          `json:"last"`
	Count int64              `json:"count"`
}
