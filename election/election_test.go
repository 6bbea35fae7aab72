package election_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

func win(t *testing.T, e *election.Election) *election.Term {
	t.Helper()
	return Must(e.Campaign(Context(t)))(t)
}

type outcome struct {
	term *election.Term
	err  error
}

// enter starts a campaign, and returns once it is the nth key of the election.
func enter(ctx context.Context, t *testing.T, etcd *Etcd, e *election.Election, n int) <-chan outcome {
	t.Helper()
	done := Go(func() outcome { term, err := e.Campaign(ctx); return outcome{term, err} })
	Until(t, "the candidate is in line", func() bool { return len(etcd.Keys(e.Prefix()+"/")) == n })
	return done
}

func won(t *testing.T, done <-chan outcome) *election.Term {
	t.Helper()
	o := Receive(t, done)
	require.NoError(t, o.err)
	require.NoError(t, o.term.Check(Context(t)))
	return o.term
}

// hold leads until told otherwise, and reports each term.
func hold(terms chan<- *election.Term) election.LeadFunc {
	return func(ctx context.Context, term *election.Term) error {
		terms <- term
		<-ctx.Done()
		return nil
	}
}

func keyOf(t *testing.T, etcd *Etcd, e *election.Election, node string) string {
	for _, key := range etcd.Keys(e.Prefix() + "/") {
		if etcd.Value(key) == node {
			return key
		}
	}
	require.FailNow(t, "no key", node)
	return ""
}

func TestTermsFollowEachOtherInOrder(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	a, b := election.New(etcd.Store("a"), "e"), election.New(etcd.Store("b"), "e")
	require.True(t, Must(a.Seat(Context(t)))(t).Empty())
	first := win(t, a)
	_, err := b.Try(Context(t))
	require.ErrorIs(t, err, election.ErrHeld)
	waiting := enter(Context(t), t, etcd, b, 2)
	require.Equal(t, election.Seat{Election: "e", Leader: "a", Token: first.Token(), Waiting: 1}, Must(b.Seat(Context(t)))(t))

	last := Must(first.Commit(Context(t)))(t)
	require.Empty(t, waiting)
	require.NoError(t, first.Resign(Context(t)))
	require.NoError(t, first.Resign(Context(t)))
	require.ErrorIs(t, context.Cause(first.Context()), election.ErrResigned)

	second := won(t, waiting)
	require.Greater(t, second.Token(), first.Token())
	require.Less(t, second.Token(), last)
	require.Greater(t, second.Revision(), last, "a mirror at this revision has all that the first term wrote")
	require.NoError(t, second.Resign(Context(t)))
	require.Greater(t, Must(a.Try(Context(t)))(t).Token(), second.Token())
}

func TestDeposedLeaderWritesNothing(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	totals := store.NewCollection[int](st, "totals")
	old := win(t, election.New(st, "e"))
	Must(old.Commit(Context(t), totals.Create("before", 1)))(t)

	// The leader hears nothing, so only etcd can stop its commit.
	link.Hold(proxy.Replies)
	etcd.Delete("/tenure/elections/")
	win(t, election.New(etcd.Store("b"), "e"))
	history := etcd.Record()
	done := Go(func() error { _, err := old.Commit(Context(t), totals.Create("after", 2)); return err })
	Until(t, "etcd has judged the commit", func() bool { return len(history("/lanes/")) > 0 })
	require.NoError(t, old.Context().Err())
	link.Mend()

	require.ErrorIs(t, Receive(t, done), store.ErrFenced)
	require.Empty(t, history("/records/"))
	require.ErrorIs(t, context.Cause(old.Context()), election.ErrDeposed)
	require.ErrorIs(t, old.Check(Context(t)), store.ErrFenced)
}

func TestOldTermIsFencedWhenItsKeyIsUsedAgain(t *testing.T) {
	t.Parallel()
	e := election.New(Start(t).Store("a"), "e")
	old := win(t, e)
	require.NoError(t, old.Resign(Context(t)))
	current := win(t, e)
	_, err := old.Commit(Context(t))
	require.ErrorIs(t, err, store.ErrFenced)
	require.NoError(t, old.Resign(Context(t)))
	require.NoError(t, current.Check(Context(t)))
}

