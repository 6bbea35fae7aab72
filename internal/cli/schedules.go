package cli

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) schedulesCommand() *cobra.Command {
	return group("schedules", "Run jobs on cron schedules",
		command("put NAME", api.SchedulesPut.Summary, a.putSchedule),
		get(a, "get NAME", api.SchedulesGet, scheduleFacts),
		listing("list", "List a queue's schedules", a.listSchedules),
		limitByDefault(list(a, "history NAME", api.SchedulesHistory, "FIRST\tLAST\tTICKS\tFATE", func(t api.TickStretch) []string {
			return []string{t.First.Format(time.RFC3339), t.Last.Format(time.RFC3339), number(t.Count), string(t.Fate)}
		}), "100"),
		call(a, "trigger NAME", api.SchedulesTrigger, func(_ api.RefInQueue, r api.Receipt) error { return a.printReceipt(r) }),
		call(a, "backfill NAME", api.SchedulesBackfill, func(_ api.Backfill, receipts []api.Receipt) error {
			if len(receipts) == 0 {
				warn(`the schedule has no tick in that period, or only ticks that its calendar blocks or moves out of it: "schedules trigger" enqueues a job regardless`)
			}
			return table(a.printer, receipts, "ID\tOUTCOME", func(r api.Receipt) []string { return []string{r.ID, r.Outcome} })
		}),
		act(a, "pause NAME", api.SchedulesPause, "paused"),
		act(a, "resume NAME", api.SchedulesResume, "resumed"),
		act(a, "delete NAME", api.SchedulesDelete, "deleted"))
}

func (a *app) putSchedule(ctx context.Context, spec api.ScheduleSpec) error {
	if err := spec.Schedule().Validate(); err != nil { // which needs no etcd
		return field.Rename(err, reflect.TypeOf(spec), field.ByFlags(a.flagNames))
	}
	stored, err := ask(ctx, a, api.SchedulesPut, spec)
	if err != nil {
		return err
	}
	warn(stored.Warnings...)
	return a.done(spec.Name, "stored")
}

func scheduleState(s api.Schedule) string {
	return marked(string(s.State), s.Status.Fresh || s.State == api.ScheduleCorrupt)
}

func (a *app) listSchedules(ctx context.Context, q api.ScheduleQuery) error {
	q.Queue = cmp.Or(q.Queue, scheduler.DefaultQueue)
	schedules, err := askAll(ctx, a, api.SchedulesList, q)
	if err != nil {
		return err
	}
	return table(a.printer, schedules, "NAME\tCRON\tZONE\tKIND\tSTATE\tNEXT\tLAST\tOUTCOME\tSKIPPED", func(s api.Schedule) []string {
		return []string{
			s.Name, s.Cron, cmp.Or(s.TZ, "UTC"), s.Kind, scheduleState(s),
			relative(s.Status.Next), relative(s.Status.Last), string(s.Status.LastJobOutcome), number(s.Status.Skipped),
		}
	})
}

func scheduleFacts(s api.Schedule) []fact {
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
	return append(facts(s.ScheduleSpec), []fact{
		{name: "means", value: s.Description},
		{name: "warning", value: strings.Join(s.Warnings, "\n")},
		{name: "owner", value: s.Owner},
		{name: "state", value: scheduleState(s)},
		lastAct(s.LastAct),
		{name: "next", value: strings.Join(upcoming, "\n")},
		{name: "last", value: moment(s.Status.Last)},
		{name: "last job", value: s.Status.LastJob},
		{name: "last outcome", value: string(s.Status.LastOutcome)},
		{name: "ticks", value: number(s.Status.Ticks)},
		{name: "skipped", value: number(s.Status.Skipped)},
		{name: "recent", value: strings.Join(recent, "\n")},
	}...)
}
