package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// maxBacklogTicks bounds the jobs of one catch-up, backfill or preview.
const maxBacklogTicks = 10_000

// A Schedule makes one job for each tick of a cron expression.
type Schedule struct {
	// Name names the schedule within its job's queue.
	Name string
	// Cron has five fields, or six with seconds first, with names, lists, ranges,
	// steps, L, W and #. It can also be @yearly, @monthly, @weekly, @daily, @hourly,
	// or "@every 90m", which counts from Start, or else from when it was put.
	// Or it is EventBridge's "cron(…)", "rate(…)" or "at(…)"; or a recurrence rule of
	// RFC 5545, such as "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", which counts from Start.
	//
	// When clocks go forward, a fixed time that is skipped fires once, right after
	// the gap. When they go back, it fires the first time only. An expression whose
	// minute or hour starts with a star follows real time.
	Cron string
	// Dialect has Cron read as another system reads it. Without one, an expression that probably means something
	// else is refused: see [Schedule.Doubt].
	Dialect Dialect
	// Zone is an IANA zone, such as "Europe/Berlin". The default is UTC. Its rules are built in.
	Zone string
	// Calendar names one of the queue's calendars, and Blocked says what becomes of a tick that falls on it.
	Calendar string
	Blocked  BlockedPolicy
	// Job is the job to make. It cannot have an ID, At, After, ExpiresAt or Batch, nor be unique or debounced.
	Job Job

	// Start and End, if set, bound the ticks; both are included.
	Start, End time.Time
	// MaxTicks, if set, is how many jobs the schedule's ticks make in all.
	MaxTicks int
	// Jitter delays each tick by up to this much, but never past the next. The
	// delay depends only on the schedule's name and the tick.
	Jitter time.Duration
	// Missed says what to do about ticks that were not fired in time, as when nothing was running.
	Missed MissedPolicy
	// MaxMissed is how many of them, the latest, [MissedAll] makes up: by default
	// 100, and at most 10,000.
	MaxMissed int
	// Overlap says what to do at a tick while an earlier job is not finished.
	Overlap OverlapPolicy
	// StartPaused has the schedule created paused. It does nothing to one that exists.
	StartPaused bool
}

// A Dialect is another system's way of writing a schedule.
type Dialect string

// The dialects.
const (
	// DialectTenure reads as no dialect does, and says that this reading is meant.
	DialectTenure Dialect = cron.Tenure
	// DialectAWS is EventBridge's: minutes first and a year last, and 1 is Sunday.
	DialectAWS Dialect = cron.AWS
	// DialectQuartz has seconds first and perhaps a year last, and 1 is Sunday.
	DialectQuartz Dialect = cron.Quartz
	// DialectSpring has seconds first, and a day must match both day fields.
	DialectSpring Dialect = cron.Spring
	// DialectKubernetes has five fields, and a day need match only one day field, even one such as */2.
	DialectKubernetes Dialect = cron.Kubernetes
)

// A BlockedPolicy is for a tick that falls on a date or in a range of the schedule's calendar.
type BlockedPolicy string

// The policies on blocked ticks. A tick is moved by at most 31 days, and keeps its time of day. Ticks that meet are one.
// Only a schedule that fires at most once an hour can have its ticks moved.
const (
	// BlockedSkip, the default, leaves it out.
	BlockedSkip BlockedPolicy = "skip"
	// BlockedNext moves it to the next day on which its time is free.
	BlockedNext BlockedPolicy = schema.BlockedNext
	// BlockedPrevious moves it to the last such day before it.
	BlockedPrevious BlockedPolicy = schema.BlockedPrevious
)

// A MissedPolicy is for missed ticks. Ticks are missed when more than one is due,
// or one is over a minute late. Those passed over are counted in the status.
type MissedPolicy string

// The policies on missed ticks.
const (
	// MissedLatest, the default, makes one job, for the latest.
	MissedLatest MissedPolicy = "latest"
	// MissedSkip makes none.
	MissedSkip MissedPolicy = "skip"
	// MissedAll makes a job for each, up to [Schedule.MaxMissed].
	MissedAll MissedPolicy = "all"
)

