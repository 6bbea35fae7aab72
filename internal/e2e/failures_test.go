package e2e_test

// Each test here stages, step by step, a failure that a real system had.

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A clean-up job deletes the keys of an election, since they look unused.
func TestTwoLeaders(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a", Timeout: Patience})
	e := election.New(st, "sender")
	old := Must(e.Campaign(Context(t)))(t)
	wins := make(chan *election.Term, 3)
	for i, name := range []string{"b", "c", "d"} {
		waiter := election.New(etcd.Store(name), "sender")
		go func() {
			term, err := waiter.Campaign(Context(t))
			assert.NoError(t, err)
			wins <- term
		}()
		Until(t, "it is in line", func() bool { return len(etcd.Keys(e.Prefix())) == i+2 })
	}

	// The leader hears nothing of it, and one of the others wins.
	link.Hold(proxy.Replies)
	etcd.Delete(e.Prefix())
	next := Receive(t, wins)
	Until(t, "the rest are in line again", func() bool { return len(etcd.Keys(e.Prefix())) == 3 })
	require.Empty(t, wins)
	require.NoError(t, old.Context().Err())

	// So it sends an item, and etcd refuses that.
	history := etcd.Record()
	sending := Go(func() error {
		_, err := old.Commit(Context(t), store.NewCollection[string](st, "sent").Create("item", "a"))
		return err
	})
	Until(t, "its commit has reached etcd", func() bool { return len(history("/lanes/")) > 0 })
	link.Mend()
	require.ErrorIs(t, Receive(t, sending), store.ErrFenced)
	require.Empty(t, history("/sent/"))
	require.ErrorIs(t, context.Cause(old.Context()), election.ErrDeposed)

	// A leader that does hear of it needs no commit to find out.
	for last := old; ; last, next = next, Receive(t, wins) {
		require.Greater(t, next.Token(), last.Token())
		require.NoError(t, next.Check(Context(t)))
		keys := Must(etcd.Client().Get(Context(t), e.Prefix(), clientv3.WithFirstCreate()...))(t)
		etcd.Delete(string(keys.Kvs[0].GetKey()))
		Receive(t, next.Context().Done())
		require.ErrorIs(t, context.Cause(next.Context()), election.ErrDeposed)
		if keys.Count == 1 {
			break
		}
	}
}

// The same steps with etcd's own election, which is why the library has its own.
func TestTwoLeadersWithEtcdsOwnElection(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	wins := make(chan *concurrency.Session, 4)
	for i := range 4 {
		session := Must(concurrency.NewSession(etcd.Client()))(t)
		t.Cleanup(session.Orphan)
		go func() {
			assert.NoError(t, concurrency.NewElection(session, "/sender").Campaign(Context(t), "node"))
			wins <- session
		}()
		Until(t, "it is in line", func() bool { return len(etcd.Keys("/sender/")) == i+1 })
	}
	winners := []*concurrency.Session{Receive(t, wins)}
	require.Empty(t, wins)

	etcd.Delete("/sender/")
	for range 3 {
		winners = append(winners, Receive(t, wins))
	}
	for _, session := range winners {
		require.NoError(t, session.Ctx().Err(), "all four believe that they lead")
	}
}

