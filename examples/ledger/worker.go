package main

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

type payment struct {
	Account string
	Cents   int
}

var deposit = scheduler.NewKind[payment]("deposit")

// A bank is one process's access to the balances and the jobs.
type bank struct {
	store    *store.Store
	balances *store.Collection[int]
	jobs     *scheduler.Scheduler
}

func openBank(ctx context.Context, client *clientv3.Client) (bank, error) {
	st, err := store.Open(ctx, client, store.Config{LeaseTTL: 2 * time.Second})
	if err != nil {
		return bank{}, err
	}
	jobs, err := scheduler.New(st, scheduler.Config{Capacity: 2})
	return bank{store: st, balances: store.NewCollection[int](st, "balances"), jobs: jobs}, err
}

// deposit may run many times for one payment. The new balance is only staged, so it
// is stored once: with the job's success, under the attempt's fence.
func (b bank) deposit(ctx context.Context, job *scheduler.Attempt, p payment) error {
	balance, err := b.balances.Get(ctx, p.Account)
	if err != nil {
		return err
	}
	balance.Value += p.Cents
	job.OnSuccess(b.balances.Update(balance))
	time.Sleep(20 * time.Millisecond) // other work, during which the process may die
	return nil
}

func work(ctx context.Context, endpoint string) error {
	client, err := store.Dial(clientv3.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	defer client.Close()
	b, err := openBank(ctx, client)
	if err != nil {
		return err
	}
	defer b.store.Close()
	if err := scheduler.Handle(b.jobs, deposit, b.deposit); err != nil {
		return err
	}
	return b.jobs.Run(ctx)
}
