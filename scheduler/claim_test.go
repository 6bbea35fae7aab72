package scheduler_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func (n *node) submit(args int, o options, want store.Outcome) scheduler.JobRef {
	n.t.Helper()
	receipt := Must(n.Enqueue(Context(n.t), work.Job(args).With(o)))(n.t)
	require.Equal(n.t, want, receipt.Outcome)
	return receipt.JobRef
}

func TestAUniqueKeyIsFreeAgainAtEveryOutcome(t *testing.T) {
	etcd, n, clock := single(t)
	ctx := Context(t)
	calls := n.puppet(false)
	o := options{UniqueKey: "sync", ExpiresAfter: time.Hour}
	for name, end := range map[string]func(scheduler.JobRef, call){
		"success": func(_ scheduler.JobRef, c call) { c.result <- nil },
		"failure": func(_ scheduler.JobRef, c call) { c.result <- scheduler.Permanent(io.EOF) },
		"cancel":  func(job scheduler.JobRef, _ call) { require.NoError(t, job.Cancel(ctx)) },
		"expiry": func(job scheduler.JobRef, c call) {
			c.result <- scheduler.RetryAfter(2*time.Hour, io.EOF)
			n.released(job)
			n.submit(2, o, store.Duplicate)
			clock.Advance(time.Hour)
		},
		"delete": func(job scheduler.JobRef, c call) {
			c.result <- scheduler.Snooze(time.Minute)
			n.released(job)
			require.NoError(t, job.Delete(ctx))
		},
	} {
		job := n.enqueue(1, o)
		c := Receive(t, calls)
		require.Equal(t, job.ID, n.submit(2, o, store.Duplicate).ID, name)
		end(job, c)
		_, _ = job.Wait(ctx)
		require.Empty(t, etcd.Keys("/claims/"), name)
	}

	finished := n.Job(n.list(scheduler.Filter{States: []scheduler.State{scheduler.Succeeded}})[0].ID)
	holder := n.enqueue(1, options{UniqueKey: "sync", After: time.Hour})
	require.ErrorIs(t, finished.RunAgain(ctx), store.ErrExists)
	require.NoError(t, n.Job(n.list(scheduler.Filter{States: []scheduler.State{scheduler.Failed}})[0].ID).Delete(ctx))
	require.Equal(t, holder.ID, n.submit(2, o, store.Duplicate).ID, "deleting a finished job frees nobody else's key")
	Must(n.Replace(ctx, work.Job(1).With(options{ID: holder.ID, UniqueKey: "other", After: time.Hour})))(t)
	require.NoError(t, finished.RunAgain(ctx))
	require.Equal(t, finished.ID, n.submit(2, o, store.Duplicate).ID)
	require.Equal(t, holder.ID, n.submit(2, options{UniqueKey: "other"}, store.Duplicate).ID)
}

func TestUniqueArgumentsAreComparedAsValues(t *testing.T) {
	_, n, _ := single(t)
	job := func(kind, tenant, args string) scheduler.Job {
		return scheduler.Job{Kind: kind, Args: []byte(args), Options: options{UniqueArgs: true, Tenant: tenant}}
	}
	receipts := Must(n.EnqueueMany(Context(t), []scheduler.Job{
		job("k", "", `{"a":1,"b":9007199254740993}`), job("k", "", `{ "b": 9007199254740993, "a": 1 }`),
		job("k", "", `{"a":1,"b":9007199254740992}`), job("l", "", `{"a":1,"b":9007199254740993}`), job("k", "t", `{"a":1,"b":9007199254740993}`),
	}))(t)
	require.Equal(t, scheduler.Receipt{JobRef: receipts[0].JobRef, Outcome: store.Duplicate}, receipts[1])
	require.Len(t, n.list(scheduler.Filter{}), 4)
	require.True(t, n.get(receipts[0].JobRef).UniqueArgs)
}

func TestTheKeyOfACorruptJobIsFreeOnceThatIsDeleted(t *testing.T) {
	etcd, n, _ := single(t)
	job := n.enqueue(1, options{UniqueKey: "k", ID: "x"})
	etcd.Put("/tenure/queues/default/jobs/x", "{")
	require.NoError(t, job.Delete(Context(t)))
	next := n.enqueue(1, options{UniqueKey: "k"})
	require.Equal(t, next.ID, n.submit(1, options{UniqueKey: "k"}, store.Duplicate).ID)
	require.NoError(t, n.Delete(Context(t)))
	require.Empty(t, etcd.Keys("/claims/"))
}

func TestRacingEnqueuesMakeOneJob(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	nodes := []*node{idle(t, etcd.Store("a"), scheduler.Config{}), idle(t, etcd.Store("b"), scheduler.Config{})}
	for _, o := range []options{{UniqueKey: "k", Queue: "u"}, {Debounce: time.Hour, DebounceKey: "k", Queue: "d"}} {
		var racers []<-chan scheduler.Receipt
		for i := range 40 {
			racers = append(racers, Go(func() scheduler.Receipt {
				receipt, err := nodes[i%2].Enqueue(Context(t), work.Job(i).With(o))
				assert.NoError(t, err)
				return receipt
			}))
		}
		ids, outcomes := map[string]bool{}, map[store.Outcome]int{}
		for _, racer := range racers {
			receipt := Receive(t, racer)
			ids[receipt.ID] = true
			outcomes[receipt.Outcome]++
		}
		require.Len(t, ids, 1)
		require.Equal(t, []int{1, 39}, []int{outcomes[store.Stored], outcomes[store.Duplicate] + outcomes[store.Replaced]})
		require.Len(t, etcd.Keys("/queues/"+o.Queue+"/jobs/"), 1)
	}
}