// Everything is registered from many goroutines, while and after the process starts.
func TestLateRegistration(t *testing.T) {
	t.Parallel()
	etcd, crm := Start(t), newReceiver(t)
	n, wrapped := newNode(t, etcd, store.Config{Node: "a"}), sync.Map{}
	n.jobs = Must(scheduler.New(n.st, scheduler.Config{Middleware: []scheduler.Middleware{
		func(ctx context.Context, job *scheduler.Attempt, next func(context.Context) error) error {
			wrapped.Store(job.Kind(), true)
			return next(ctx)
		},
	}}))(t)
	group := Must(election.NewGroup(n.st, "features", election.GroupConfig{}))(t)

	register := func(i int) {
		name, ctx, led := fmt.Sprint("feature-", i), Context(t), make(chan struct{})
		kind := scheduler.NewKind[int](name).With(scheduler.Options{Queue: name})
		assert.NoError(t, crm.Add(crm.route("/"+name)))
		_, err := n.hooks.Create(ctx, webhook.Spec{Name: name, Topic: name, URL: crm.url + "/" + name, Secret: secret})
		assert.NoError(t, err)
		assert.NoError(t, scheduler.Handle(n.jobs, kind, func(_ context.Context, job *scheduler.Attempt, _ int) error {
			job.OnSuccess(n.hooks.PublishWrite(webhook.Event{Topic: name, Type: "ran"}))
			return nil
		}))
		assert.NoError(t, n.jobs.PutSchedule(ctx, scheduler.Schedule{Name: name, Cron: "@every 1s", MaxTicks: 1, Job: kind.Job(0)}))
		assert.NoError(t, group.Add(election.New(n.st, name), election.Duty{Lead: func(ctx context.Context, _ *election.Term) error {
			close(led)
			<-ctx.Done()
			return nil
		}}))

		// Each part works, and has had the set-up of its server.
		Receive(t, led)
		Until(t, "its event is delivered", func() bool { return Must(n.hooks.Webhook(name).Status(ctx))(t).Cursor == 1 })
		_, ok := wrapped.Load(name)
		assert.True(t, ok, "the middleware ran")
		assert.Equal(t, http.StatusUnauthorized, unsigned(t, crm.url+"/"+name))
	}
	var during, after sync.WaitGroup
	for i := range 8 {
		during.Go(func() { register(i) })
	}
	n.run(t)
	Run(t, group.Run)
	during.Wait()
	for i := range 8 {
		after.Go(func() { register(8 + i) })
	}
	after.Wait()

	require.ErrorContains(t, crm.Add(crm.route("/feature-0")), "already has a route")
	require.Error(t, scheduler.Handle(n.jobs, scheduler.NewKind[int]("feature-0"), func(context.Context, *scheduler.Attempt, int) error { return nil }))
}

// A process holds many terms. One feature is switched off, and later it all stops.
// Its leases outlast the test, so nothing here passes by their expiring.
func TestLeftoverLeases(t *testing.T) {
	t.Parallel()
	etcd, crm := Start(t), newReceiver(t)
	n := newNode(t, etcd, store.Config{Node: "a"}).pay(t, func(context.Context) error { return nil })
	feature := func(name string) (stop func() error) {
		group := Must(election.NewGroup(n.st, name, election.GroupConfig{}))(t)
		for i := range 300 {
			require.NoError(t, group.Add(election.New(n.st, fmt.Sprint(name, "-", i)), election.Duty{Lead: func(ctx context.Context, _ *election.Term) error {
				<-ctx.Done()
				return nil
			}}))
		}
		return Run(t, group.Run)
	}
	stopSearch, stopBilling := feature("search"), feature("billing")
	hook := crm.subscribe(t, n.run(t))
	n.enqueue(t, 1)
	crm.await(t, 1)
	Until(t, "it leads everything", func() bool { return len(etcd.Keys("/elections/")) == 603 })

	history := etcd.Record()
	require.NoError(t, stopSearch())
	require.Empty(t, etcd.Keys("search"))
	require.Empty(t, history("billing"), "though the features share leases")

	// Its connection drops just as it starts to let go.
	dropped := n.link.Hold(proxy.Requests)
	stops := []<-chan error{Go(stopBilling), Go(n.stop)}
	Receive(t, dropped)
	n.link.Hangup()
	for _, stopped := range stops {
		require.NoError(t, Receive(t, stopped))
	}
	require.Empty(t, etcd.Leased())
	require.EqualValues(t, 1, Must(hook.Status(Context(t)))(t).Cursor, "durable state stays")
	require.NoError(t, n.st.Close())
	require.Empty(t, Must(etcd.Client().Leases(Context(t)))(t).Leases)
}