// An OverlapPolicy is for a tick that comes while an earlier job of the schedule
// is waiting or running. Except with [OverlapAllow], a schedule's jobs share a
// concurrency key, so no two run at once, whether ticks, triggers or backfills.
// [OverlapQueue] and [OverlapReplace] do not let the job have a Key of its own instead.
type OverlapPolicy string

// The policies on overlap.
const (
	// OverlapSkip, the default, skips the tick, and counts it. But if the earlier job is only backing off after a
	// failure, the tick brings its retry forward. A wait that the handler chose is left alone.
	OverlapSkip OverlapPolicy = "skip"
	// OverlapAllow runs the jobs side by side.
	OverlapAllow OverlapPolicy = "allow"
	// OverlapQueue runs them one after another.
	OverlapQueue OverlapPolicy = "queue"
	// OverlapReplace cancels the earlier job.
	OverlapReplace OverlapPolicy = "replace"
	// OverlapReplaceIdle cancels an earlier job that is scheduled or ready, as when it waits for a retry. It skips
	// the tick if the earlier job is running, or is a workflow's run that has started.
	OverlapReplaceIdle OverlapPolicy = schema.OverlapReplaceIdle
)

// Preview returns the next n ticks after from, at most 10,000, in UTC and without
// jitter. It needs only Cron, and uses no etcd, so it knows of no calendar: see [ScheduleInfo.Upcoming].
func (s Schedule) Preview(from time.Time, n int) ([]time.Time, error) {
	instants, err := dispatch.NewInstants(s.Name, s.timetable(), stamp.Of(from))
	err = errors.Join(check.Invalid(err), check.Between("n", n, 0, maxBacklogTicks))
	if err != nil {
		return nil, err
	}
	if s.MaxTicks > 0 {
		n = min(n, s.MaxTicks)
	}
	var ticks []time.Time
	for at := instants.Next(stamp.Of(from)); at != 0 && len(ticks) < n; at = instants.Next(at) {
		ticks = append(ticks, at.Time())
	}
	return ticks, nil
}

// Describe says in words when the schedule fires, as in "At 06:15, Monday to Friday, Europe/Berlin". It is empty if Cron does not parse.
func (s Schedule) Describe() string {
	instants, err := dispatch.NewInstants(s.Name, s.timetable(), 0)
	if err != nil {
		return ""
	}
	text := instants.Expr().Describe()
	switch {
	case s.Calendar == "":
	case s.Blocked == BlockedNext || s.Blocked == BlockedPrevious:
		text += fmt.Sprintf(", moved to the %s day that is free in calendar %s", s.Blocked, s.Calendar)
	default:
		text += ", except as calendar " + s.Calendar + " says"
	}
	return text
}

// Warnings says where Cron, without a Dialect, probably means something else than it is read as, and what to
// write instead. It also says if Cron has no time left. A put logs them.
func (s Schedule) Warnings() []string {
	instants, err := dispatch.NewInstants(s.Name, s.timetable(), 0)
	if err != nil || instants.Expr().IsManual() {
		return nil
	}
	if instants.Expr().Next(time.Now()).IsZero() {
		return []string{"all its times are in the past, so it will not fire"}
	}
	return instants.Expr().Doubts()
}

// Doubt is the error for a Cron, without a Dialect, that probably means something else than it is read as. It gives both
// readings. It is also the error for years that are all past. A put fails with it, unless that expression is already stored.
func (s Schedule) Doubt() error {
	instants, err := dispatch.NewInstants(s.Name, s.timetable(), 0)
	if err == nil && instants.Expr().YearsArePast(time.Now()) {
		return check.Invalid(fmt.Errorf("cron expression %.300q: it never fires: its years are past", s.Cron))
	}
	if err != nil || len(instants.Expr().Doubts()) == 0 {
		return nil
	}
	const choose = "Choose with --dialect, or the schedule's Dialect"
	return check.Invalid(fmt.Errorf("cron expression %.300q is in doubt: %s. %s", s.Cron, strings.Join(instants.Expr().Doubts(), ". "), choose))
}

