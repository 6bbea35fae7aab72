package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A period is from one time to another.
type period struct{ from, to time.Time }

func (a *app) schedulesCommand() *cobra.Command {
	var queue string
	schedule := func(name string) scheduler.ScheduleRef {
		return a.jobs.Queue(queue).Schedule(name).AsSeen(a.seen.incarnation)
	}

	var flags settings[wire.ScheduleSpec]
	put := offline("put NAME", "Create a schedule, or replace its spec", func(ctx context.Context, name string) error {
		spec := flags.over(wire.ScheduleSpec{Name: name, Work: wire.Work{Queue: queue}})
		s := spec.Schedule()
		err := s.Validate()
		if err == nil {
			err = a.connect(ctx)
		}
		if err == nil {
			s, err = wire.RestoredSchedule(ctx, a.jobs, spec)
		}
		if err == nil {
			err = a.jobs.PutSchedule(ctx, s)
		}
		if err != nil {
			return err
		}
		warn(s.Warnings()...)
		return a.done(name, "stored")
	})

	var span settings[period]
	backfill := a.online("backfill NAME", "Enqueue a job for each tick in a past period", func(ctx context.Context, name string) error {
		p := span.over(period{to: time.Now()})
		receipts, err := schedule(name).Backfill(ctx, p.from, p.to)
		if err != nil {
			return err
		}
		return table(a.printer, wire.ReceiptsOf(receipts...), "ID\tOUTCOME", func(r wire.Receipt) []string { return []string{r.ID, r.Outcome} })
	})
	span.declare(backfill, func(p *period) []manifest.Field {
		return []manifest.Field{manifest.Instant("from", &p.from, "the start of the period"), manifest.Instant("to", &p.to, "its end (default now)")}
	})

	return inQueue(group("schedules", "Run jobs on cron schedules",
		needs(flags.declare(put, manifest.ScheduleFields, "name", "queue"), "cron", "kind"),
		a.online("get NAME", "Show a schedule", func(ctx context.Context, name string) error {
			info, err := schedule(name).Get(ctx)
			if err != nil {
				return err
			}
			return a.describeSchedule(wire.ScheduleOf(info, nil))
		}),
		a.online("list", "List a queue's schedules", func(ctx context.Context, _ string) error { return a.listSchedules(ctx, queue) }),
		a.online("trigger NAME", "Enqueue a schedule's job now", func(ctx context.Context, name string) error {
			receipt, err := schedule(name).Trigger(ctx)
			if err != nil {
				return err
			}
			return show(a.printer, wire.ReceiptsOf(receipt)[0], "%s: %s", receipt.ID, receipt.Outcome.String())
		}),
		needs(backfill, "from"),
		act(a, "pause NAME", "Stop a schedule's ticks", "paused", schedule, scheduler.ScheduleRef.Pause),
		act(a, "resume NAME", "Undo a pause, from the next tick on", "resumed", schedule, scheduler.ScheduleRef.Resume),
		act(a, "delete NAME", "Delete a schedule, but not its jobs", "deleted", schedule, scheduler.ScheduleRef.Delete),
	), &queue)
}

func scheduleState(s wire.Schedule) string {
	return marked(string(s.State), s.Status.Fresh || s.State == wire.ScheduleCorrupt)
}

func (a *app) listSchedules(ctx context.Context, queue string) error {
	schedules, err := collect(wire.Map(a.jobs.Queue(queue).Schedules(ctx), wire.ScheduleOf), 0)
	if err != nil {
		return err
	}
	return table(a.printer, schedules, "NAME\tCRON\tZONE\tKIND\tSTATE\tNEXT\tLAST\tOUTCOME\tSKIPPED", func(s wire.Schedule) []string {
		return []string{
			s.Name, s.Cron, cmp.Or(s.TZ, "UTC"), s.Kind, scheduleState(s),
			relative(s.Status.Next), relative(s.Status.Last), string(s.Status.LastOutcome), number(s.Status.Skipped),
		}
	})
}

func (a *app) describeSchedule(s wire.Schedule) error {
	var upcoming []string
	for _, tick := range s.Upcoming {
		upcoming = append(upcoming, moment(tick))
	}
	var recent []string
	for _, r := range slices.Backward(s.Recent) {
		line := fmt.Sprintf("%s: %s", r.Last.Format(time.RFC3339), r.Fate)
		if r.Count > 1 {
			line += fmt.Sprintf(", %d in a row from %s", r.Count, r.First.Format(time.RFC3339))
		}
		recent = append(recent, line)
	}
	return describe(a.printer, s, append(facts(manifest.ScheduleFields(&s.ScheduleSpec)), []fact{
		{name: "means", value: s.Description},
		{name: "warning", value: strings.Join(s.Warnings, "\n")},
		{name: "owner", value: s.Owner},
		{name: "state", value: scheduleState(s)},
		{name: "next", value: strings.Join(upcoming, "\n")},
		{name: "last", value: moment(s.Status.Last)},
		{name: "last job", value: s.Status.LastJob},
		{name: "last outcome", value: string(s.Status.LastOutcome)},
		{name: "ticks", value: number(s.Status.Ticks)},
		{name: "skipped", value: number(s.Status.Skipped)},
		{name: "recent", value: strings.Join(recent, "\n")},
	}...))
}
