// Hello runs one job, and exits.
package main

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	etcd := must(embedded.Start(ctx, embedded.Config{})) // in production: store.Dial
	defer etcd.Close()
	st := must(store.Open(ctx, etcd.Client(), store.Config{}))
	defer st.Close()

	jobs, ledger := must(scheduler.New(st, scheduler.Config{})), store.NewCollection[string](st, "ledger")
	invoice := scheduler.NewKind[string]("invoice")
	must(0, scheduler.Handle(jobs, invoice, func(_ context.Context, job *scheduler.Attempt, order string) error {
		job.OnSuccess(ledger.Create(order, "invoiced")) // commits with the job's success, or not at all
		stop()
		return nil
	}))
	must(jobs.Enqueue(ctx, invoice.Job("o-1")))
	must(0, jobs.Run(ctx)) // until ctx ends; then it drains
	fmt.Println("o-1 is", must(ledger.Get(context.Background(), "o-1")).Value)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