func TestClaimsInsideACommit(t *testing.T) {
	_, n, _ := single(t)
	ctx := Context(t)
	orders := store.NewCollection[int](n.st, "orders")
	unique, debounced := options{UniqueKey: "k", Queue: "u"}, options{Debounce: time.Hour, DebounceKey: "k", Queue: "d"}
	writes := func(name string, args int) []store.Write {
		return []store.Write{
			orders.Create(name, 0),
			n.EnqueueWrite(work.Job(args).With(unique)), n.EnqueueWrite(work.Job(args + 1).With(unique)),
			n.EnqueueWrite(work.Job(args).With(debounced)), n.EnqueueWrite(work.Job(args + 1).With(debounced)),
		}
	}
	args := func(queue string) (all []string) {
		for job, err := range n.Queue(queue).Jobs(ctx, scheduler.Filter{}) {
			require.NoError(t, err)
			all = append(all, string(job.Args))
		}
		return all
	}
	Must(n.st.Commit(ctx, writes("a", 10)...))(t)
	require.Equal(t, [][]string{{"10"}, {"11"}}, [][]string{args("u"), args("d")})
	Must(n.st.Commit(ctx, writes("b", 20)...))(t)
	Must(orders.Get(ctx, "b"))(t)
	_, err := n.st.Commit(ctx, writes("b", 30)...)
	require.ErrorIs(t, err, store.ErrExists)
	require.Equal(t, [][]string{{"10"}, {"21"}}, [][]string{args("u"), args("d")})
}

func TestAUniqueJobCanPassItsKeyOn(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	o := options{UniqueKey: "k"}
	n.enqueue(1, o)
	first := Receive(t, calls)
	first.OnSuccess(n.EnqueueWrite(work.Job(2).With(o).With(options{OnFailure: new(work.Job(3).With(o))})))
	first.result <- nil
	second := Receive(t, calls)
	require.Equal(t, second.ID(), n.submit(0, o, store.Duplicate).ID)
	second.result <- scheduler.Permanent(io.EOF)
	third := Receive(t, calls)
	require.Equal(t, []int{2, 3}, []int{second.args, third.args})
	require.Equal(t, third.ID(), n.submit(0, o, store.Duplicate).ID)
}

func TestDebounce(t *testing.T) {
	etcd, n, clock := single(t)
	calls := n.puppet(false)
	o := options{Debounce: 30 * time.Second, DebounceMax: time.Minute, DebounceKey: "k"}
	require.NoError(t, n.Pause(Context(t)))
	job := n.enqueue(0, o)
	for i, due := range []time.Duration{50, 60, 60, 60} {
		clock.Advance(20 * time.Second)
		require.Equal(t, job.ID, n.submit(i+1, o, store.Replaced).ID)
		require.Equal(t, noon.Add(due*time.Second), n.get(job).DueAt) //nolint:durationcheck // it counts seconds
	}
	require.NoError(t, n.Resume(Context(t)))
	first := Receive(t, calls)
	require.Equal(t, 4, first.args)

	// Any number of enqueues during the run make one more, which waits for it.
	next := n.enqueue(5, o)
	require.Equal(t, next.ID, n.submit(6, o, store.Replaced).ID)
	clock.Advance(time.Hour)
	n.barrier()
	require.Empty(t, calls)
	first.result <- nil
	require.Equal(t, 6, Receive(t, calls).args)
	require.Empty(t, etcd.Keys("/claims/"))

	// A cancel frees the key, and another tenant has keys of its own.
	require.NoError(t, n.enqueue(7, o).Cancel(Context(t)))
	n.enqueue(8, o)
	o.Tenant = "t"
	n.enqueue(9, o)
}

func TestADebounceThatRacesTheStartIsNotLost(t *testing.T) {
	for _, late := range []string{"assignment", "enqueue"} {
		t.Run(late, func(t *testing.T) {
			t.Parallel()
			etcd, clock := Start(t), schedulertest.NewClock(noon)
			leaderStore, leaderTap := etcd.Tapped("a")
			clientStore, clientTap := etcd.Tapped("b")
			n, client := start(t, leaderStore, scheduler.Config{Clock: clock}), idle(t, clientStore, scheduler.Config{Clock: clock})
			calls := n.puppet(false)
			o := options{Debounce: time.Second, DebounceKey: "k"}
			job := client.enqueue(1, o)
			if late == "assignment" {
				held := leaderTap.HoldCommits(`"state":"running"`)
				clock.Advance(time.Second)
				Receive(t, held.Caught)
				client.submit(2, o, store.Replaced)
				held.Release()
			} else {
				held := clientTap.HoldCommits(job.ID + "/body")
				done := Go(func() scheduler.Receipt {
					receipt, _ := client.Enqueue(Context(t), work.Job(2).With(o))
					return receipt
				})
				Receive(t, held.Caught)
				clock.Advance(time.Second)
				first := Receive(t, calls)
				held.Release()
				require.Equal(t, store.Stored, Receive(t, done).Outcome)
				require.Equal(t, 1, first.args)
				first.result <- nil
			}
			clock.Advance(time.Second)
			require.Equal(t, 2, Receive(t, calls).args)
		})
	}
}

// Otherwise a steady stream of enqueues would refuse every assignment.
func TestPastItsLongestWaitADebounceLeavesTheRecordAlone(t *testing.T) {
	etcd, n, clock := single(t)
	o := options{Debounce: time.Second, DebounceKey: "k"}
	job := n.enqueue(1, o)
	record := etcd.Value("/tenure/queues/default/jobs/" + job.ID)
	clock.Advance(10 * time.Second)
	n.submit(2, o, store.Replaced)
	require.Equal(t, record, etcd.Value("/tenure/queues/default/jobs/"+job.ID))
	require.JSONEq(t, "2", string(n.get(job).Args))
}
