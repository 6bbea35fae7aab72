package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// ScheduleInfo is a stored schedule and its status.
type ScheduleInfo struct {
	Schedule
	// Owner is who declared it, or empty.
	Owner  string
	Paused bool
	// Generation grows with each edit, pause and resumption.
	Generation int64
	Status     ScheduleStatus
}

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
	// LastOutcome is that of the schedule's job that finished last, or empty. It may
	// lag by two seconds.
	LastOutcome State
	// Ticks counts the ticks that made a job, and Skipped those that did not,
	// because they were missed or overlapped.
	Ticks, Skipped int64
	// SkippedInARow is how many of those have come since the last that made a job.
	SkippedInARow int64
	// Overdue is the first instant that has come, by the reader's clock, and has neither fired
	// nor been skipped. It is set even if the status is stale.
	Overdue time.Time
	// Ahead is set if a process whose clock was far ahead of the reader's has moved the schedule
	// on, or edited it. It is the time that this left. Instants before it still fire, if that
	// process passed them over as missed.
	Ahead time.Time
}

// Get reads the schedule and its status.
func (r ScheduleRef) Get(ctx context.Context) (ScheduleInfo, error) {
	s, position, err := r.read(ctx)
	info, unusable := s.info(position, r.queue.s.now())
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
		prefix := q.keys.root + schedulesDir
		for entries, err := range chunks(q.s.db.Reader().Scan(ctx, kv.Prefix(prefix)), 64) {
			var names, keys []string
			for _, e := range entries {
				if name, ok := kv.Name(e.Key, prefix); ok {
					// It is read again, to be at the same revision as its position.
					names, keys = append(names, name), append(keys, e.Key, q.keys.position(name))
				}
			}
			if err == nil {
				entries, _, err = q.s.db.Reader().GetAll(ctx, keys...)
			}
			if err != nil {
				yield(ScheduleInfo{}, q.wrap("list the schedules of", err))
				return
			}
			for i, name := range names {
				s, err := decodeSchedule(name, entries[2*i])
				info, unusable := s.info(entries[2*i+1], q.s.now())
				if !errors.Is(err, kv.ErrNotFound) && !yield(info, cmp.Or(err, unusable)) {
					return
				}
			}
		}
	}
}

// info also says whether the schedule is one that its leader cannot read.
func (s scheduleEntry) info(position kv.Entry, now stamp.Time) (ScheduleInfo, error) {
	info := ScheduleInfo{Owner: s.Owner, Paused: s.Paused, Generation: s.Generation, Schedule: Schedule{
		Name: s.name, Cron: s.Cron, Zone: s.Zone, Job: s.Job.job(), Start: s.Start.Time(), End: s.End.Time(), MaxTicks: int(s.MaxTicks),
		Jitter: s.Jitter, Missed: MissedPolicy(s.Missed), MaxMissed: int(s.MaxMissed), Overlap: OverlapPolicy(s.Overlap),
	}}
	calendar, err := s.calendar()
	if err != nil {
		return info, fmt.Errorf("schedule %.300q is %w: %w", s.name, kv.ErrCorrupt, err)
	}
	p, ok := s.position(position)
	cursor := max(p.Cursor(s.spec(calendar), now), s.Since)
	if next := calendar.Next(cursor); next <= now && !s.Paused && !s.isSpent(p) {
		info.Status.Overdue = next.Time()
	}
	if !ok {
		return info, nil
	}
	info.Status = ScheduleStatus{
		Fresh: p.Generation == s.Generation, Generation: p.Generation, Next: p.Next.Time(), Last: p.Last.Time(),
		LastOutcome: State(p.Outcome), Ticks: p.Ticks, Skipped: p.Skipped, Overdue: info.Status.Overdue,
	}
	if p.Last != 0 {
		info.Status.LastJob = dispatch.TickID(s.name, s.incarnation, p.Last)
	}
	if p.Skipped > 0 {
		info.Status.SkippedInARow, _ = calendar.Walk(max(p.Last, s.Since), cursor, p.Skipped)
	}
	if p.Through.FarAfter(now) {
		info.Status.Ahead = p.Through.Time()
	}
	return info, nil
}
