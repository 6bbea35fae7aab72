package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/cron"
	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) cronCommand() *cobra.Command {
	var flags settings[period]
	var zone, dialect string
	var n int
	cmd := offline("cron EXPR", "Say what a cron expression means, and preview its ticks, without etcd", func(_ context.Context, expr string) error {
		p := flags.over(period{from: time.Now().Truncate(time.Second)})
		return a.previewCron(scheduler.Schedule{Cron: expr, Zone: zone, Dialect: scheduler.Dialect(dialect)}, p.from, n)
	})
	flags.declare(cmd, func(p *period) []manifest.Field {
		return []manifest.Field{manifest.Instant("from", &p.from, "show the ticks after this time (default now)")}
	})
	cmd.Flags().StringVar(&zone, "tz", "", "an IANA zone, such as Europe/Berlin (default UTC)")
	cmd.Flags().StringVar(&dialect, "dialect", "", manifest.DialectHelp)
	cmd.Flags().IntVarP(&n, "count", "n", 5, "how many ticks")
	return cmd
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
		fmt.Fprintln(os.Stderr, wire.Printable(s.Describe()))
	}
	return table(a.printer, ticks, "UTC\tLOCAL\tWHEN", func(t time.Time) []string {
		return []string{t.Format(time.RFC3339Nano), t.In(expr.Zone()).Format("Mon 2 Jan 2006 15:04:05 MST"), relative(t)}
	})
}
