package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/cron/datefile"
)

func (a *app) calendarsCommand() *cobra.Command {
	return group("calendars", "Keep schedules from firing on holidays, or in maintenance windows",
		a.putCalendarCommand(),
		get(a, "get NAME", api.CalendarsGet, calendarFacts),
		list(a, "list", api.CalendarsList, "NAME\tENTRIES\tLAST DATE\tEDITED", func(c api.Calendar) []string {
			return []string{c.Name, number(len(c.Dates)), relative(c.LastDate), relative(c.EditedAt)}
		}),
		act(a, "delete NAME", api.CalendarsDelete, "deleted"))
}

func calendarFacts(c api.Calendar) []fact {
	return []fact{
		{name: "name", value: c.Name},
		{name: "queue", value: c.Queue},
		{name: "edited", value: moment(c.EditedAt)},
		{name: "dates", value: strings.Join(c.Dates, "\n")},
	}
}

func (a *app) putCalendarCommand() *cobra.Command {
	type request struct {
		api.CalendarSpec
		File string `json:"file" short:"f" doc:"a file with a date on each line, or in iCalendar (.ics); - for standard input"`
		TZ   string `json:"tz" doc:"the IANA zone of the times in an iCalendar file that name none"`
	}
	cmd := command("put NAME", api.CalendarsPut.Summary, func(ctx context.Context, r request) error {
		if r.File != "" {
			text, err := textfile.Read(r.File, datefile.MaxBytes)
			if err != nil {
				return err
			}
			entries, err := datefile.Parse(r.File, text, datefile.Options{Zone: r.TZ, Now: time.Now()})
			if err != nil {
				return err
			}
			r.Dates = append(r.Dates, entries...)
		}
		stored, err := ask(ctx, a, api.CalendarsPut, r.CalendarSpec)
		if err != nil {
			return err
		}
		warn(stored.Warnings...)
		return a.done(r.Name, "stored")
	})
	cmd.MarkFlagsOneRequired("dates", "file")
	return cmd
}
