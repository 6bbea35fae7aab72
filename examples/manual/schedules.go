package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/scheduler"
)

var salesReport = scheduler.NewKind[string]("sales-report")

func scheduleReport(ctx context.Context, jobs *scheduler.Scheduler) error {
	err := scheduler.Handle(jobs, salesReport, func(_ context.Context, job *scheduler.Attempt, to string) error {
		fmt.Println("the report of", job.ScheduledAt(), "goes to", to)
		return nil
	})
	if err != nil {
		return err
	}
	return jobs.PutSchedule(ctx, scheduler.Schedule{
		Name:   "sales-report",
		Cron:   "0 6 * * MON-FRI",
		Zone:   "Europe/Berlin",
		Job:    salesReport.Job("board"),
		Missed: scheduler.MissedAll, // after an outage, make up every report
	})
}