func TestLocalCampaignsQueueBehindEachOther(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	outcomes := make(chan outcome, 3)
	for range 3 {
		go func() { term, err := election.New(st, "e").Campaign(Context(t)); outcomes <- outcome{term, err} }()
	}
	var last int64
	for range 3 {
		term := won(t, outcomes)
		require.Greater(t, term.Token(), last)
		require.Empty(t, outcomes)
		last = term.Token()
		require.NoError(t, term.Resign(Context(t)))
	}
}

func TestWaiterWhoseLeaseWasRevokedJoinsAgain(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	first := win(t, election.New(etcd.Store("a"), "e"))
	st, link := etcd.Faulty(store.Config{Node: "b"})
	b := election.New(st, "e")
	waiting := enter(Context(t), t, etcd, b, 2)

	link.Hold(proxy.Replies)
	old := keyOf(t, etcd, b, "b")
	etcd.RevokeLeaseOf(old)
	require.NoError(t, first.Resign(Context(t)))
	empty := etcd.Put("/mark", "")
	link.Mend()

	require.Greater(t, won(t, waiting).Token(), empty)
	require.NotEqual(t, old, keyOf(t, etcd, b, "b"))
}

func TestWaiterSurvivesCompaction(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	first := win(t, election.New(etcd.Store("a"), "e"))
	st, link := etcd.Faulty(store.Config{Node: "b"})
	waiting := enter(Context(t), t, etcd, election.New(st, "e"), 2)
	link.Cut()
	require.NoError(t, first.Resign(Context(t)))
	etcd.Compact()
	link.Mend()
	won(t, waiting)
	require.Len(t, etcd.Keys("/elections/"), 1)
}

func TestOnlyNodeLeadsAgainAfterBeingCutOff(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a", LeaseTTL: 3 * time.Second})
	terms := make(chan *election.Term, 1)
	e := election.New(st, "e")
	Run(t, func(ctx context.Context) error { return e.Lead(ctx, hold(terms)) })
	first := Receive(t, terms)

	// The old key stays, as it does when etcd itself was away.
	id := Must(etcd.Client().Get(Context(t), keyOf(t, etcd, e, "a")))(t).Kvs[0].GetLease()
	Must(etcd.Client().KeepAlive(t.Context(), clientv3.LeaseID(id)))(t)
	link.Cut()
	Receive(t, first.Context().Done())
	require.ErrorIs(t, context.Cause(first.Context()), lease.ErrLost)
	link.Mend()

	require.Greater(t, Receive(t, terms).Token(), first.Token())
	require.Len(t, etcd.Keys("/elections/"), 1)
}

func TestAbandonedJoinLeavesNoKey(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	win(t, election.New(st, "warm-up"))
	link.Hold(proxy.Replies)
	ctx, giveUp := context.WithCancel(Context(t))
	done := enter(ctx, t, etcd, election.New(st, "e"), 1)
	giveUp()
	require.ErrorIs(t, Receive(t, done).err, context.Canceled)

	link.Hangup()
	win(t, election.New(etcd.Store("b"), "e"))
}

func TestFailedResignIsFinishedLater(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	term := win(t, election.New(st, "e"))
	link.Cut()
	ctx, cancel := context.WithTimeout(Context(t), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, term.Resign(ctx), store.ErrUnavailable)
	link.Mend()
	win(t, election.New(etcd.Store("b"), "e"))
}

func TestSimilarNamesDoNotBlockEachOther(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("n")
	terms := map[string]*election.Term{}
	for _, name := range []string{"a/b", "a-1", "a"} {
		terms[name] = Must(election.New(st, name).Try(Context(t)))(t)
	}
	require.NoError(t, terms["a"].Resign(Context(t)))
	require.ElementsMatch(t, []election.Seat{
		{Election: "a/b", Leader: "n", Token: terms["a/b"].Token()},
		{Election: "a-1", Leader: "n", Token: terms["a-1"].Token()},
	}, Must(election.Seats(Context(t), st))(t))
}

