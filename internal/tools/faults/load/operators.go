package load

import (
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
)

// This is the load of people with keys. They try whatever they like, on a queue whose dead letters nothing else may delete.

// A desk is what the load keeps for them.
type desk struct {
	keys    []heldKey
	tickets []string // the ids of the latest jobs in their queue
}

type heldKey struct {
	name   string
	client *client.Client
}

const (
	keysHeld    = 5
	ticketsKept = 4
)

var holders = []api.Identity{
	{Role: api.AdminRole},
	{Role: api.AdminRole, Scope: api.Scope{Queues: []string{check.Desk}}},
	{Role: api.AdminRole, Scope: api.Scope{Queues: []string{unlimited}}},
	{Role: api.OperatorRole},
	{Role: api.OperatorRole, Scope: api.Scope{Queues: []string{unlimited}}},
	{Role: api.ViewerRole},
	{Role: api.ProducerRole},
}

func (n *Node) setUpDesk(ctx context.Context) {
	insist(ctx, func() error {
		return n.jobs.Queue(check.Desk).Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1}, Dedup: time.Second})
	})
}

// changeKeys makes a key, and revokes the oldest. That one is kept for some more tries, if it is known to be revoked.
func (n *Node) changeKeys(ctx context.Context) {
	root := clientOf(n.door, rootToken.Secret)
	holder := pick(n, holders...)
	holder.Name = n.name()
	if key, err := client.Call(ctx, root, api.KeysCreate, api.NewKey{Identity: holder}); err == nil {
		n.keys = append(n.keys, heldKey{name: holder.Name, client: clientOf(n.door, key.Token)})
	}
	if len(n.keys) <= keysHeld {
		return
	}
	n.keys = n.keys[1:]
	if _, err := client.Call(ctx, root, api.KeysRevoke, api.Named{Name: n.keys[0].name}); err != nil {
		n.keys = slices.Delete(n.keys, 0, 1)
	}
}

// openTicket enqueues a job that soon becomes a dead letter, or one that waits long enough to be cancelled.
func (n *Node) openTicket(ctx context.Context) {
	o := scheduler.Options{Queue: check.Desk, ID: n.name()}
	job := pick(n, poison.Job(0), part.Job(false).With(scheduler.Options{After: 3 * time.Second}))
	receipt, err := n.jobs.Enqueue(ctx, job.With(o))
	n.told(check.Enqueued, jobKey(check.Desk, o.ID), 0, duplicate(receipt.Outcome, err))
	n.tickets = append(n.tickets[max(len(n.tickets)-ticketsKept, 0):], o.ID)
}

// operate has the holder of some key read, cancel or delete one of those jobs.
func (n *Node) operate(ctx context.Context) {
	if len(n.keys) == 0 || n.random.IntN(4) == 0 {
		n.changeKeys(ctx)
	}
	if len(n.tickets) == 0 || n.random.IntN(2) == 0 {
		n.openTicket(ctx)
	}
	if len(n.keys) == 0 {
		return
	}
	key := pick(n, n.keys...)
	name := api.JobName{InQueue: api.InQueue{Queue: check.Desk}, ID: pick(n, n.tickets...)}
	report := func(kind check.Kind) {
		n.report(check.Report{Kind: kind, Name: jobKey(check.Desk, name.ID), ID: key.name})
	}
	if job, err := client.Call(ctx, key.client, api.JobsGet, api.JobLookup{JobName: name}); err == nil && len(job.Args) > 0 {
		report(check.SawArguments)
	}
	if n.random.IntN(2) == 0 {
		report(check.Cancels)
		_, _ = client.Call(ctx, key.client, api.JobsCancel, api.JobRef{JobName: name})
		return
	}
	report(check.Deletes)
	_, _ = client.Call(ctx, key.client, api.JobsDelete, api.JobDeletion{JobRef: api.JobRef{JobName: name, IfState: scheduler.Failed}})
}
