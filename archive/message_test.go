package archive_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

func TestEachRunOfAnEntityStaysInTheArchive(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		cart := workflow.New[int, string]("cart")
		shout := workflow.NewQuestion[string, string]("shout")
		require.NoError(t, workflow.Handle(s.jobs, cart, func(ctx context.Context, run *workflow.Run, _ int) (string, error) {
			asked, err := shout.Receive(ctx, run, "hear", 0)
			if err == nil {
				workflow.SetState(ctx, run, asked.Payload)
				err = run.Do(ctx, "echo", func(ctx context.Context, step *workflow.Step) error { return workflow.Emit(ctx, step, asked.Payload) })
			}
			if err == nil {
				err = asked.Answer(ctx, run, "answer", strings.ToUpper(asked.Payload))
			}
			return asked.Payload, err
		}))
		run := s.queue.Job("cart")
		ask := func(text string) {
			require.Equal(t, strings.ToUpper(text), Must(shout.Ask(s.ctx, run, text, workflow.SendOptions{RequestID: text, Start: new(cart.Job(0))}))(t))
			Must(run.Wait(s.ctx))(t)
		}

		ask("a")
		s.caughtUp()
		require.NoError(t, s.stopArchiver())
		ask("b")
		ask("c") // which does not wait for the archive to have the second
		s.startArchiver()
		Until(t, "the archiver has taken the earlier run", func() bool { return len(s.etcd.Keys("/earlier/")) == 0 })
		Until(t, "no run is to start", func() bool { return len(s.etcd.Keys("/starts/")) == 0 })
		s.pushOut(Must(run.Get(s.ctx))(t))

		var results []string
		for _, j := range Must(seq.Collect(s.queue.Jobs(s.ctx, scheduler.Filter{Kind: "cart"}), 0))(t) {
			info := Must(workflow.Get(s.ctx, run.AsSeen(j.Incarnation, "")))(t)
			require.Len(t, info.Steps, 3)
			results = append(results, string(info.Result))
		}
		require.ElementsMatch(t, []string{`"a"`, `"b"`, `"c"`}, results)
		require.Equal(t, "c", Must(workflow.GetState[string](s.ctx, run))(t))
		require.Equal(t, "B", Must(shout.Wait(s.ctx, run, "b"))(t))
		require.Len(t, Must(seq.Collect(scheduler.Follow[string](s.ctx, run, 1), 0))(t), 2)
		ask("d")
	})
}

func TestAnAnswerThatIsForgottenIsNotThatOfAnotherRunWithTheID(t *testing.T) {
	t.Parallel()
	s := newShop(t, sqltest.SQLite)
	who := workflow.NewQuestion[int, string]("who")
	teller := workflow.New[int, int]("teller")
	require.NoError(t, workflow.Handle(s.jobs, teller, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		asked, err := who.Receive(ctx, run, "hear", 0)
		if err == nil {
			err = asked.Answer(ctx, run, "answer", run.Tenant())
		}
		if err == nil && run.Tenant() == "globex" {
			err = run.Sleep(ctx, "stay", time.Hour)
		}
		return 0, err
	}))
	run := s.queue.Job("x")
	ask := func(tenant string) {
		options := workflow.SendOptions{RequestID: "r", Start: new(teller.Job(0).With(scheduler.Options{Tenant: tenant}))}
		require.Equal(t, tenant, Must(who.Ask(s.ctx, run, 0, options))(t))
	}
	ask("acme")
	s.pushOut(Must(run.Wait(s.ctx))(t))
	ask("globex")
	s.etcd.Delete("/tenure/jobs/default/x/~answers/") // as when many later ones have pushed it out
	_, err := who.Wait(s.ctx, run, "r")
	require.ErrorContains(t, err, "no longer kept")
}
