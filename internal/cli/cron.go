package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) cronCommand() *cobra.Command {
	type request struct {
		api.Expression
		From  time.Time `json:"from" doc:"show the ticks after this time (default now)"`
		Count *int      `json:"count" short:"n" doc:"how many ticks (default 5)"`
	}
	return command("cron EXPR", "Say what a cron expression means, and preview its ticks, without etcd", func(_ context.Context, r request) error {
		from := cmp.Or(r.From, time.Now().Truncate(time.Second))
		return a.previewCron(bind.In[scheduler.Schedule](r.Expression), from, *cmp.Or(r.Count, new(5)))
	})
}

// previewCron says what the expression means on standard error, since scripts read the ticks.
func (a *app) previewCron(s scheduler.Schedule, from time.Time, n int) error {
	ticks, err := s.Preview(from, n)
	if err != nil {
		return err
	}
	expr, err := cron.Spec{Text: s.Cron, Zone: s.Zone, Dialect: string(s.Dialect)}.Parse() // it may name its own zone
	if err != nil {
		return err
	}
	warn(s.Warnings()...)
	if expr.ZoneErr != nil {
		warn(expr.ZoneErr.Error())
	}
	if !a.json {
		fmt.Fprintln(os.Stderr, show.Printable(s.Describe()))
	}
	return table(a.printer, ticks, "UTC\tLOCAL\tWHEN", func(t time.Time) []string {
		return []string{t.Format(time.RFC3339Nano), t.In(expr.Zone()).Format("Mon 2 Jan 2006 15:04:05 MST"), relative(t)}
	})
}
