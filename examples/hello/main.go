// Hello runs one job, and exits.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	etcd, err := embedded.Start(ctx, embedded.Config{}) // in production, leave this and the Client out
	if err != nil {
		return err
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client()})
	if err != nil {
		return err
	}
	defer node.Close()

	working, stop := context.WithCancel(ctx)
	defer stop()
	ledger := store.NewCollection[string](node.Store, "ledger")
	invoice := scheduler.NewKind[string]("invoice")
	err = scheduler.Handle(node.Jobs, invoice, func(_ context.Context, job *scheduler.Attempt, order string) error {
		job.OnSuccess(ledger.Create(order, "invoiced")) // commits with the job's success, or not at all
		stop()
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := node.Jobs.Enqueue(ctx, invoice.Job("o-1")); err != nil {
		return err
	}
	if err := node.Run(working); err != nil { // until stop is called; then it drains
		return err
	}

	entry, err := ledger.Get(ctx, "o-1")
	if err != nil {
		return err
	}
	fmt.Println("o-1 is", entry.Value)
	return nil
}