func TestBoundElectionEndsWithItsRecord(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	apps := store.NewCollection[int](st, "apps")
	Must(st.Commit(Context(t), apps.Create("shop", 0)))(t)
	bound := func(st *store.Store) *election.Election {
		return election.Bound(Must(store.NewCollection[int](st, "apps").Get(Context(t), "shop"))(t).AsOwner(), "run")
	}
	old := bound(st)
	term := win(t, old)
	waiting := enter(Context(t), t, etcd, bound(etcd.Store("b")), 2)
	require.Equal(t, []election.Seat{{Election: "run", Owner: "apps/shop", Leader: "a", Token: term.Token(), Waiting: 1}},
		Must(election.Seats(Context(t), st))(t))

	Must(st.Commit(Context(t), apps.Delete(Must(apps.Get(Context(t), "shop"))(t))))(t)
	require.ErrorIs(t, Receive(t, waiting).err, store.ErrNotFound)
	Receive(t, term.Context().Done())
	require.Empty(t, etcd.Keys("shop"))

	Must(st.Commit(Context(t), apps.Create("shop", 0)))(t)
	require.ErrorIs(t, old.Lead(Context(t), hold(nil)), store.ErrNotFound)
	win(t, bound(st))
}

func TestObserveReportsAnEmptySeat(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	watcher := etcd.Store("watcher")
	next, stop := iter.Pull2(election.New(watcher, "e").Observe(Context(t)))
	defer stop()
	leader := func() string {
		seat, err, _ := next()
		require.NoError(t, err)
		return seat.Leader
	}
	require.Empty(t, leader())
	term := win(t, election.New(etcd.Store("a"), "e"))
	require.Equal(t, "a", leader())
	require.NoError(t, term.Resign(Context(t)))
	require.Empty(t, leader())

	require.NoError(t, watcher.Close())
	_, err, _ := next()
	require.ErrorIs(t, err, store.ErrClosed)
}

func TestMixedElectionHandsOverBothWays(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, keeper := etcd.Store("ours"), Must(lease.NewKeeper(etcd.Client(), lease.Config{TTL: Patience}))(t)
	defer func() { require.NoError(t, keeper.Close()) }()
	for _, ours := range []*election.Election{election.New(st, "e"), election.At(st, "/legacy")} {
		session := Must(Must(keeper.Grant(Context(t)))(t).Session())(t)
		theirs := concurrency.NewElection(session, ours.Prefix())
		require.NoError(t, theirs.Campaign(Context(t), "theirs"))
		waiting := enter(Context(t), t, etcd, ours, 2)
		require.Equal(t, "theirs", Must(ours.Seat(Context(t)))(t).Leader)
		require.Empty(t, waiting)

		require.NoError(t, theirs.Resign(Context(t)))
		term := won(t, waiting)
		again := Go(func() error { return theirs.Campaign(Context(t), "theirs") })
		Until(t, "theirs is in line", func() bool { return Must(ours.Seat(Context(t)))(t).Waiting == 1 })
		require.Equal(t, "ours", string(Must(concurrency.NewElection(session, ours.Prefix()).Leader(Context(t)))(t).Kvs[0].GetValue()))
		require.Empty(t, again)

		require.NoError(t, term.Resign(Context(t)))
		require.NoError(t, Receive(t, again))
		require.Greater(t, theirs.Rev(), term.Token())
	}
}

func TestClosingTheStoreEndsTermsAndCampaigns(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	win(t, election.New(etcd.Store("a"), "taken"))
	st := etcd.Store("b")
	term := win(t, election.New(st, "e"))
	waiting := enter(Context(t), t, etcd, election.New(st, "taken"), 2)
	require.NoError(t, st.Close())
	require.ErrorIs(t, context.Cause(term.Context()), store.ErrClosed)
	require.ErrorIs(t, Receive(t, waiting).err, store.ErrClosed)
	require.Len(t, etcd.Keys("/elections/"), 1)
}

