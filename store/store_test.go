package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

func commit(t *testing.T, st *store.Store, writes ...store.Write) int64 {
	t.Helper()
	return Must(st.Commit(Context(t), writes...))(t)
}

func refuse(t *testing.T, want error, st *store.Store, writes ...store.Write) *store.WriteError {
	t.Helper()
	_, err := st.Commit(Context(t), writes...)
	require.ErrorIs(t, err, want)
	require.NotErrorIs(t, err, store.ErrUnknown)
	failed, _ := errors.AsType[*store.WriteError](err)
	return failed
}

func get[T any](t *testing.T, c *store.Collection[T], name string) store.Record[T] {
	t.Helper()
	return Must(c.Get(Context(t), name))(t)
}

func names[T any](t *testing.T, c *store.Collection[T], prefix string) (found []string) {
	t.Helper()
	for r, err := range c.List(Context(t), prefix) {
		require.NoError(t, err)
		found = append(found, r.Name)
	}
	return found
}

func TestRecordLifeCycle(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	totals := store.NewCollection[int](st, "totals")

	created := commit(t, st, totals.Create("x", 1))
	require.JSONEq(t, `{"generation":1,"value":1}`, etcd.Value("/tenure/records/totals/x"))
	_ = refuse(t, store.ErrExists, st, totals.Create("x", 2))

	first := get(t, totals, "x")
	require.Equal(t, []int64{created, created, 1}, []int64{first.Revision, first.Incarnation, first.Generation})
	commit(t, st, totals.Update(first))
	same := get(t, totals, "x")
	require.Equal(t, int64(1), same.Generation, "the value did not change")
	_ = refuse(t, store.ErrConflict, st, totals.Update(first))
	_ = refuse(t, store.ErrConflict, st, totals.Delete(first))
	_ = refuse(t, store.ErrConflict, st, first.Unchanged())
	commit(t, st, first.Alive())

	same.Value = 2
	commit(t, st, totals.Update(same))
	second := get(t, totals, "x")
	require.Equal(t, []int64{2, 2, created}, []int64{int64(second.Value), second.Generation, second.Incarnation})

	commit(t, st, totals.Delete(second))
	_, err := totals.Get(Context(t), "x")
	require.ErrorIs(t, err, store.ErrNotFound)
	commit(t, st, totals.Create("x", 3))
	_ = refuse(t, store.ErrNotFound, st, totals.Update(second))
	_ = refuse(t, store.ErrNotFound, st, second.Alive())
}

func TestCommitIsAllOrNothingAndNamesTheWriteThatFailed(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("taken", 0))
	token := etcd.Put("/lock", "")

	for place := range 3 {
		writes := []store.Write{c.Create("p", 0), c.Create("q", 0), c.Create("r", 0), store.Fence("/lock", token)}
		writes[place] = c.Create("taken", 0)
		failed := refuse(t, store.ErrExists, st, writes...)
		require.Equal(t, place, failed.Index)
		require.EqualError(t, failed, `create c "taken": already exists`)
	}
	failed := refuse(t, store.ErrFenced, st, c.Create("taken", 0), c.Create("p", 0), store.Fence("/lock", token+1))
	require.Equal(t, 2, failed.Index)
	require.Equal(t, []string{"taken"}, names(t, c, ""))
}

