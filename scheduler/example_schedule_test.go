package scheduler_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/scheduler"
)

func ExampleSchedule_Describe() {
	fromAWS := scheduler.Schedule{Cron: "15 6 ? * 2-6 *", Dialect: scheduler.DialectAWS, Zone: "Europe/Berlin"}
	fmt.Println(fromAWS.Describe())
	// Output: At 06:15, Monday to Friday, Europe/Berlin
}

func ExampleSchedule_Warnings() {
	for _, warning := range (scheduler.Schedule{Cron: "0 */36 * * *"}).Warnings() {
		fmt.Println(warning)
	}
	// Output: the step of 36 is beyond the hour field, so only its first value is left. With the dialect tenure it means: At 00:00, UTC. For that interval, write "@every 36h"
}

func ExampleSchedule_recurrenceRule() {
	everySecondTuesday := scheduler.Schedule{
		Cron:  "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU",
		Start: time.Date(2027, time.January, 5, 9, 0, 0, 0, time.UTC),
	}
	ticks, err := everySecondTuesday.Preview(everySecondTuesday.Start, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, tick := range ticks {
		fmt.Println(tick.Format(time.DateTime))
	}
	// Output:
	// 2027-01-19 09:00:00
	// 2027-02-02 09:00:00
}

func ExampleCalendarRef() {
	ctx, _, jobs, stop := run(scheduler.Config{})
	defer stop()
	holidays := scheduler.Calendar{Dates: []string{"2099-12-24", "2099-12-25"}}
	if err := jobs.Queue("").Calendar("holidays").Put(ctx, holidays); err != nil {
		log.Panic(err)
	}
	payday := scheduler.Schedule{
		Name:     "payday",
		Cron:     "0 9 25 * *",
		Calendar: "holidays",
		Blocked:  scheduler.BlockedPrevious,
		Job:      sendEmail.Job(Email{To: "all"}),
	}
	if err := jobs.PutSchedule(ctx, payday); err != nil {
		log.Panic(err)
	}
	fmt.Println(payday.Describe())
	// Output: At 09:00, on day 25 of the month, UTC, moved to the previous day that is free in calendar holidays
}