func TestLeadStartsOverWhateverItsCallbackDoes(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	core, logs := observer.New(zap.ErrorLevel)
	e := election.New(Open(t, etcd.Client(), store.Config{Logger: zap.New(core)}), "e")
	terms := make(chan *election.Term, 4)
	type key struct{}
	calls := 0
	stop := Run(t, func(ctx context.Context) error {
		return e.Lead(context.WithValue(ctx, key{}, "value"), func(ctx context.Context, term *election.Term) error {
			terms <- term
			switch calls++; calls {
			case 1:
				return nil
			case 2:
				return fmt.Errorf("failed with %v", ctx.Value(key{}))
			case 3:
				panic("boom")
			}
			<-ctx.Done()
			_, err := term.Commit(term.Context()) // the term holds while it drains
			return errors.Join(errors.New("drained"), err)
		})
	})
	previous := Receive(t, terms)
	for range 3 {
		next := Receive(t, terms)
		require.ErrorIs(t, context.Cause(previous.Context()), election.ErrResigned)
		require.Greater(t, next.Token(), previous.Token())
		previous = next
	}
	require.NoError(t, stop())
	require.Empty(t, etcd.Leased())
	require.Len(t, logs.All(), 3)
	require.Equal(t, "failed with value", logs.All()[0].ContextMap()["error"])
	require.Contains(t, logs.All()[1].ContextMap()["error"], "election_test.go")
	require.Equal(t, "drained", logs.All()[2].ContextMap()["error"])
}

func TestCallbacksOfOneLoopNeverOverlap(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	e := election.New(etcd.Store("a"), "e")
	terms, release := make(chan *election.Term, 2), make(chan struct{})
	Run(t, func(ctx context.Context) error {
		return e.Lead(ctx, func(ctx context.Context, term *election.Term) error {
			terms <- term
			<-release
			<-ctx.Done()
			return nil
		})
	})
	first := Receive(t, terms)
	etcd.Delete("/tenure/elections/")
	Receive(t, first.Context().Done())

	other := win(t, election.New(etcd.Store("b"), "e"))
	require.NoError(t, other.Resign(Context(t)))
	released := etcd.Put("/mark", "")
	close(release)
	require.Greater(t, Receive(t, terms).Token(), released, "it joined only after the callback had returned")
}

func TestLeadFencesOffACallbackThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	e := election.New(Open(t, etcd.Client(), store.Config{LeaseTTL: 3 * time.Second}), "billing")
	terms := make(chan *election.Term, 1)
	stop := Run(t, func(ctx context.Context) error {
		return e.Lead(ctx, func(_ context.Context, term *election.Term) error {
			terms <- term
			<-t.Context().Done()
			return nil
		})
	})
	term := Receive(t, terms)
	err := stop()
	require.ErrorIs(t, err, election.ErrStuck)
	require.ErrorContains(t, err, "billing")
	require.Empty(t, etcd.Leased())
	_, err = term.Commit(Context(t))
	require.ErrorIs(t, err, store.ErrFenced)
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	for want, e := range map[string]*election.Election{
		"the name is empty": election.New(st, ""),
		"the limit is 256":  election.New(st, strings.Repeat("n", 257)),
		"the store is nil":  election.New(nil, "e"),
		"was not opened":    election.Bound(store.Owner{}, "e"),
		"election is nil":   nil,
	} {
		_, err := e.Campaign(Context(t))
		require.ErrorContains(t, err, want)
		_, err = e.Try(Context(t))
		require.ErrorContains(t, err, want)
		_, err = e.Seat(Context(t))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, e.Lead(Context(t), hold(nil)), want)
	}
	require.ErrorContains(t, election.New(st, "e").Lead(Context(t), nil), "callback is nil")
	_, err := st.Commit(Context(t), new(election.Term).Fence())
	require.ErrorContains(t, err, "the token is 0")
	_, err = election.Seats(Context(t), nil)
	require.ErrorContains(t, err, "the store is nil")
	_, err = election.NewGroup(st, "", election.GroupConfig{Grace: -1})
	require.ErrorContains(t, err, "Grace is -1ns")
}
