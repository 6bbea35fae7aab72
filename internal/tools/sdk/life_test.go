package sdk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

var shortLease = []string{"--lease-ttl", "4s"}

func alone(t *testing.T, l language, grace string, flags ...string) stage {
	n := serve(t, flags...)
	return n.work(t, l, n.url, n.newKey(t, "worker", api.Scope{}), 2, grace)
}

func TestTheREADMEsExample(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		n := serve(t)
		example := start(t, []string{"TENURE_SERVER=" + n.url, "TENURE_API_KEY=" + n.adminKey}, l.program, filepath.Join(installed, "example"+l.extension))
		require.NoError(t, example.exit())
		require.Equal(t, []string{"Rome, with cover-of-rome-200.jpg"}, example.said(""))
		if l.name == python.name {
			require.NoError(t, cluster.Run(Context(t), installed, "python3", "-m", "mypy", "--strict", "example.py"))
		}
	})
}

func TestABusyHandlerKeepsItsJobAndAFrozenProcessLosesIt(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		s := alone(t, l, "20s", shortLease...)
		s.enqueue(t, "block", "busy", "10")
		require.Zero(t, s.outcome(t, "busy", scheduler.Succeeded).Lost)

		s.enqueue(t, "hold", "frozen", `{"deaf":true}`)
		first := s.worker.await(t, "^holding frozen ", 1)
		s.worker.signal(syscall.SIGSTOP)
		Until(t, "the attempt is lost", func() bool { return s.get(t, "frozen").Lost == 1 })
		s.release(t, "frozen")
		s.worker.signal(syscall.SIGCONT)
		s.worker.await(t, "^returning frozen "+first, 1)
		require.NotEqual(t, first, s.result(t, "frozen"))
		require.False(t, s.exists(t, "after-frozen-"+first))
	})
}

func TestSIGTERMDrains(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		s := alone(t, l, "5s")
		s.enqueue(t, "hold", "quick", "{}")
		s.enqueue(t, "hold", "slow", "{}")
		s.worker.await(t, "^holding ", 2)
		s.worker.signal(syscall.SIGTERM)
		Until(t, "it takes no more", func() bool {
			nodes := call(t, s.node, api.Nodes.Operation, api.Paging{}).Items
			return nodes[slices.IndexFunc(nodes, func(n api.Node) bool { return n.Name == l.name })].Works[0].Capacity == 0
		})
		s.enqueue(t, "echo", "late", "1")
		s.release(t, "quick")
		require.NoError(t, s.worker.exit())
		require.Equal(t, []string{"stopped slow stopping"}, s.worker.said("^stopped|reconnect"))
		require.Equal(t, scheduler.Succeeded, s.get(t, "quick").State)
		for _, id := range []string{"slow", "late"} {
			job := s.get(t, id)
			require.Equal(t, scheduler.Ready, job.State)
			require.Zero(t, job.Failures+job.Lost)
		}
	})
}

func TestTheDeathOfAWorkerLosesItsAttempt(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		s := alone(t, l, "20s")
		s.enqueue(t, "hold", "victim", "{}", func(j *api.NewJob) { j.MaxLost = 1 })
		s.worker.await(t, "^holding ", 1)
		s.worker.signal(os.Kill)
		require.Error(t, s.worker.exit(), "and nothing that it has started is left, which would hold its output open")
		require.Equal(t, 1, s.outcome(t, "victim", scheduler.Failed).Lost)
	})
}

func TestWorkersMoveOnWhenTheirNodeStopsOrIsKilled(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		home := serve(t, shortLease...)
		join := func(name string) *node {
			return serve(t, append([]string{"--name", name, "--endpoints", home.endpoint, "--archive", "off"}, shortLease...)...)
		}
		stopping, killed := join("stopping"), join("killed")
		s := home.work(t, l, balance(t, nil, stopping, killed, home), home.newKey(t, "worker", api.Scope{}), 2, "20s")

		s.enqueue(t, "hold", "kept", "{}")
		token := s.worker.await(t, "^holding kept ", 1)
		stopping.signal(syscall.SIGTERM)
		s.enqueue(t, "echo", "meanwhile", "1")
		s.result(t, "meanwhile")
		s.release(t, "kept")
		require.Equal(t, token, s.result(t, "kept"))
		require.NoError(t, stopping.exit())
		require.Empty(t, s.worker.said("reconnect"))

		s.enqueue(t, "hold", "lost", `{"deaf":true}`)
		token = s.worker.await(t, "^holding lost ", 1)
		killed.signal(os.Kill)
		second := s.worker.await(t, "^holding lost ", 2)
		s.release(t, "lost")
		s.worker.await(t, "^returning lost ", 2)
		require.Equal(t, second, s.result(t, "lost"))
		require.False(t, s.exists(t, "after-lost-"+token))
	})
}