func TestModifyLosesNoUpdate(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	c := store.NewCollection[int](st, "c")
	commit(t, st, c.Create("n", 0))
	var writers sync.WaitGroup
	for i := range 4 {
		own := store.NewCollection[int](etcd.Store(fmt.Sprint(i)), "c")
		writers.Go(func() {
			for range 25 {
				_, err := own.Modify(Context(t), "n", func(n *int) error { *n++; return nil })
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	stale := get(t, c, "n")
	require.Equal(t, 100, stale.Value)

	// Only a conflict on the record itself is tried again.
	_, err := c.Modify(Context(t), "n", func(*int) error { return store.ErrConflict })
	require.ErrorIs(t, err, store.ErrConflict)
	commit(t, st, c.Create("m", 0), c.Update(stale))
	_, err = c.Modify(Context(t), "m", func(*int) error { return nil }, stale.Unchanged())
	require.ErrorIs(t, err, store.ErrConflict)
}

func TestListIsPagedAtOneRevision(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	c := store.NewCollection[int](st, "c")
	for batch := range 5 {
		var writes []store.Write
		for i := range 100 {
			writes = append(writes, c.Create(fmt.Sprintf("n/%d%02d", batch, i), 0))
		}
		commit(t, st, writes...)
	}
	seen := 0
	for _, err := range c.List(Context(t), "") {
		require.NoError(t, err)
		if seen++; seen == 1 {
			commit(t, st, c.Delete(get(t, c, "n/499")), c.Delete(get(t, c, "n/498")), c.Create("z", 0))
		}
	}
	require.Equal(t, 500, seen)
	require.Len(t, names(t, c, "n/4"), 98)
}

func TestSimilarNamesDoNotTouch(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	c := store.NewCollection[int](st, "c")
	for _, name := range []string{"a", "a-1", "a/b"} {
		commit(t, st, c.Create(name, 0))
		commit(t, st, store.Owned[int](get(t, c, name).AsOwner(), "parts").Create("p", 0))
	}
	commit(t, st, c.Delete(get(t, c, "a")))
	require.ElementsMatch(t, []string{"a-1", "a/b"}, names(t, c, ""))
	for _, name := range names(t, c, "") {
		require.Equal(t, []string{"p"}, names(t, store.Owned[int](get(t, c, name).AsOwner(), "parts"), ""))
	}
}

func TestOwnedStateGoesWithItsOwner(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	apps := store.NewCollection[int](st, "apps")
	commit(t, st, apps.Create("shop", 0, "dns"))
	commit(t, st, apps.AddFinalizer(get(t, apps, "shop"), "disk"))
	app := get(t, apps, "shop")
	pods := store.Owned[int](app.AsOwner(), "pods")
	commit(t, st, pods.Create("p1", 0), pods.Create("p2", 0), store.NewStatuses[string](apps).Set(app, "up"))
	pod := get(t, pods, "p1")
	logs := store.Owned[int](pod.AsOwner(), "logs")
	commit(t, st, logs.Create("l", 0), store.NewStatuses[string](pods).Set(pod, "up"))

	commit(t, st, apps.Delete(app))
	marked := get(t, apps, "shop")
	require.True(t, marked.Deleting)
	require.Equal(t, app.Generation+1, marked.Generation)
	for _, w := range []store.Write{app.Alive(), pod.Alive(), pods.Create("p3", 0), pods.Update(pod), logs.Create("m", 0), apps.AddFinalizer(marked, "late")} {
		require.ErrorContains(t, refuse(t, store.ErrNotFound, st, w), "being deleted")
	}
	commit(t, st, pods.Delete(get(t, pods, "p2")), apps.RemoveFinalizer(marked, "dns"))

	history := etcd.Record()
	removed := commit(t, st, apps.RemoveFinalizer(get(t, apps, "shop"), "disk"))
	require.Empty(t, etcd.Keys("shop"))
	require.Len(t, history("shop"), 6)
	for _, event := range history("shop") {
		require.Equal(t, removed, event.GetKv().GetModRevision())
	}
}

func TestStatusIsStaleUntilItDescribesTheSpec(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	apps := store.NewCollection[int](st, "apps")
	statuses := store.NewStatuses[string](apps)
	commit(t, st, apps.Create("shop", 1))
	require.False(t, Must(statuses.Get(Context(t), "shop"))(t).Fresh)

	old := get(t, apps, "shop")
	Must(apps.Modify(Context(t), "shop", func(n *int) error { *n++; return nil }))(t)
	fresh := Go(func() store.Status[string, int] { status, _ := statuses.Wait(Context(t), "shop"); return status })
	commit(t, st, statuses.Set(old, "old"))
	stale := Must(statuses.Get(Context(t), "shop"))(t)
	require.Equal(t, "old", stale.Value)
	require.False(t, stale.Fresh)

	commit(t, st, statuses.Set(stale.Record, "new"))
	require.Equal(t, "new", Receive(t, fresh).Value)
	commit(t, st, apps.Update(stale.Record)) // the status did not conflict with it

	commit(t, st, apps.Delete(get(t, apps, "shop")))
	commit(t, st, apps.Create("shop", 1))
	_ = refuse(t, store.ErrNotFound, st, statuses.Set(old, "late"))
	gone := Go(func() error { _, err := statuses.Wait(Context(t), "shop"); return err })
	commit(t, st, apps.Delete(get(t, apps, "shop")))
	require.ErrorIs(t, Receive(t, gone), store.ErrNotFound)
}

func TestUnknownFieldsAreKept(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	type spec struct {
		Size int `json:"size"`
	}
	c := store.NewCollection[spec](etcd.Store("a"), "c")
	etcd.Put("/tenure/records/c/x", `{"generation":4,"labels":["new"],"value":{"size":1,"colour":"red"}}`)
	Must(c.Modify(Context(t), "x", func(s *spec) error { s.Size++; return nil }))(t)
	require.JSONEq(t, `{"generation":5,"labels":["new"],"value":{"size":2,"colour":"red"}}`, etcd.Value("/tenure/records/c/x"))
}

func TestCorruptRecordCanBeListedAndDeleted(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	c := store.NewCollection[int](st, "c")
	etcd.Put("/tenure/records/c/bad", "{")
	commit(t, st, c.Create("good", 0))
	var errs []error
	for _, err := range c.List(Context(t), "") {
		errs = append(errs, err)
	}
	require.Len(t, errs, 2)
	require.ErrorIs(t, errs[0], store.ErrCorrupt)

	bad, err := c.Get(Context(t), "bad")
	require.ErrorIs(t, err, store.ErrCorrupt)
	_ = refuse(t, store.ErrCorrupt, st, c.Update(bad))
	commit(t, st, c.Delete(bad))
	require.Equal(t, []string{"good"}, names(t, c, ""))
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	c := store.NewCollection[string](st, "c")
	commit(t, st, c.Create("x", ""))
	var many []store.Write
	for i := range 127 {
		many = append(many, c.Create(fmt.Sprint(i), ""))
	}
	for want, writes := range map[string][]store.Write{
		"the name is empty":             {c.Create("", "")},
		"257 bytes, and the limit is":   {c.Create(strings.Repeat("n", 257), "")},
		"not valid UTF-8":               {c.Create("\xff", "")},
		"collection's name is empty":    {store.NewCollection[int](st, "").Create("x", 0)},
		"has no store":                  {store.NewCollection[int](nil, "c").Create("x", 0)},
		"owner was not read":            {store.Owned[int](store.Owner{}, "c").Create("x", 0)},
		"the token is 0":                {store.Fence("/nobody", 0), c.Create("y", "")},
		"not read from a store":         {c.Update(store.Record[string]{Name: "x"})},
		"read from another collection":  {store.NewCollection[string](st, "d").Delete(get(t, c, "x"))},
		"unsupported type":              {store.NewCollection[func()](st, "f").Create("x", func() {})},
		"zero Write":                    {{}},
		"no writes":                     {},
		"already writes key":            {c.Create("y", ""), c.Create("y", "")},
		"more than 126 guards or":       many,
		"the commit is too large: 2097": {c.Create("big", strings.Repeat("v", 2<<20))},
	} {
		_, err := st.Commit(Context(t), writes...)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, []string{"x"}, names(t, c, ""))
	commit(t, st, many[:126]...)
	commit(t, st, c.Create("big", strings.Repeat("<", 1500<<10)))

	_, err := store.Open(Context(t), nil, store.Config{})
	require.ErrorContains(t, err, "client is nil")
	_, err = store.Open(Context(t), etcd.Client(), store.Config{LeaseTTL: -1, MaxTxnOps: 3})
	require.ErrorContains(t, err, "LeaseTTL is -1ns")
	require.ErrorContains(t, err, "MaxTxnOps is 3")
	namespaced := Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}})
	namespaced.KV = namespace.NewKV(namespaced.KV, "/ns")
	_, err = store.Open(Context(t), namespaced, store.Config{})
	require.ErrorContains(t, err, "namespaced")

	require.NoError(t, st.Close())
	_ = refuse(t, store.ErrClosed, st, c.Create("y", ""))
	_, err = c.Get(Context(t), "x")
	require.ErrorIs(t, err, store.ErrClosed)
	require.Empty(t, etcd.Keys("/lanes/"))
}

func TestUnreachableEtcdFailsCallsByTheirDeadline(t *testing.T) {
	t.Parallel()
	st, link := Start(t).Faulty(store.Config{})
	c := store.NewCollection[int](st, "c")
	link.Cut()
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := c.Get(ctx, "x"); return err },
		func(ctx context.Context) error { _, err := st.Commit(ctx, c.Create("x", 0)); return err },
	} {
		ctx, cancel := context.WithTimeout(Context(t), 200*time.Millisecond)
		err := call(ctx)
		cancel()
		require.ErrorIs(t, err, store.ErrUnavailable)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, store.ErrUnknown)
	}
	link.Mend()
	commit(t, st, c.Create("x", 0))
}
