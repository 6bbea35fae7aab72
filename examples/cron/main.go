// Cron declares a service's schedules, previews one across a change of daylight
// saving, and watches another tick. It starts an embedded etcd.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

type report struct{ Title string }

var (
	sendReport = scheduler.NewKind[report]("send-report")

	nightly = scheduler.Schedule{
		Name:   "nightly",
		Cron:   "30 2 * * *",
		Zone:   "Europe/Berlin",
		Job:    sendReport.Job(report{Title: "sales"}),
		Jitter: time.Minute,
		Missed: scheduler.MissedAll,
	}
	pulse = scheduler.Schedule{Name: "pulse", Cron: "@every 1s", Job: sendReport.Job(report{Title: "pulse"})}
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ticks, err := nightly.Preview(time.Date(2027, 3, 27, 0, 0, 0, 0, time.UTC), 3)
	if err != nil {
		return err
	}
	berlin, err := time.LoadLocation(nightly.Zone)
	if err != nil {
		return err
	}
	fmt.Println("Berlin has no 02:30 on 28 March 2027. The nightly report still runs once:")
	for _, tick := range ticks {
		fmt.Println(" ", tick.In(berlin).Format("2 Jan 15:04 MST"))
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client()})
	if err != nil {
		return err
	}
	defer node.Close()

	// Call this at each start. Schedules that a later version leaves out are removed.
	if err := node.Jobs.DeclareSchedules(ctx, "reports", nightly, pulse); err != nil {
		return err
	}
	err = scheduler.Handle(node.Jobs, sendReport, func(ctx context.Context, job *scheduler.Attempt, r report) error {
		info, err := node.Jobs.Queue(job.Queue()).Schedule(job.Schedule()).Get(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("Tick %d of %q, for %s: sending the %s report.\n", info.Status.Ticks, info.Name, job.ScheduledAt().Format(time.TimeOnly), r.Title)
		if info.Status.Ticks >= 3 {
			stop()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return node.Run(ctx)
}
