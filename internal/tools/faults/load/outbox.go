package load

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tenure/tenure/internal/service/relay"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
)

// OrdersTable has the key in etcd of each job and event that a transaction has added to the outbox. Those of one line were committed
// one after the other, with one concurrency key.
const OrdersTable = "CREATE TABLE orders (number serial, key text NOT NULL, line text NOT NULL)"

// smallTenant is often full.
const smallTenant = "small"

// shop is what the load keeps for its outbox.
type shop struct {
	outbox postgres.Outbox
	line   string
	slow   *sql.Tx // a transaction that stays open over several calls
}

// openRelay returns nil if the node stops first. The outbox's queue forgets its jobs at once, so no id hides a row that is stored twice.
func (n *Node) openRelay(ctx context.Context) (r *relay.Relay) {
	if n.Blobs != "" {
		n.outbox.MasterKey = bareKey{}
	}
	insist(ctx, func() error {
		queue := n.jobs.Queue(check.Outbox)
		return errors.Join(
			queue.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1}}),
			queue.Tenant(smallTenant).Configure(ctx, scheduler.TenantConfig{MaxBacklog: 3}))
	})
	insist(ctx, func() (err error) {
		r, err = relay.Open(ctx, n.jobs, n.hooks, relay.Config{DB: n.Outbox})
		return err
	})
	return r
}

// transact commits a few jobs and an event, or rolls them back.
func (n *Node) transact(ctx context.Context) {
	if n.line == "" {
		n.line = n.name()
	}
	tx, err := n.Outbox.BeginTx(ctx, nil)
	if err != nil {
		return
	}
	defer func() { _ = tx.Rollback() }()
	if n.addOrders(ctx, tx, n.line) == nil && n.random.IntN(5) != 0 && tx.Commit() != nil {
		n.line = "" // that commit may still land, after the next
	}
}

// transactSlowly begins a transaction, or commits the one that it began before.
func (n *Node) transactSlowly(ctx context.Context) {
	if n.slow != nil {
		_ = n.slow.Commit() // the table shows it
		n.slow = nil
		return
	}
	tx, err := n.Outbox.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return
	}
	if n.addOrders(ctx, tx, n.name()) != nil {
		_ = tx.Rollback()
		return
	}
	n.slow = tx
}

func (n *Node) addOrders(ctx context.Context, tx *sql.Tx, line string) error {
	note := func(key, line string) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO orders (key, line) VALUES ($1, $2)", key, line)
		return err
	}
	for range pick(n, 1, 2, 6) {
		job := tick.Job(pick(n, 0, 0, 40)).With(scheduler.Options{Queue: check.Outbox, Key: line, Tenant: pick(n, "", smallTenant)})
		receipt, err := n.outbox.Enqueue(ctx, tx, job)
		if err == nil {
			err = note(jobKey(check.Outbox, receipt.ID), line)
		}
		if err != nil {
			return err
		}
	}
	receipt, err := n.outbox.Publish(ctx, tx, event(check.Outbox+"-"+n.name()))
	if err != nil {
		return err
	}
	return note("events/"+check.Topic+"/payloads/"+receipt.ID, line+" events")
}
