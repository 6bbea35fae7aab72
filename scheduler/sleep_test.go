package scheduler_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

const fewQueues = 16

// busyQueues makes so many queues that one more may sleep. Each has a job for next year, and so never sleeps.
func (n *node) busyQueues() {
	for i := range fewQueues {
		n.enqueue(0, options{Queue: fmt.Sprint("busy-", i), At: noon.AddDate(1, 0, 0)})
	}
}

// leasedKeysOf counts the keys of a queue's candidates and workers.
func leasedKeysOf(etcd *Etcd, queue string) int {
	return len(etcd.Keys("@tenure.queues/"+queue+"/")) + len(etcd.Keys("/queues/"+queue+"/workers/"))
}

// fallAsleep moves the clock on until no process leads or works the default queue.
func fallAsleep(t *testing.T, etcd *Etcd, clock *schedulertest.Clock) {
	t.Helper()
	Until(t, "the queue is asleep", func() bool {
		clock.Advance(10 * time.Second)
		return leasedKeysOf(etcd, "default") == 0
	})
}

// producerFor starts a node on a store, and returns another that only enqueues, on a connection of its own.
func producerFor(t *testing.T, etcd *Etcd, st *store.Store) (*node, *schedulertest.Clock) {
	t.Helper()
	clock := schedulertest.NewClock(noon)
	start(t, st, scheduler.Config{Clock: clock}).handle(succeed)
	return idle(t, etcd.Store("producer"), scheduler.Config{Clock: clock}), clock
}

func TestIdleQueueSleepsUntilItHasWork(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	n.busyQueues()
	n.outcome(n.enqueue(1, options{}), scheduler.Succeeded)

	fallAsleep(t, etcd, clock)
	require.Equal(t, 2, leasedKeysOf(etcd, "busy-0"))
	n.outcome(n.enqueue(2, options{}), scheduler.Succeeded)

	fallAsleep(t, etcd, clock)
	require.NoError(t, n.PutSchedule(Context(t), scheduler.Schedule{Name: "daily", Cron: "@every 24h", Job: work.Job(3)}))
	clock.Advance(24 * time.Hour)
	Until(t, "the tick's job has run", func() bool {
		return len(n.list(scheduler.Filter{Schedule: "daily", States: []scheduler.State{scheduler.Succeeded}})) == 1
	})

	require.NoError(t, n.stop())
	require.Empty(t, slices.DeleteFunc(etcd.Leased(), func(key string) bool { return strings.Contains(key, "/lanes/") }))
}

func TestNoneOfAFewQueuesSleeps(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	for i := range fewQueues {
		n.outcome(n.enqueue(i, options{Queue: fmt.Sprint(i)}), scheduler.Succeeded)
	}
	workers := etcd.Keys("/queues/0/workers/")[0]
	for i := range 20 { // each job takes longer than falling asleep would
		clock.Advance(2 * time.Minute)
		n.outcome(n.enqueue(i, options{Queue: "1"}), scheduler.Succeeded)
	}
	require.Contains(t, etcd.Keys("/queues/0/workers/"), workers)
}

// The queue has no worker and no job, so nothing but the time wakes its leader.
func TestQueueThatWasIdleAmongFewSleepsAmongMany(t *testing.T) {
	etcd, n, clock := single(t)
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{Concurrency: 1}))
	Until(t, "it has a leader", func() bool { return leasedKeysOf(etcd, "default") == 1 })
	n.busyQueues()
	fallAsleep(t, etcd, clock)
}

// A process that does not lead the queue takes the seat that was left empty, and then sleeps too.
func TestQueueSleepsInEveryProcess(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	var n *node
	for _, name := range []string{"a", "b", "c"} {
		n = start(t, Open(t, etcd.Client(), store.Config{Node: name, LeaseTTL: 3 * time.Second}), scheduler.Config{Clock: clock})
		n.handle(succeed)
	}
	n.busyQueues()
	n.outcome(n.enqueue(1, options{}), scheduler.Succeeded)
	fallAsleep(t, etcd, clock)
	n.outcome(n.enqueue(2, options{}), scheduler.Succeeded)
	Until(t, "each process works it again", func() bool { return len(Must(n.Get(Context(t)))(t).Workers) == 3 })
}

func TestQueueWakesForItsRetention(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	n.busyQueues()
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Age: 30 * 24 * time.Hour}}))
	job := n.enqueue(1, options{})
	finished := n.outcome(job, scheduler.Succeeded).FinishedAt
	fallAsleep(t, etcd, clock)
	clock.Advance(finished.Add(30 * 24 * time.Hour).Sub(clock.Now()))
	Until(t, "the job is deleted", func() bool { return len(n.list(scheduler.Filter{})) == 0 })
}

func TestQueueWakesWhenEtcdIsShortOfSpace(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	n.busyQueues()
	n.outcome(n.enqueue(1, options{}), scheduler.Succeeded)
	fallAsleep(t, etcd, clock)
	etcd.Put("/tenure/allowance", "1")
	Until(t, "the job is deleted", func() bool { return len(n.list(scheduler.Filter{})) == 0 })
}

func TestJobThatCameDuringAnOutageWakesItsQueue(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, link := etcd.Faulty(store.Config{Node: "a"})
	producer, clock := producerFor(t, etcd, st)
	producer.busyQueues()
	producer.outcome(producer.enqueue(1, options{}), scheduler.Succeeded)
	fallAsleep(t, etcd, clock)

	link.Cut()
	job := producer.enqueue(2, options{})
	etcd.Compact()
	link.Mend()
	producer.outcome(job, scheduler.Succeeded)
}

