package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/cron/datefile"
	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) calendarsCommand() *cobra.Command {
	var queue string
	calendar := func(name string) scheduler.CalendarRef {
		return a.jobs.Queue(queue).Calendar(name).AsSeen(a.seen.incarnation)
	}
	return inQueue(group("calendars", "Keep schedules from firing on holidays, or in maintenance windows",
		a.putCalendarCommand(calendar),
		a.online("get NAME", "Show a calendar", func(ctx context.Context, name string) error {
			info, err := calendar(name).Get(ctx)
			if err != nil {
				return err
			}
			c := wire.CalendarsOf(info)[0]
			return describe(a.printer, c, []fact{
				{name: "name", value: c.Name},
				{name: "queue", value: c.Queue},
				{name: "edited", value: moment(c.EditedAt)},
				{name: "dates", value: strings.Join(c.Dates, "\n")},
			})
		}),
		a.online("list", "List a queue's calendars", func(ctx context.Context, _ string) error {
			infos, err := a.jobs.Queue(queue).Calendars(ctx)
			if err != nil {
				return err
			}
			return table(a.printer, wire.CalendarsOf(infos...), "NAME\tENTRIES\tLAST DATE\tEDITED", func(c wire.Calendar) []string {
				return []string{c.Name, number(len(c.Dates)), relative(c.LastDate), relative(c.EditedAt)}
			})
		}),
		act(a, "delete NAME", "Delete a calendar that no schedule uses", "deleted", calendar, scheduler.CalendarRef.Delete),
	), &queue)
}

func (a *app) putCalendarCommand(calendar func(string) scheduler.CalendarRef) *cobra.Command {
	var flags settings[wire.CalendarSpec]
	var path, zone string
	cmd := offline("put NAME", "Create a calendar, or replace its dates", func(ctx context.Context, name string) error {
		spec := flags.over(wire.CalendarSpec{})
		if path != "" {
			text, err := textfile.Read(path, datefile.MaxBytes)
			if err != nil {
				return err
			}
			entries, err := datefile.Parse(path, text, datefile.Options{Zone: zone, Now: time.Now()})
			if err != nil {
				return err
			}
			spec.Dates = append(spec.Dates, entries...)
		}
		c, err := spec.Calendar()
		if err == nil {
			err = a.connect(ctx)
		}
		if err == nil {
			err = calendar(name).Put(ctx, c)
		}
		if err != nil {
			return err
		}
		warn(manifest.CalendarWarnings(c, time.Now())...)
		return a.done(name, "stored")
	})
	flags.declare(cmd, manifest.CalendarFields, "name", "queue")
	cmd.Flags().StringVarP(&path, "file", "f", "", "a `FILE` with a date on each line, or in iCalendar (.ics); - for standard input")
	cmd.Flags().StringVar(&zone, "tz", "", "the IANA `zone` of the times in an iCalendar file that name none")
	cmd.MarkFlagsOneRequired("dates", "file")
	return cmd
}
