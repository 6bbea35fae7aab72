package workflow_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestMain(m *testing.M) { Main(m) }

type (
	options = scheduler.Options
	run     = *workflow.Run
	step    = *workflow.Step
)

var (
	flow   = workflow.New[int, int]("flow")
	child  = workflow.New[int, int]("child")
	plain  = scheduler.NewKind[int]("plain")
	poke   = workflow.NewSignal[int]("poke")
	nudge  = workflow.NewSignal[string]("nudge")
	once   = workflow.StepOptions{MaxAttempts: 1}
	errBad = errors.New("bad")
)

// A node is a running scheduler on a clock that stands still, with a log of the steps that have run.
type node struct {
	*scheduler.Scheduler
	t     *testing.T
	ctx   context.Context
	etcd  *Etcd
	st    *store.Store
	tap   *Tap
	clock *schedulertest.Clock

	mu  sync.Mutex
	ran []string
}

func single(t *testing.T) *node {
	t.Parallel()
	n := &node{t: t, ctx: Context(t), etcd: Start(t), clock: schedulertest.NewClock(time.Now())}
	n.st, n.tap = n.etcd.Tapped("a")
	n.etcd.Put("/tenure/queues/default/intact", "1") // or the first run to wait for a child would be woken once for nothing
	n.Scheduler = Must(scheduler.New(n.st, scheduler.Config{Clock: n.clock, Grace: time.Millisecond}))(t)
	Run(t, n.Run)
	return n
}

// deploy replaces the code of the workflow.
func (n *node) deploy(f workflow.Func[int, int]) {
	workflow.Unhandle(n.Scheduler, flow)
	require.NoError(n.t, workflow.Handle(n.Scheduler, flow, f))
}

// outside refers to a run through a store that the tap does not delay.
func (n *node) outside(job scheduler.JobRef) scheduler.JobRef {
	return Must(scheduler.New(n.etcd.Store("outside"), scheduler.Config{Clock: n.clock}))(n.t).Queue("").Job(job.ID)
}

func (n *node) start(o options) scheduler.JobRef {
	return Must(n.Enqueue(n.ctx, flow.Job(0).With(o)))(n.t).JobRef
}

// logged is a step that only notes that it ran.
func (n *node) logged(name string, err error) func(context.Context, step) error {
	return func(context.Context, step) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.ran = append(n.ran, name)
		return err
	}
}

// do runs logged steps, in order. A name that starts with "undo" is registered as one, and "wait" receives a poke.
func (n *node) do(ctx context.Context, r run, names ...string) (err error) {
	for _, name := range names {
		switch {
		case strings.HasPrefix(name, "undo"):
			r.Undo(ctx, name, n.logged(name, nil))
		case strings.HasPrefix(name, "wait"):
			_, err = poke.Receive(ctx, r, name, 0)
		case strings.HasPrefix(name, "fail"):
			err = r.Do(ctx, name, n.logged(name, errBad), once)
		default:
			err = r.Do(ctx, name, n.logged(name, nil))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *node) deploySteps(names ...string) {
	n.deploy(func(ctx context.Context, r run, _ int) (int, error) { return 0, n.do(ctx, r, names...) })
}

// requireRan checks the steps that have run since its last call.
func (n *node) requireRan(names ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	require.Equal(n.t, names, n.ran)
	n.ran = nil
}

func (n *node) outcome(job scheduler.JobRef, want scheduler.State) workflow.Info {
	n.t.Helper()
	Must(job.Wait(n.ctx))(n.t)
	info := Must(workflow.Get(n.ctx, job))(n.t)
	require.Equal(n.t, want, info.State, "%+v", info)
	return info
}

// parked waits until the run is parked, and the named step is waiting.
func (n *node) parked(job scheduler.JobRef, name string) (waiting workflow.StepInfo) {
	n.t.Helper()
	Until(n.t, "the run waits in "+name, func() bool {
		info := Must(workflow.Get(n.ctx, job))(n.t)
		waiting = stepOf(info, name)
		return info.State == scheduler.Waiting && waiting.State == scheduler.Waiting && Must(job.Get(n.ctx))(n.t).State == scheduler.Waiting
	})
	return waiting
}

func stepOf(info workflow.Info, name string) workflow.StepInfo {
	for _, s := range info.Steps {
		if s.Name == name {
			return s
		}
	}
	return workflow.StepInfo{}
}

func lastError(info workflow.Info) string { return info.Errors[len(info.Errors)-1].Text }