// The leader has not seen the job when it decides to sleep, and the tripwire begins after the job.
func TestJobThatTheLeaderHasNotSeenKeepsItsQueueAwake(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st, tap := etcd.Tapped("a")
	producer, clock := producerFor(t, etcd, st)
	producer.outcome(producer.enqueue(1, options{}), scheduler.Succeeded) // before the others, so that its watch has its own stream
	producer.busyQueues()
	Until(t, "every queue has a leader and a worker", func() bool { return len(etcd.Keys("@tenure.queues/"))+len(etcd.Keys("/workers/")) == 2*(fewQueues+1) })

	unseen := tap.HoldChanges("jobs/unseen")
	job := producer.enqueue(2, options{ID: "unseen"})
	Receive(t, unseen.Caught)
	watches := tap.Watches()
	Until(t, "the leader has its tripwire", func() bool {
		clock.Advance(10 * time.Second)
		return tap.Watches() > watches
	})
	unseen.Release()
	producer.outcome(job, scheduler.Succeeded)
}

// Jobs arrive at random while the clock jumps, so some meet a queue that is falling asleep.
func TestNoJobIsLostOrInterruptedAsQueuesFallAsleep(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	var calls atomic.Int64
	var nodes []*node
	for _, name := range []string{"a", "b"} {
		n := start(t, etcd.Store(name), scheduler.Config{Clock: clock})
		n.handle(func(ctx context.Context, job *scheduler.Attempt, _ int) error {
			calls.Add(1)
			return scheduler.SaveProgress(ctx, job, 1)
		})
		nodes = append(nodes, n)
	}
	nodes[0].busyQueues()
	const jobs = 300
	var last []scheduler.JobRef
	for i := range jobs {
		clock.Advance(2 * time.Minute)
		last = append(last, nodes[i%2].enqueue(i, options{Queue: fmt.Sprint(rand.IntN(6))}))
		if i%3 == 2 {
			for _, job := range last {
				nodes[0].outcome(job, scheduler.Succeeded)
			}
			last = nil
		}
	}
	require.EqualValues(t, jobs, calls.Load())
}

func TestQueueWithAJobThatNobodyHandlesStaysAwake(t *testing.T) {
	etcd, n, clock := single(t)
	n.busyQueues()
	unhandled := n.enqueue(1, options{Queue: "unhandled"})
	Until(t, "it has a leader", func() bool { return leasedKeysOf(etcd, "unhandled") == 1 })
	for range 2 { // by the second time, the other queue has been quiet for longer than it takes
		require.NoError(t, n.enqueue(2, options{}).Cancel(Context(t)))
		Until(t, "it has a leader", func() bool { return leasedKeysOf(etcd, "default") == 1 })
		fallAsleep(t, etcd, clock)
	}
	n.handle(succeed)
	n.outcome(unhandled, scheduler.Succeeded)
}

// The test plays the leader of another process, which assigns a job just before the worker withdraws its offer.
func TestWorkerThatGetsAJobAsItLeavesStays(t *testing.T) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	st, tap := etcd.Tapped("a")
	n := start(t, st, scheduler.Config{Clock: clock})
	calls := n.puppet(false)
	n.busyQueues()
	first := n.enqueue(1, options{})
	Receive(t, calls).result <- nil
	n.outcome(first, scheduler.Succeeded)
	worker := Must(n.Get(Context(t)))(t).Workers[0]

	withdrawal := tap.HoldCommits(`"capacity":0`)
	Until(t, "the worker withdraws", func() bool {
		clock.Advance(10 * time.Second)
		select {
		case <-withdrawal.Caught:
			return true
		default:
			return false
		}
	})
	record := fmt.Sprintf(`{"kind":"work","state":"running","worker":%q,"enqueued":1,"body":{"args":2}}`, worker.ID)
	Must(etcd.Client().Txn(Context(t)).Then(
		clientv3.OpPut("/tenure/queues/default/jobs/late", record),
		clientv3.OpPut("/tenure/queues/default/workers/"+worker.ID+"/note", `{"start":[{"id":"late"}]}`)).Commit())(t)
	late := Receive(t, calls)
	withdrawn := etcd.Record()
	withdrawal.Release()

	Until(t, "the worker has withdrawn its offer, and made it again", func() bool {
		offers := slices.DeleteFunc(withdrawn(worker.ID), func(e *clientv3.Event) bool { return !strings.HasSuffix(string(e.Kv.Key), "/") })
		return len(offers) >= 2
	})
	require.NoError(t, late.ctx.Err())
	late.result <- nil
	n.outcome(n.Job("late"), scheduler.Succeeded)
}

// A leader keeps what it finds long overdue for five minutes, in case its clock is wrong. Sleeping must not start those anew.
func TestQueueStaysAwakeForRetentionThatIsOverdue(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	n.busyQueues()
	n.outcome(n.enqueue(1, options{}), scheduler.Succeeded)
	fallAsleep(t, etcd, clock)
	clock.Advance(48 * time.Hour)
	Until(t, "the job is deleted", func() bool {
		clock.Advance(5 * time.Second)
		return len(n.list(scheduler.Filter{})) == 0
	})
}

func TestQueueSleepsOnceItsScheduleIsDeleted(t *testing.T) {
	etcd, n, clock := single(t)
	n.handle(succeed)
	n.busyQueues()
	kept := scheduler.Retention{Age: 10_000 * time.Hour}
	require.NoError(t, n.Configure(Context(t), scheduler.QueueConfig{KeepSucceeded: kept}))
	require.NoError(t, n.PutSchedule(Context(t), scheduler.Schedule{Name: "s", Cron: "@yearly", Job: work.Job(1)}))
	n.outcome(Must(n.Schedule("s").Trigger(Context(t)))(t).JobRef, scheduler.Succeeded)
	require.NoError(t, n.Schedule("s").Delete(Context(t)))
	fallAsleep(t, etcd, clock)
}