func (s Schedule) checkCalendar(instants dispatch.Instants) error {
	if s.Blocked == "" || s.Blocked == BlockedSkip {
		return nil
	}
	if s.Calendar == "" {
		return errors.New("it has Blocked set, and no Calendar")
	}
	last := instants.Next(stamp.Of(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)))
	for range 50 {
		next := instants.Next(last)
		if last != 0 && next != 0 && next.Sub(last) < time.Hour {
			return errors.New("it fires more than once an hour, so its ticks can only be skipped, not moved")
		}
		last = next
	}
	return nil
}

func (s Schedule) timetable() schema.Timetable {
	if s.Blocked == BlockedSkip {
		s.Blocked = ""
	}
	return schema.Timetable{
		Cron:      s.Cron,
		Dialect:   string(s.Dialect),
		Calendar:  s.Calendar,
		Blocked:   string(s.Blocked),
		Zone:      s.Zone,
		Start:     stamp.NotBefore(s.Start),
		End:       stamp.Of(s.End),
		MaxTicks:  int64(s.MaxTicks),
		Jitter:    s.Jitter,
		Missed:    string(cmp.Or(s.Missed, MissedLatest)),
		MaxMissed: int64(s.MaxMissed),
	}
}

// Validate returns what is wrong with the schedule itself. It uses no etcd.
func (s Schedule) Validate() error {
	stored, err := s.stored("")
	return cmp.Or(err, stored.ZoneErr)
}

// stored checks the schedule, and reports every problem at once.
func (s Schedule) stored(owner string) (schema.ScheduleSpec, error) {
	job, err := s.Job.template()
	stored := schema.ScheduleSpec{Timetable: s.timetable(), Overlap: string(cmp.Or(s.Overlap, OverlapSkip)), Owner: owner, Job: job, Paused: s.StartPaused}
	instants, unparsed := dispatch.NewInstants(s.Name, stored.Timetable, 0)
	if unparsed == nil {
		stored.ZoneErr = check.Invalid(instants.Expr().ZoneErr)
		stored.Doubt = s.Doubt()
		unparsed = s.checkCalendar(instants)
	}
	errs := []error{
		check.Name("Name", s.Name), unparsed, err, check.Time("Start", s.Start), check.Time("End", s.End),
		check.AtLeast("MaxTicks", s.MaxTicks, 0), check.AtLeast("Jitter", s.Jitter, 0),
		check.Between("MaxMissed", s.MaxMissed, 0, maxBacklogTicks),
		oneOf("Missed", s.Missed, MissedLatest, MissedSkip, MissedAll),
		oneOf("Overlap", s.Overlap, OverlapSkip, OverlapAllow, OverlapQueue, OverlapReplace, OverlapReplaceIdle),
		oneOf("Blocked", s.Blocked, BlockedSkip, BlockedNext, BlockedPrevious),
		check.OptionalName("Calendar", s.Calendar),
	}
	if job.ID != "" || job.At != 0 || job.After != 0 {
		errs = append(errs, errors.New("its job has an ID, At or After, which each tick sets"))
	}
	if job.Batch != "" {
		errs = append(errs, errors.New("its job has a Batch: have the job open one"))
	}
	if job.ExpiresAt != 0 {
		errs = append(errs, errors.New("its job expires at a fixed time (ExpiresAt): give a duration from each tick (ExpiresAfter), or end the schedule"))
	}
	if job.Unique != "" || job.Debounce != nil {
		errs = append(errs, errors.New("its job has a UniqueKey, UniqueArgs or Debounce: use the schedule's Overlap"))
	}
	if job.Key != "" && (s.Overlap == OverlapQueue || s.Overlap == OverlapReplace) {
		errs = append(errs, fmt.Errorf("its job has a Key, which Overlap %q needs for itself", s.Overlap))
	}
	if !s.End.IsZero() && s.End.Before(s.Start) {
		errs = append(errs, errors.New("its End is before its Start"))
	}
	return stored, check.Invalid(errors.Join(errs...))
}

func oneOf[P ~string](field string, policy P, allowed ...P) error {
	if policy == "" || slices.Contains(allowed, policy) {
		return nil
	}
	return fmt.Errorf("%s is %.32q, and must be one of %q", field, policy, allowed)
}
