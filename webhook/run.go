package webhook

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// lastSave is how long a leader has, after the grace period, to save its cursor.
const lastSave = 2 * time.Second

// Run takes a share of leading the topics and the webhooks, until ctx ends. It
// sits out outages of etcd, and fails early only if the store is closed or etcd
// denies it.
//
// To stop, it starts no more calls, gives those under way [Config.Grace] to finish,
// saves the cursors and resigns. A registry can run again after it has stopped.
func (r *Registry) Run(ctx context.Context) error {
	group, err := election.NewGroup((*store.Store)(r.db), groupName,
		election.GroupConfig{Grace: r.grace + lastSave + time.Second, Offers: append(slices.Clone(r.ring.IDs()), r.client.Reach())})
	if err != nil {
		return err
	}
	if r.running.Swap(true) {
		return check.Refuse("the registry is already running")
	}
	defer r.running.Store(false)
	defer r.client.CloseIdle()

	// Add fails only with the store, and then so does the group.
	var v *view
	v = newView(r.db, func(s subscriber) {
		h := *s.hook
		w := r.Webhook(h.name)
		if !h.active() {
			group.Remove(w.election(h))
			return
		}
		incarnation := h.incarnation
		duty := election.Duty{Lead: func(ctx context.Context, term *election.Term) error { return w.lead(ctx, term, v, incarnation) }}
		duty.Needs = r.needs(s)
		_ = group.Add(w.election(h), duty)
	})
	topics := gates(r.db).Mirror(r.db.Feeds(), func(g gate.Gate) {
		e := election.Bound(kv.Hide[store.Owner](g.Ref(r.db)), "number")
		if g.Incarnation == 0 || g.Value == gate.Deleting {
			group.Remove(e)
			return
		}
		_ = group.Add(e, election.Duty{Lead: func(ctx context.Context, term *election.Term) error { return r.Topic(g.Name).lead(ctx, term, v) }})
	})

	// Leaders need the view while they drain, so it stops last.
	tasks, ctx := errgroup.WithContext(ctx)
	viewing, stopViewing := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() error { return v.feed.Run(viewing) })
	tasks.Go(func() error { return topics.Run(ctx) })
	tasks.Go(func() error { return r.db.Feeds().Allowance(v.setAllowance).Run(ctx) })
	if keys := r.ring.IDs(); len(keys) > 0 {
		tasks.Go(func() error { return r.followPeers(keys[0], v.setMayEncrypt).Run(ctx) })
	}
	tasks.Go(func() error {
		defer stopViewing()
		return group.Run(ctx)
	})
	return tasks.Wait()
}
