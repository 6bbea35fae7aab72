package tenure_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

type Invoice struct{ Order string }

var sendInvoice = scheduler.NewKind[Invoice]("send-invoice")

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{}) // in production: store.Dial
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()
	jobs, err := scheduler.New(st, scheduler.Config{})
	if err != nil {
		log.Panic(err)
	}

	ledger := store.NewCollection[string](st, "ledger")
	unhandled := scheduler.Handle(jobs, sendInvoice, func(_ context.Context, job *scheduler.Attempt, inv Invoice) error {
		job.OnSuccess(ledger.Create(inv.Order, "invoiced")) // commits with the job's success, or not at all
		fmt.Println("invoicing", inv.Order)
		stop()
		return nil
	})
	_, err = jobs.Enqueue(ctx, sendInvoice.Job(Invoice{Order: "o-1"}))
	if err := errors.Join(unhandled, err); err != nil {
		log.Panic(err)
	}
	if err := jobs.Run(ctx); err != nil { // until ctx ends; then it drains
		log.Panic(err)
	}
	// Output: invoicing o-1
}
