package scheduler_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

// offers returns what the workers of the default queue offer.
func offers(etcd *Etcd) (values []string) {
	for _, key := range etcd.Keys("/queues/default/workers/") {
		if strings.HasSuffix(key, "/") {
			values = append(values, etcd.Value(key))
		}
	}
	return values
}

// turningSlow starts a node of four slots whose handlers are fast until it has been given jobs ahead, and then never return.
func turningSlow(t *testing.T, etcd *Etcd, clock scheduler.Clock, o options) (n *node, stuck <-chan string) {
	n = start(t, etcd.Store("a"), scheduler.Config{Capacity: 4, Clock: clock})
	var slow atomic.Bool
	var running atomic.Int64
	ids := make(chan string, 100)
	n.handle(func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		defer running.Add(-1)
		assert.LessOrEqual(t, running.Add(1), int64(4))
		if slow.Load() {
			ids <- job.ID()
			<-ctx.Done()
		}
		return ctx.Err()
	})
	Until(t, "the worker asks for jobs ahead", func() bool {
		Must(n.EnqueueMany(Context(t), slices.Repeat([]scheduler.Job{work.Job(0).With(o)}, 200)))(t)
		return strings.Contains(strings.Join(offers(etcd), ""), `"ahead"`)
	})
	slow.Store(true)
	Must(n.EnqueueMany(Context(t), slices.Repeat([]scheduler.Job{work.Job(0).With(o)}, 200)))(t)
	return n, ids
}

func TestJobsAheadOfAHandlerThatTurnsSlowGoToAnotherWorker(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	changes := etcd.Record()
	n, stuck := turningSlow(t, etcd, nil, options{})
	for range 4 {
		Receive(t, stuck)
	}
	start(t, etcd.Store("b"), scheduler.Config{}).handle(succeed)
	Until(t, "only the four are unfinished", func() bool {
		states := Must(n.Counts(Context(t)))(t).States
		return states[scheduler.Ready] == 0 && states[scheduler.Running] == 4
	})
	for _, job := range n.list(scheduler.Filter{}) {
		require.Zero(t, job.Failures+job.Lost)
	}
	handedBack := slices.ContainsFunc(changes("/queues/default/jobs/"), func(e *clientv3.Event) bool {
		return e.IsModify() && bytes.Contains(e.Kv.GetValue(), []byte(`"state":"pending"`))
	})
	require.True(t, handedBack, "no job had waited")
}

// A fullWorker has four handlers that do not return, and jobs that wait for their slots.
type fullWorker struct {
	*node
	clock   *schedulertest.Clock
	started <-chan string
	stuck   []string
	waiting []string
}

// fillWorker starts afresh if it finds that the jobs have been handed back already. They expire in a minute.
func fillWorker(t *testing.T) (w fullWorker) {
	Until(t, "jobs wait at a worker", func() bool {
		w = fullWorker{clock: schedulertest.NewClock(noon)}
		w.node, w.started = turningSlow(t, Start(t), w.clock, options{ExpiresAfter: time.Minute})
		for range 4 {
			w.stuck = append(w.stuck, Receive(t, w.started))
		}
		for _, job := range w.list(scheduler.Filter{States: []scheduler.State{scheduler.Running}}) {
			if !slices.Contains(w.stuck, job.ID) {
				w.waiting = append(w.waiting, job.ID)
			}
		}
		return len(w.waiting) > 0
	})
	return w
}

// nextToStart frees a slot, and returns the job that takes it.
func (w fullWorker) nextToStart() string {
	require.NoError(w.t, w.Job(w.stuck[0]).Cancel(Context(w.t)))
	w.enqueue(0, options{ID: "last", Priority: -1})
	return Receive(w.t, w.started)
}

func TestAJobThatExpiresWhileItWaitsAtItsWorkerDoesNotStart(t *testing.T) {
	t.Parallel()
	w := fillWorker(t)
	w.clock.Advance(time.Minute)
	require.Equal(t, "last", w.nextToStart())
}