func TestAWorkerWhoseKeyIsRevokedStopsAndSaysWhy(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		s := alone(t, l, "20s")
		s.enqueue(t, "await", "running", "{}")
		s.worker.await(t, "^holding ", 1)
		call(t, s.node, api.KeysRevoke, api.Named{Name: "worker"})
		require.Error(t, s.worker.exit())
		require.Equal(t, []string{"stopped running lost"}, s.worker.said("^stopped"))
		require.NotEmpty(t, s.worker.said("(Unauthenticated|TenureError): .*revoked"))

		stray := s.work(t, l, s.url, s.newKey(t, "stray", api.Scope{Queues: []string{"other"}}), 1, "1s").worker
		require.Error(t, stray.exit())
		require.NotEmpty(t, stray.said("is outside the scope"))
	})
}

func TestAWorkflowCallsOtherLanguages(t *testing.T) {
	t.Parallel()
	n := serve(t)
	stages := map[string]stage{}
	for _, l := range []language{python, typescript} {
		require.NoError(t, l.install())
		stages[l.name] = n.work(t, l, n.url, n.newKey(t, l.name, api.Scope{}), 5, "1s")
	}
	inGo := Must(tenure.Open(Context(t), tenure.Config{Endpoints: []string{n.endpoint}, Jobs: scheduler.Config{Queues: []string{"go"}}}))(t)
	require.NoError(t, workflow.Handle(inGo.Jobs, workflow.New[int, []any]("count"), func(ctx context.Context, run *workflow.Run, _ int) ([]any, error) {
		return workflow.Call[[]any](ctx, run, "family", scheduler.NewKind[string]("family").Job(python.name).With(scheduler.Options{Queue: typescript.name}))
	}))
	stop := Run(t, inGo.Jobs.Run)

	// Python calls Go, which calls TypeScript, which calls Python.
	s := stages[python.name]
	s.enqueue(t, "family", "round", `"go"`)
	s.step(t, "round", "job", scheduler.Succeeded)
	step := call(t, n, api.WorkflowsStep, api.StepName{JobLookup: api.JobLookup{JobName: s.name("round")}, Step: "job"})
	require.Equal(t, familyResult, string(step.Result))
	s.enqueue(t, "family", "across", fmt.Sprintf("%q", typescript.name))
	require.Equal(t, familyResult, s.result(t, "across"))
	require.NoError(t, errors.Join(stop(), inGo.Close()))
}

func TestAJobDoesNotTimeOutBehindThoseOfAnEarlierConnection(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		home := serve(t)
		stopping := serve(t, "--name", "stopping", "--endpoints", home.endpoint, "--archive", "off")
		s := home.work(t, l, balance(t, nil, stopping, home), home.newKey(t, "worker", api.Scope{}), 1, "20s")
		s.enqueue(t, "hold", "long", "{}")
		s.worker.await(t, "^holding long ", 1)
		s.enqueue(t, "echo", "short", "1", func(j *api.NewJob) { j.Timeout, j.MaxAttempts = api.Duration(2*time.Second), 1 })
		stopping.signal(syscall.SIGTERM)
		Until(t, "the new connection has been given the job, and has handed it back", func() bool {
			job := s.get(t, "short")
			return job.State.Final() || job.State == scheduler.Ready && !job.StartedAt.IsZero()
		})
		s.release(t, "long")
		require.Zero(t, s.outcome(t, "short", scheduler.Succeeded).Failures)
	})
}

func TestPythonsOwnTraps(t *testing.T) {
	t.Parallel()
	require.NoError(t, python.install())
	s := alone(t, python, "20s")
	s.enqueue(t, "fork", "fork", "{}")
	require.Equal(t, "-15", s.result(t, "fork"))

	for id, args := range map[string]string{"deep": strings.Repeat("[", 995) + strings.Repeat("]", 995), "long": strings.Repeat("7", 5000)} {
		s.enqueue(t, "echo", id, args, func(j *api.NewJob) { j.MaxAttempts = 1 })
		require.Contains(t, s.outcome(t, id, scheduler.Failed).Errors[0].Text, "Python cannot read the value")
	}

	s.enqueue(t, "untidy", "untidy", "{}")
	s.outcome(t, "untidy", scheduler.Failed)
	undo := call(t, s.node, api.WorkflowsStep, api.StepName{JobLookup: api.JobLookup{JobName: s.name("untidy")}, Step: "undo"})
	require.Equal(t, scheduler.Succeeded, undo.State)

	s.enqueue(t, "await", "interrupted", "{}", func(j *api.NewJob) { j.MaxAttempts = 1 })
	s.worker.await(t, "^holding ", 1)
	s.worker.signal(syscall.SIGINT)
	Until(t, "it drains", func() bool {
		nodes := call(t, s.node, api.Nodes.Operation, api.Paging{}).Items
		return nodes[slices.IndexFunc(nodes, func(n api.Node) bool { return n.Name == python.name })].Works[0].Capacity == 0
	})
	s.worker.signal(syscall.SIGINT)
	require.Error(t, s.worker.exit())
	Until(t, "the attempt is lost", func() bool { return s.get(t, "interrupted").Lost == 1 })
}
