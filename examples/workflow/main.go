// Workflow fulfils two orders. Its node stops in the middle of the first, and another node finishes the run without
// charging the card again. While the second waits, new code is deployed, and the order is then cancelled and refunded.
// The workflow itself is in order.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/workflow"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	etcd, err := embedded.Start(ctx, embedded.Config{}) // in production: store.Dial
	if err != nil {
		return err
	}
	defer etcd.Close()
	if err := outliveANode(ctx, etcd); err != nil {
		return err
	}
	fmt.Println()
	return outliveADeploy(ctx, etcd)
}

func outliveANode(ctx context.Context, etcd *embedded.Etcd) error {
	provider := &cards{}
	packing := make(chan struct{}, 1)
	first, err := startNode(ctx, etcd, &shop{node: "node a", cards: provider, packing: packing})
	if err != nil {
		return err
	}
	defer first.stop()
	order := Order{ID: "o-1", Cents: 4200}
	if _, err := first.jobs.Enqueue(ctx, fulfil.Job(order).With(scheduler.Options{ID: order.ID})); err != nil {
		return err
	}
	<-packing
	fmt.Println("node a stops")
	if err := first.stop(); err != nil {
		return err
	}

	second, err := startNode(ctx, etcd, &shop{node: "node b", cards: provider})
	if err != nil {
		return err
	}
	defer second.stop()
	job := second.jobs.Queue("").Job(order.ID)
	if err := shipped.Send(ctx, job, "DHL-7"); err != nil {
		return err
	}
	receipt, err := fulfil.Wait(ctx, job)
	if err != nil {
		return err
	}
	fmt.Printf("%s has shipped as %s\n", order.ID, receipt.Tracking)

	if charges, refunds := provider.charges.Load(), provider.refunds.Load(); charges != 1 || refunds != 0 {
		return fmt.Errorf("the card was charged %d times, and refunded %d times", charges, refunds)
	}
	fmt.Println("The card was charged once: no recorded step ran again.")
	return nil
}

func outliveADeploy(ctx context.Context, etcd *embedded.Etcd) error {
	provider := &cards{}
	old, err := startNode(ctx, etcd, &shop{node: "node c", cards: provider})
	if err != nil {
		return err
	}
	defer old.stop()
	order := Order{ID: "o-2", Cents: 1500}
	receipt, err := old.jobs.Enqueue(ctx, fulfil.Job(order).With(scheduler.Options{ID: order.ID}))
	if err != nil {
		return err
	}
	if err := untilWaiting(ctx, receipt.JobRef); err != nil {
		return err
	}
	fmt.Printf("%s waits for its shipment; a release with a new first step replaces node c\n", order.ID)
	if err := old.stop(); err != nil {
		return err
	}

	deployed, err := startNode(ctx, etcd, &shop{node: "node d", cards: provider, checksFraud: true})
	if err != nil {
		return err
	}
	defer deployed.stop()
	job := deployed.jobs.Queue("").Job(order.ID)
	fmt.Printf("%s is cancelled\n", order.ID)
	if err := job.Cancel(ctx); err != nil {
		return err
	}
	if _, err := job.Wait(ctx); err != nil {
		return err
	}
	if charges, refunds := provider.charges.Load(), provider.refunds.Load(); charges != 1 || refunds != 1 {
		return fmt.Errorf("the card was charged %d times, and refunded %d times", charges, refunds)
	}
	fmt.Println("The card was refunded once: the deploy did not hide the undo.")
	return nil
}

func untilWaiting(ctx context.Context, run scheduler.JobRef) error {
	for {
		info, err := run.Get(ctx)
		if err != nil || info.State == scheduler.Waiting {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// A node stands for one process.
type node struct {
	jobs *scheduler.Scheduler
	stop func() error
}

func startNode(ctx context.Context, etcd *embedded.Etcd, s *shop) (node, error) {
	n, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Store: store.Config{Node: s.node}, Jobs: scheduler.Config{Grace: time.Millisecond}})
	if err != nil {
		return node{}, err
	}
	s.ledger = store.NewCollection[int](n.Store, "ledger")
	code := s.fulfil
	if s.checksFraud {
		code = s.fulfilAfterFraudCheck
	}
	err = errors.Join(workflow.Handle(n.Jobs, fulfil, code), scheduler.Handle(n.Jobs, refund, s.cards.refund))
	if err != nil {
		return node{}, errors.Join(err, n.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- n.Run(ctx) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-stopped, n.Close())
	})
	return node{jobs: n.Jobs, stop: stop}, nil
}
