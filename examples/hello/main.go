// Hello runs one job, and exits.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

var invoice = scheduler.NewKind[string]("invoice")

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	etcd, err := embedded.Start(ctx, embedded.Config{}) // a throwaway etcd, inside this process
	if err != nil {
		return err
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client()})
	if err != nil {
		return err
	}
	defer node.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = scheduler.Handle(node.Jobs, invoice, func(_ context.Context, _ *scheduler.Attempt, order string) error {
		fmt.Println(order, "is invoiced")
		stop()     // a service would go on
		return nil // an error would have the job retried
	})
	if err != nil {
		return err
	}
	if _, err := node.Jobs.Enqueue(ctx, invoice.Job("o-1")); err != nil {
		return err
	}
	return node.Run(ctx) // works jobs until ctx ends
}
