package scheduler_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) {
	if endpoint := os.Getenv(workerEtcd); endpoint != "" {
		exitingWorker(endpoint)
	}
	// This host has a zone of its own, HostOnly, and wrong rules for Asia/Tokyo. Both files are UTC's.
	if err := os.Setenv("ZONEINFO", "testdata/zoneinfo"); err != nil {
		panic(err)
	}
	Main(m)
}

type options = scheduler.Options

var (
	work = scheduler.NewKind[int]("work")
	noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
)

// A node is a running scheduler.
type node struct {
	*scheduler.Scheduler
	scheduler.QueueRef
	t    *testing.T
	st   *store.Store
	stop func() error
}

func idle(t *testing.T, st *store.Store, cfg scheduler.Config) *node {
	s := Must(scheduler.New(st, cfg))(t)
	return &node{Scheduler: s, QueueRef: s.Queue(""), t: t, st: st}
}

func start(t *testing.T, st *store.Store, cfg scheduler.Config) *node {
	if cfg.Grace == 0 {
		cfg.Grace = time.Millisecond
	}
	return idle(t, st, cfg).run()
}

// single starts one node on a clock that stands at noon.
func single(t *testing.T) (*Etcd, *node, *schedulertest.Clock) {
	t.Parallel()
	etcd, clock := Start(t), schedulertest.NewClock(noon)
	return etcd, start(t, etcd.Store("a"), scheduler.Config{Clock: clock}), clock
}

func (n *node) run() *node {
	n.stop = Run(n.t, n.Run)
	return n
}

func (n *node) handle(h scheduler.Handler[int]) {
	require.NoError(n.t, scheduler.Handle(n.Scheduler, work, h))
}

// A call is a handler that is waiting to be told what to return.
type call struct {
	*scheduler.Attempt
	ctx    context.Context
	args   int
	result chan error
}

// puppet hands each attempt to the test. A handler that is not told what to
// return waits for its context, unless it is deaf.
func (n *node) puppet(deaf bool) <-chan call {
	calls := make(chan call, 2000)
	n.handle(func(ctx context.Context, job *scheduler.Attempt, args int) error {
		c := call{job, ctx, args, make(chan error, 1)}
		calls <- c
		ended := ctx.Done()
		if deaf {
			ended = n.t.Context().Done()
		}
		select {
		case err := <-c.result:
			return err
		case <-ended:
			return context.Cause(ctx)
		}
	})
	return calls
}

func succeed(context.Context, *scheduler.Attempt, int) error { return nil }

func (n *node) enqueue(args int, o options) scheduler.JobRef {
	n.t.Helper()
	receipt := Must(n.Enqueue(Context(n.t), work.Job(args).With(o)))(n.t)
	require.Equal(n.t, store.Stored, receipt.Outcome)
	return receipt.JobRef
}

func (n *node) get(job scheduler.JobRef) scheduler.JobInfo {
	n.t.Helper()
	return Must(job.Get(Context(n.t)))(n.t)
}

func (n *node) outcome(job scheduler.JobRef, want scheduler.State) scheduler.JobInfo {
	n.t.Helper()
	info := Must(job.Wait(Context(n.t)))(n.t)
	require.Equal(n.t, want, info.State, info.Errors)
	return info
}

// released waits until no worker has the job.
func (n *node) released(job scheduler.JobRef) (info scheduler.JobInfo) {
	n.t.Helper()
	Until(n.t, "no worker has the job", func() bool { info = n.get(job); return info.Worker == "" })
	return info
}

func (n *node) list(f scheduler.Filter) (jobs []scheduler.JobInfo) {
	n.t.Helper()
	for job, err := range n.Jobs(Context(n.t), f) {
		require.NoError(n.t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

func (n *node) count(state scheduler.State) int {
	return Must(n.Counts(Context(n.t)))(n.t).States[state]
}

// barrier returns once the leader has looked at all that is stored: it runs a job
// of the lowest priority.
func (n *node) barrier() {
	n.t.Helper()
	kind := scheduler.NewKind[int]("barrier")
	_ = scheduler.Handle(n.Scheduler, kind, succeed) // fails if it is not the first
	job := Must(n.Enqueue(Context(n.t), kind.Job(0).With(options{Priority: -1000})))(n.t).JobRef
	n.outcome(job, scheduler.Succeeded)
	_ = job.Delete(Context(n.t)) // retention may have been quicker
}

// pair starts two nodes, and returns the queue's leader first.
func pair(t *testing.T, open func(name string) *node) (leader, other *node) {
	const preferred, second = "a", "b"
	leader = open(preferred)
	require.NoError(t, leader.Resume(Context(t)))
	other = open(second)
	Until(t, "both have joined, and one leads", func() bool {
		members := Must(election.Members(Context(t), leader.st))(t)
		seats := Must(election.Seats(Context(t), leader.st))(t)
		return len(members) == 2 && len(seats) == 1 && seats[0].Leader == preferred && seats[0].Waiting == 0
	})
	return leader, other
}
