// Ledger keeps balances exact while the processes that update them are killed. It
// starts an embedded etcd, and runs copies of itself as the workers.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

var accounts = []string{"ann", "bob", "cy", "dee"}

func main() {
	endpoint := flag.String("work", "", "be a worker, on the etcd at this address")
	flag.Parse()
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	var err error
	if *endpoint != "" {
		err = work(ctx, *endpoint)
	} else {
		err = run(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	b, err := openBank(ctx, etcd.Client())
	if err != nil {
		return err
	}
	defer b.store.Close()

	for _, account := range accounts {
		if _, err := b.store.Commit(ctx, b.balances.Create(account, 0)); err != nil {
			return err
		}
	}
	var deposits []scheduler.Job
	due := map[string]int{}
	for i := range 200 {
		p := payment{Account: accounts[i%len(accounts)], Cents: 1 + i}
		// The key runs one account's deposits one at a time, so that they do not conflict.
		deposits = append(deposits, deposit.Job(p).With(scheduler.Options{Key: p.Account}))
		due[p.Account] += p.Cents
	}
	receipts, err := b.jobs.EnqueueMany(ctx, deposits)
	if err != nil {
		return err
	}
	if err := workAndKill(ctx, etcd.Endpoint(), receipts); err != nil {
		return err
	}

	for balance, err := range b.balances.List(ctx, "") {
		if err != nil {
			return err
		}
		fmt.Printf("  %s has %d cents, and paid in %d\n", balance.Name, balance.Value, due[balance.Name])
		if balance.Value != due[balance.Name] {
			return fmt.Errorf("the balance of %s is wrong", balance.Name)
		}
	}
	fmt.Println("Every balance is exact.")
	return nil
}

// workAndKill keeps two workers running, and replaces the older at every fiftieth
// deposit.
func workAndKill(ctx context.Context, endpoint string, receipts []scheduler.Receipt) error {
	var workers []*exec.Cmd
	kill := func() {
		_ = workers[0].Process.Kill() // it may have died by itself
		_ = workers[0].Wait()
		workers = workers[1:]
	}
	defer func() {
		for len(workers) > 0 {
			kill()
		}
	}()
	lost := 0
	for i, receipt := range receipts {
		if i > 0 && i%50 == 0 {
			fmt.Printf("After %d deposits we kill process %d.\n", i, workers[0].Process.Pid)
			kill()
		}
		for len(workers) < 2 {
			worker := exec.CommandContext(ctx, os.Args[0], "-work", endpoint)
			worker.Stderr = os.Stderr
			if err := worker.Start(); err != nil {
				return err
			}
			workers = append(workers, worker)
		}
		job, err := receipt.Wait(ctx)
		if err != nil {
			return err
		}
		lost += job.Lost
	}
	fmt.Printf("All %d deposits are done. %d attempts died with their process, and were run again.\n", len(receipts), lost)
	return nil
}
