package workflow_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// A scenario is work whose outcome must be the same wherever a node is killed.
type scenario struct {
	handle func(s *scheduler.Scheduler, ledger *store.Collection[int], zombie bool) error
	start  func(ctx context.Context, s *scheduler.Scheduler, st *store.Store) error
	await  func(ctx context.Context, s *scheduler.Scheduler) error
	check  func(t *testing.T, s *scheduler.Scheduler, entries []string)
}

// killAtEveryCommit runs a scenario once for each commit of the queue's leader and of its worker, and kills that
// node just before the commit, and then just after it. The node comes back as a zombie once another has finished.
func killAtEveryCommit(t *testing.T, sc scenario) {
	for _, victim := range []string{"leader", "worker"} {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/applied=%v", victim, applied), func(t *testing.T) {
				t.Parallel()
				etcd := Start(t)
				commit := 0
				for reached := true; reached; commit++ {
					t.Run(strconv.Itoa(commit), func(t *testing.T) {
						reached = false
						reached = killAt(t, etcd, sc, victim, commit, applied)
					})
				}
				require.Greater(t, commit, 3)
			})
		}
	}
}

func killAt(t *testing.T, etcd *Etcd, sc scenario, victim string, commit int, applied bool) (reached bool) {
	ctx := Context(t)
	etcd.Delete("/")
	open := func(name string) (*scheduler.Scheduler, *store.Store, *Tap) {
		st, tap := etcd.TappedFor(t, name)
		return Must(scheduler.New(st, scheduler.Config{Grace: time.Millisecond}))(t), st, tap
	}
	client, clientStore, _ := open("client")
	leader, leaderStore, leaderTap := open("a")
	worker, workerStore, workerTap := open("b")
	require.NoError(t, sc.handle(worker, store.NewCollection[int](workerStore, "ledger"), victim == "worker"))
	require.NoError(t, client.Queue("").Resume(ctx))
	Run(t, leader.Run)
	Run(t, worker.Run)
	Until(t, "a leads, and b works", func() bool {
		seats := Must(election.Seats(ctx, clientStore))(t)
		return len(Must(election.Members(ctx, clientStore))(t)) == 2 && len(seats) == 1 && seats[0].Leader == "a" && seats[0].Waiting == 0 &&
			len(Must(client.Queue("").Get(ctx))(t).Workers) == 1
	})

	tap := map[string]*Tap{"leader": leaderTap, "worker": workerTap}[victim]
	frozen := tap.Freeze(commit, applied)
	defer frozen.Release()
	require.NoError(t, sc.start(ctx, client, clientStore))
	finished := Go(func() error { return sc.await(ctx, client) })
	select {
	case err := <-finished:
		require.NoError(t, err)
	case <-frozen.Caught:
		reached = true
		tap.RevokeLeases(ctx)
		if victim == "worker" {
			require.NoError(t, sc.handle(leader, store.NewCollection[int](leaderStore, "ledger"), false))
		}
		require.NoError(t, Receive(t, finished))
	}
	frozen.Release()
	var entries []string
	for entry, err := range store.NewCollection[int](clientStore, "ledger").List(ctx, "") {
		require.NoError(t, err)
		name, _, _ := strings.Cut(entry.Name, "#")
		entries = append(entries, name)
	}
	sc.check(t, client, entries)
	return reached
}

// entry is a write that would apply twice, if it were committed twice.
func entry(ledger *store.Collection[int], name string) store.Write {
	return ledger.Create(name+"#"+rand.Text(), 0)
}

