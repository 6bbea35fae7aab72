// Manual runs the samples of the README and the docs, each on an etcd of its own. Each file is one page's.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

type sample func(context.Context, *store.Store, *scheduler.Scheduler) error

func onJobs(f func(context.Context, *scheduler.Scheduler) error) sample {
	return func(ctx context.Context, _ *store.Store, jobs *scheduler.Scheduler) error { return f(ctx, jobs) }
}

func main() {
	for _, s := range []sample{
		onJobs(readme),
		onJobs(welcome),
		onJobs(retryDeadLetters),
		onJobs(scheduleReport),
		onJobs(invoiceJune),
		onJobs(invoiceTonight),
		onJobs(shareFairly),
		onJobs(insertInChunks),
		notifyCustomers,
		lead,
	} {
		if err := run(s); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("Every sample has run.")
}

// run calls a sample while a node is running.
func run(s sample) error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	if err := os.Setenv("TENURE_ENDPOINTS", etcd.Endpoint()); err != nil {
		return err
	}
	node, err := tenure.Open(ctx, tenure.Config{})
	if err != nil {
		return err
	}
	defer node.Close()
	return tenure.Run(ctx, node.Run, func(ctx context.Context) error {
		defer stop()
		return s(ctx, node.Store, node.Jobs)
	})
}
