package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

const (
	// A job that outlasts a tick or two is what the policy on overlap is for.
	manySkipped = 3
	// CalendarNotice is how long before a calendar's last date it is said to run out.
	CalendarNotice = 60 * 24 * time.Hour
)

func (e Examiner) schedules(ctx context.Context, queue scheduler.QueueStatus, led bool) (found []api.Finding, err error) {
	q := e.Jobs.Queue(queue.Info.Name)
	for s, err := range q.Schedules(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return nil, err
		}
		seen := Schedule{ScheduleInfo: s, Corrupt: err, Queue: queue.Info, Led: led}
		seen.Refused = slices.Contains(queue.Refused, scheduler.Source{Kind: s.Job.Kind, Tenant: s.Job.Tenant})
		if s.Status.SkippedInARow >= manySkipped && s.Status.LastJob != "" {
			seen.LastJob, err = q.Job(s.Status.LastJob).Get(ctx)
			if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrCorrupt) {
				return nil, err
			}
		}
		found = append(found, seen.Judge(time.Now())...)
	}
	return found, nil
}

// A Schedule is what is needed to judge one.
type Schedule struct {
	scheduler.ScheduleInfo
	Corrupt error
	Queue   scheduler.QueueInfo
	Led     bool              // its queue has a leader
	Refused bool              // its queue refuses its job, for the dead letters
	LastJob scheduler.JobInfo // if it is skipping ticks
}

// Judge returns the findings about the schedule.
func (s Schedule) Judge(now time.Time) []api.Finding {
	r := report{
		subject: fmt.Sprintf("schedule %q in queue %q", s.Name, s.Queue.Name),
		about:   api.Subject{Queue: s.Queue.Name, Schedule: s.Name},
	}
	named := show.ShellWord(s.Name) + " --queue " + show.ShellWord(s.Queue.Name)
	status := s.Status
	due := !status.Overdue.IsZero()
	late := now.Sub(status.Overdue)
	ended := status.Fresh && status.Next.IsZero()
	switch {
	case s.Corrupt != nil:
		r.add(api.Problem, "it does not fire: "+s.Corrupt.Error(), "put it again, or run: tenure schedules delete "+named)
	case s.Paused:
	case !status.Ahead.IsZero():
		r.judgeAhead(status, named)
	case ended:
	case !s.Led && due:
		r.addAbsent(api.Problem, fmt.Sprintf("it was due %s ago, and its queue has no leader", span(late)), startANode)
	case !s.Led:
		r.addAbsent(api.Warning, "it will not fire, since its queue has no leader", startANode)
	case due && late > s.Jitter+TickPatience && s.Queue.Full:
		r.add(api.Problem, fmt.Sprintf("it was due %s ago, and waits for room in its queue", span(late)), "work off the queue's backlog, or raise its --max-backlog")
	case due && late > s.Jitter+TickPatience && s.Refused:
		r.add(api.Problem, fmt.Sprintf("it was due %s ago, and its job is refused for the queue's dead letters", span(late)), "retry or purge those: tenure jobs dead-letters --queue "+show.ShellWord(s.Queue.Name))
	case due && late > s.Jitter+TickPatience:
		r.add(api.Problem, fmt.Sprintf("it was due %s ago, and has not fired", span(late)), `read the log of the queue's leader, which "tenure leaders" names, and check its clock`)
	case status.SkippedInARow >= manySkipped:
		r.judgeSkipping(s, now)
	}
	if doubt := s.Doubt(); doubt != nil && !ended {
		r.add(api.Warning, doubt.Error(), "put it again, with a --dialect or another expression")
	}
	if s.ZoneProblem != "" {
		r.add(api.Warning, "nodes may disagree about its times: "+s.ZoneProblem, "run one release on all nodes, and put the schedule with a zone that is built in")
	}
	if ends := s.CalendarLastDate; !ends.IsZero() && ends.Sub(now) < CalendarNotice && !s.Paused && !ended {
		r.add(api.Warning, fmt.Sprintf("its calendar %q runs out: the last date is %s", s.Calendar, ends.Format(time.DateOnly)),
			"add the dates that follow: tenure calendars put "+show.ShellWord(s.Calendar)+" --queue "+show.ShellWord(s.Queue.Name)+" --file FILE")
	}
	return r.findings
}

func (r *report) judgeAhead(status scheduler.ScheduleStatus, named string) {
	const setClocks = "set the clocks of all nodes right"
	text := "a clock far ahead of this one has moved it on to " + status.Ahead.Format(time.RFC3339)
	if !status.Next.IsZero() && status.Next.Before(status.Ahead) {
		r.add(api.Warning, text+"; it goes on, but for the instants that ran early", setClocks)
		return
	}
	r.add(api.Problem, text+", and it fires nothing before then", setClocks+"; to start it afresh, run: tenure schedules delete "+named+", and put it again")
}

func (r *report) judgeSkipping(s Schedule, now time.Time) {
	job := s.LastJob
	named := show.ShellWord(job.ID) + " --queue " + show.ShellWord(s.Queue.Name)
	text := fmt.Sprintf("it has skipped %d ticks in a row", s.Status.SkippedInARow)
	behind := fmt.Sprintf("%s behind job %q", text, job.ID)
	if len(job.Errors) > 0 {
		r.quote = firstLine(job.Errors[len(job.Errors)-1].Text)
		behind += fmt.Sprintf(" (%s)", r.quote)
	}
	switch job.State {
	case scheduler.Scheduled:
		r.add(api.Problem, behind+", which is tried again in "+span(job.DueAt.Sub(now)),
			"mend what it fails on, then run: tenure jobs retry "+named+"; or: tenure jobs cancel "+named)
	case scheduler.Ready:
		r.add(api.Problem, behind+", which is ready and does not start", "see to its queue, or run: tenure jobs cancel "+named)
	case scheduler.Running:
		r.add(api.Warning, behind+", which has been running for "+span(now.Sub(job.StartedAt)),
			"if it hangs, run: tenure jobs cancel "+named+", and give the schedule a --timeout")
	default:
		r.add(api.Warning, text, "look for a job that holds it back: tenure jobs list --queue "+show.ShellWord(s.Queue.Name)+" --schedule "+show.ShellWord(s.Name))
	}
}
