package main

import (
	"context"

	"github.com/tenure/tenure/scheduler"
)

func addReport(ctx context.Context, s *shop) error {
	return s.jobs.PutSchedule(ctx, scheduler.Schedule{
		Name: "daily-report",
		Cron: "0 6 * * *",
		Zone: "Europe/Berlin",
		Job:  sendEmail.Job(Email{To: "board", Subject: "Yesterday's sales"}),
	})
}
