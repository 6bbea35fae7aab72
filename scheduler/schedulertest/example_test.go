package schedulertest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

var pay = scheduler.NewKind[string]("pay")

func ExampleRun() {
	ledger := store.NewCollection[int](nil, "ledger")
	handler := func(_ context.Context, job *scheduler.Attempt, order string) error {
		if job.Number() == 1 {
			return scheduler.Snooze(time.Minute)
		}
		job.OnSuccess(ledger.Create(order, 100))
		return nil
	}

	first := schedulertest.Run(context.Background(), handler, pay.Job("o-1"), schedulertest.Options{})
	second := schedulertest.Run(context.Background(), handler, pay.Job("o-1"), schedulertest.Options{Number: 2})
	fmt.Println(first.Snoozed, first.Wait)
	fmt.Println(second.Err, second.Staged)
	// Output:
	// true 1m0s
	// <nil> [create ledger "o-1"]
}