func TestARunSurvivesAKillAtEveryCommit(t *testing.T) {
	t.Parallel()
	handle := func(s *scheduler.Scheduler, ledger *store.Collection[int], zombie bool) error {
		write := func(name string) func(context.Context, step) error {
			return func(ctx context.Context, st step) error {
				for _, err := range ledger.List(ctx, name+"#") {
					assert.True(t, zombie || err != nil, "%s runs again after it was recorded", name)
				}
				st.OnSuccess(entry(ledger, name))
				return nil
			}
		}
		work := func(_ context.Context, job *scheduler.Attempt, _ int) error {
			job.OnSuccess(entry(ledger, "job"))
			return nil
		}
		return errors.Join(scheduler.Handle(s, plain, work), workflow.Handle(s, flow, func(ctx context.Context, r run, _ int) (int, error) {
			r.Undo(ctx, "refund", write("refund"))
			errs := []error{r.Do(ctx, "charge", write("charge")), r.Sleep(ctx, "nap", time.Millisecond)}
			first, err := poke.Receive(ctx, r, "first", 0)
			errs = append(errs, err)
			second, err := poke.Receive(ctx, r, "second", 0)
			errs = append(errs, err)
			_, err = workflow.Call[int](ctx, r, "job", plain.Job(0))
			errs = append(errs, err)
			_, err = workflow.CallBatch(ctx, r, "batch", []scheduler.Job{plain.Job(0), plain.Job(0)})
			if err := errors.Join(append(errs, err)...); err != nil {
				return 0, err
			}
			r.Undo(ctx, "restock", write("restock"))
			return 0, r.Do(ctx, "ship", func(context.Context, step) error { return fmt.Errorf("got %d and %d", first, second) }, once)
		}))
	}
	killAtEveryCommit(t, scenario{
		handle: handle,
		start: func(ctx context.Context, s *scheduler.Scheduler, st *store.Store) error {
			job := s.Queue("").Job("run")
			_, err := st.Commit(ctx, s.EnqueueWrite(flow.Job(0).With(options{ID: job.ID})), poke.SendWrite(job, 1), poke.SendWrite(job, 2))
			return err
		},
		await: func(ctx context.Context, s *scheduler.Scheduler) error {
			_, err := s.Queue("").Job("run").Wait(ctx)
			return err
		},
		check: func(t *testing.T, s *scheduler.Scheduler, entries []string) {
			require.Equal(t, []string{"charge", "job", "job", "job", "refund", "restock"}, entries)
			info := Must(workflow.Get(Context(t), s.Queue("").Job("run")))(t)
			require.Equal(t, scheduler.Failed, info.State)
			require.Equal(t, "got 1 and 2", stepOf(info, "ship").Error)
			require.Equal(t, "refund", info.Steps[len(info.Steps)-1].Name)
		},
	})
}

func TestABatchSurvivesAKillAtEveryCommit(t *testing.T) {
	t.Parallel()
	then := scheduler.NewKind[int]("then")
	killAtEveryCommit(t, scenario{
		handle: func(s *scheduler.Scheduler, ledger *store.Collection[int], _ bool) error {
			return scheduler.Handle(s, plain, func(_ context.Context, job *scheduler.Attempt, depth int) error {
				job.OnSuccess(entry(ledger, "job"))
				if depth > 0 {
					job.OnSuccess(s.EnqueueWrite(plain.Job(depth - 1).With(options{Batch: job.Batch()})))
				}
				return nil
			})
		},
		start: func(ctx context.Context, s *scheduler.Scheduler, _ *store.Store) error {
			_, err := s.EnqueueMany(ctx, []scheduler.Job{plain.Job(3).With(options{Batch: "b"}), plain.Job(0).With(options{Batch: "b"})})
			return errors.Join(err, s.Queue("").Batch("b").Close(ctx, scheduler.BatchOptions{Then: new(then.Job(0))}))
		},
		await: func(ctx context.Context, s *scheduler.Scheduler) error {
			_, err := s.Queue("").Batch("b").Wait(ctx)
			return err
		},
		check: func(t *testing.T, s *scheduler.Scheduler, entries []string) {
			require.Len(t, entries, 5)
			require.Equal(t, 5, Must(s.Queue("").Batch("b").Get(Context(t)))(t).Succeeded)
			schedulertest.RequireEnqueued(t, s, then, nil)
		},
	})
}