// A controller rolls out two sets, and must not start on the second until the first
// is ready.
func TestStaleStatus(t *testing.T) {
	t.Parallel()
	type set struct{ Version, Replicas int }
	type readiness struct{ AllReady bool }
	st, ctx := Start(t).Store("a"), Context(t)
	sets := store.NewCollection[set](st, "sets")
	statuses := store.NewStatuses[readiness](sets)
	get := func(name string) store.Record[set] { return Must(sets.Get(ctx, name))(t) }
	Must(st.Commit(ctx, sets.Create("first", set{1, 3}), sets.Create("second", set{1, 3})))(t)
	before, second := get("first"), get("second")
	Must(st.Commit(ctx, statuses.Set(before, readiness{true})))(t)

	// "All ready" is about version 1, even when it is written after the edit.
	Must(sets.Modify(ctx, "first", func(s *set) error { s.Version = 2; return nil }))(t)
	Must(st.Commit(ctx, statuses.Set(before, readiness{true})))(t)
	stale := Must(statuses.Get(ctx, "first"))(t)
	require.Equal(t, []bool{true, false}, []bool{stale.Value.AllReady, stale.Fresh})

	waiting := Go(func() store.Status[readiness, set] { return Must(statuses.Wait(ctx, "first"))(t) })
	Must(st.Commit(ctx, statuses.Set(get("first"), readiness{true})))(t)
	fresh := Receive(t, waiting)
	require.Equal(t, []int64{2, 2}, []int64{fresh.Generation, fresh.Record.Generation})

	// Someone has scaled the second set since the controller read it.
	Must(sets.Modify(ctx, "second", func(s *set) error { s.Replicas = 9; return nil }))(t)
	second.Value.Version = 2
	_, err := st.Commit(ctx, fresh.Record.Unchanged(), sets.Update(second))
	require.ErrorIs(t, err, store.ErrConflict)
	require.Equal(t, set{1, 9}, get("second").Value)

	// And a status that was fresh does not license a write once its spec has moved on.
	Must(sets.Modify(ctx, "first", func(s *set) error { s.Version = 3; return nil }))(t)
	_, err = st.Commit(ctx, fresh.Record.Unchanged(), sets.Update(get("second")))
	require.ErrorIs(t, err, store.ErrConflict)
}

// A controller removes the last finalizer of a deleted object, and carries on with
// its loop, which makes sure that the object's children exist.
func TestBackFromTheDead(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	st := etcd.Store("a")
	apps := store.NewCollection[string](st, "apps")
	Must(st.Commit(ctx, apps.Create("shop", "v1", "clean-up")))(t)
	app := Must(apps.Get(ctx, "shop"))(t)
	pods, statuses, e := store.Owned[int](app.AsOwner(), "pods"), store.NewStatuses[int](apps), election.Bound(app.AsOwner(), "controller")
	Must(st.Commit(ctx, pods.Create("pod-1", 0), statuses.Set(app, 1)))(t)
	term := Must(e.Campaign(ctx))(t)

	Must(st.Commit(ctx, apps.Delete(app)))(t)
	_, err := term.Commit(ctx, pods.Create("pod-2", 0))
	require.ErrorIs(t, err, store.ErrNotFound, "it is no longer alive, though it is still there")
	Must(term.Commit(ctx, apps.RemoveFinalizer(Must(apps.Get(ctx, "shop"))(t), "clean-up")))(t)
	require.Empty(t, etcd.Keys("shop"))

	carryOn := func() {
		history := etcd.Record()
		for _, w := range []store.Write{pods.Create("pod-1", 0), statuses.Set(app, 1), apps.Update(app), apps.AddFinalizer(app, "clean-up")} {
			_, err := st.Commit(ctx, w)
			require.ErrorIs(t, err, store.ErrNotFound, w)
		}
		_, err := term.Commit(ctx, apps.Create("other", ""))
		require.ErrorIs(t, err, store.ErrFenced)
		_, err = e.Campaign(ctx)
		require.ErrorIs(t, err, store.ErrNotFound)
		require.Empty(t, history("apps"))
	}
	carryOn()

	// A new object of the same name does not bring the old loop back either.
	Must(st.Commit(ctx, apps.Create("shop", "v2")))(t)
	carryOn()
	require.Len(t, etcd.Keys("shop"), 1)
}