func TestAJobThatIsCancelledWhileItWaitsAtItsWorkerDoesNotStart(t *testing.T) {
	t.Parallel()
	w := fillWorker(t)
	var cancels []<-chan error
	for _, id := range w.waiting {
		cancels = append(cancels, Go(func() error { return w.Job(id).Cancel(Context(t)) }))
	}
	for _, done := range cancels {
		if err := Receive(t, done); err != nil {
			require.ErrorIs(t, err, scheduler.ErrState) // one of the last fast ones
		}
	}
	require.NotContains(t, w.waiting, w.nextToStart())
}

// assignedAtOnce enqueues a job, waits for it, and reports whether its first record named a worker.
func assignedAtOnce(n *node, changes func(string) []*clientv3.Event, o options) bool {
	job := n.enqueue(0, o)
	n.outcome(job, scheduler.Succeeded)
	return bytes.Contains(changes("/queues/default/jobs/" + job.ID)[0].Kv.GetValue(), []byte(`"state":"running"`))
}

func idleWorker(t *testing.T) (*Etcd, *node, func(string) []*clientv3.Event) {
	etcd, n, _ := single(t)
	changes := etcd.Record()
	n.handle(succeed)
	Until(t, "a job is assigned as it is enqueued", func() bool { return assignedAtOnce(n, changes, options{}) })
	return etcd, n, changes
}

func TestOnlyAPlainJobIsAssignedInItsEnqueue(t *testing.T) {
	_, n, changes := idleWorker(t)
	for _, o := range []options{{Key: "k"}, {Tenant: "t"}, {Batch: "b"}, {UniqueKey: "u"}, {MaxLost: 1}} {
		for range 3 {
			require.False(t, assignedAtOnce(n, changes, o), "%+v", o)
		}
	}
	require.Equal(t, scheduler.Scheduled, n.get(n.enqueue(0, options{After: time.Hour})).State)
	other := Must(n.Enqueue(Context(t), report.Job("")))(t)
	require.Equal(t, scheduler.Ready, n.get(other.JobRef).State)

	n.outcome(n.enqueue(0, options{ID: "once"}), scheduler.Succeeded)
	require.Equal(t, store.Duplicate, Must(n.Enqueue(Context(t), work.Job(0).With(options{ID: "once"})))(t).Outcome)
}

func TestSettingsThatTheWorkerHasNotSeenStopAnAssignmentInTheEnqueue(t *testing.T) {
	for name, limits := range map[string]string{"pause": `{"paused":true}`, "concurrency": `{"concurrency":1}`, "rate": `{"rate":1}`} {
		t.Run(name, func(t *testing.T) {
			etcd, n, changes := idleWorker(t)
			etcd.Put("/tenure/queues/default/config", limits)
			for range 3 {
				job := n.enqueue(0, options{})
				require.Contains(t, string(changes("/queues/default/jobs/" + job.ID)[0].Kv.GetValue()), `"state":"pending"`)
			}
		})
	}
}

func TestAJobThatIsAssignedInItsEnqueueSurvivesItsWorker(t *testing.T) {
	etcd, n, changes := idleWorker(t)
	scheduler.Unhandle(n.Scheduler, work)
	calls := n.puppet(false)
	var first call
	var job scheduler.JobRef
	Until(t, "a job is assigned as it is enqueued", func() bool {
		if first.result != nil {
			first.result <- nil
			n.outcome(job, scheduler.Succeeded)
			first = call{}
			return false
		}
		job = n.enqueue(0, options{})
		first = Receive(t, calls)
		return changes("/queues/default/jobs/" + job.ID)[0].Kv.GetModRevision() == first.Token()
	})
	etcd.RevokeLeaseOf("/tenure/queues/default/workers/" + n.get(job).Worker + "/")
	Receive(t, calls).result <- nil
	require.Equal(t, 1, n.outcome(job, scheduler.Succeeded).Lost)
}
