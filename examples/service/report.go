package main

import (
	"context"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// A Report sums up all orders so far. It is stored under the instant of its tick.
type Report struct {
	Orders int
	Cents  int64
}

var (
	writeReport = scheduler.NewKind[struct{}]("write-report")

	nightly = scheduler.Schedule{Name: "nightly-report", Cron: "30 2 * * *", Zone: "Europe/Berlin", Job: writeReport.Job(struct{}{})}
)

func (s *shop) report(ctx context.Context, job *scheduler.Attempt, _ struct{}) error {
	var report Report
	for order, err := range s.orders.List(ctx, "") {
		if err != nil {
			return err
		}
		report.Orders++
		report.Cents += order.Value.Cents
	}
	job.OnSuccess(s.reports.Create(job.ScheduledAt().Format(time.RFC3339), report))
	return nil
}
