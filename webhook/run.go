package webhook

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/sender"
	"github.com/tenure/tenure/internal/hooks/topic"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/store"
)

// Run takes a share of leading the topics and the webhooks, until ctx ends. It
// sits out outages of etcd, and fails early only if the store is closed or etcd
// denies it.
//
// To stop, it starts no more calls, gives those under way [Config.Grace] to finish,
// saves the cursors and resigns. A registry can run again after it has stopped.
func (r *Registry) Run(ctx context.Context) error {
	caller := r.caller
	caller.PayloadReach = r.payloads().Reach(ctx)
	groupConfig := election.GroupConfig{Grace: r.grace + sender.LastSave + time.Second, Offers: caller.Offers()}
	group, err := election.NewGroup((*store.Store)(r.db), groupName, groupConfig)
	if err != nil {
		return err
	}
	if r.running.Swap(true) {
		return check.Refuse("the registry is already running")
	}
	defer r.running.Store(false)
	defer r.caller.Client.CloseIdle()

	c := &campaigns{r: r, caller: caller, group: group, archive: history.NewFollower(r.db)}
	c.mirror = mirror.New(r.db.Feeds(), r.db.Root(), r.db.Process().Log, c.webhookChanged)
	topics := schema.Gates(r.db.Root()).Mirror(r.db.Feeds(), c.topicChanged)

	// Leaders need the mirror while they drain, so it stops last.
	tasks, ctx := errgroup.WithContext(ctx)
	mirrorCtx, stopMirror := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() error { return c.mirror.Feed.Run(mirrorCtx) })
	tasks.Go(func() error { return topics.Run(ctx) })
	tasks.Go(func() error { return c.archive.Run(ctx) })
	tasks.Go(func() error { return r.payloads().Run(ctx) })
	if keys := r.caller.Ring.IDs(); len(keys) > 0 {
		tasks.Go(func() error { return r.followPeers(keys[0], c.mirror.SetMayEncrypt).Run(ctx) })
	}
	tasks.Go(func() error {
		defer stopMirror()
		return group.Run(ctx)
	})
	return tasks.Wait()
}

// campaigns keeps one run in the election of each topic and each active webhook. Adding to the
// group fails only with the store, and then so does the group.
type campaigns struct {
	r       *Registry
	caller  sender.Caller
	group   *election.Group
	mirror  *mirror.Mirror
	archive *history.Follower
	cache   sender.Cache
}

func (c *campaigns) topicChanged(g gate.Gate) {
	db := c.r.db
	e := election.Bound(kv.Hide[store.Owner](g.Ref(db)), "number")
	if g.Incarnation == 0 || g.Value == gate.Deleting {
		c.group.Remove(e)
		return
	}
	lead := func(ctx context.Context, term *election.Term) error {
		return topic.Lead(ctx, topic.Config{DB: db, Mirror: c.mirror, Archive: c.archive, Clock: c.r.caller.Clock}, g.Name, term)
	}
	_ = c.group.Add(e, election.Duty{Lead: lead})
}

func (c *campaigns) webhookChanged(w mirror.Webhook) {
	r := c.r
	e := sender.Election(r.db, w.Hook)
	if !w.Hook.Active() {
		c.group.Remove(e)
		return
	}
	name := w.Hook.Name
	incarnation := w.Hook.Incarnation
	lead := func(ctx context.Context, term *election.Term) error {
		cfg := sender.Config{Caller: c.caller, DB: r.db, Mirror: c.mirror, Cache: &c.cache, Archive: c.archive, Grace: r.grace}
		return sender.Lead(ctx, cfg, name, incarnation, term)
	}
	_ = c.group.Add(e, election.Duty{Lead: lead, Needs: c.caller.Needs(w)})
}
