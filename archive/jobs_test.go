package archive_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestAJobReadsTheSameOnceItHasLeftEtcd(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		labels := scheduler.Labels{"order": "12/34 ü=%"}
		small := s.finish(order.Job("x"), scheduler.Options{})
		large := s.finish(order.Job("log"+strings.Repeat("x", 3000)), scheduler.Options{ID: "größe/1", Tenant: "acme", Labels: labels})
		dead := s.finish(order.Job("log fail"), scheduler.Options{ID: "dead", Labels: scheduler.Labels{"order": "other"}})
		s.pushOut(small, dead)
		s.finishMany("filler", 1)
		Until(t, "one of each outcome is left", func() bool { return len(s.etcd.Keys("/queues/default/jobs/")) == 2 })

		queue := s.reader("other").Queue("")
		for _, want := range []scheduler.JobInfo{small, large, dead} {
			require.Equal(t, want, Must(queue.Job(want.ID).Get(s.ctx))(t))
			require.Equal(t, want, Must(queue.Job(want.ID).Wait(s.ctx))(t))
			require.Equal(t, []scheduler.JobInfo{want}, Must(seq.Collect(queue.Jobs(s.ctx, scheduler.Filter{IDs: []string{want.ID}}), 0))(t))
		}
		require.Equal(t, "done", Must(order.Wait(s.ctx, queue.Job(large.ID)))(t))
		require.Contains(t, Must(queue.Job("dead").Log(s.ctx))(t)[0].Text, `packed {"what": "log fail"}`)
		require.ErrorIs(t, queue.Job("dead").Cancel(s.ctx), scheduler.ErrState)
		_, err := queue.Job("never").Get(s.ctx)
		require.ErrorIs(t, err, store.ErrNotFound)

		mirror := s.jobs.MirrorQueues()
		Run(t, mirror.Run)
		for name, f := range map[string]scheduler.Filter{
			"label": {Labels: labels}, "tenant": {Tenant: "acme"}, "search": {Search: "ACM"},
			"time": {Since: large.FinishedAt, Until: large.FinishedAt}, "both": {Labels: labels, States: []scheduler.State{scheduler.Succeeded}},
		} {
			require.Equal(t, []string{large.ID}, s.ids(f), name)
			require.Equal(t, []string{large.ID}, idsOf(t, mirror.Jobs(s.ctx, "", f)), name)
			require.Equal(t, map[scheduler.State]int{scheduler.Succeeded: 1}, Must(mirror.CountByState(s.ctx, "", f))(t), name)
		}
		require.Empty(t, s.ids(scheduler.Filter{Labels: scheduler.Labels{"order": "12/34 ü=%", "more": "1"}}))
		require.Len(t, s.ids(scheduler.Filter{SkipArchive: true}), 2)
		require.Equal(t, 2, s.count(scheduler.Failed))
		groups := Must(s.queue.DeadLetters(s.ctx, scheduler.Filter{}))(t)
		require.Equal(t, []int{1, 2}, []int{len(groups), groups[0].Count})
		require.Len(t, s.ids(scheduler.Filter{Cause: groups[0].Cause}), 2)

		// A process without the database says that it cannot know.
		blind := Must(scheduler.New(s.etcd.Store("blind"), scheduler.Config{}))(t).Queue("")
		_, err = seq.Collect(blind.Jobs(s.ctx, scheduler.Filter{}), 0)
		require.ErrorIs(t, err, store.ErrNoArchive)
		require.True(t, Must(blind.Counts(s.ctx))(t).Partial)
	})
}

func TestAJobIsListedOnceWhileItMoves(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		const count = 1500
		s := newShop(t, kind)
		require.NoError(t, s.queue.Configure(s.ctx, scheduler.QueueConfig{Rate: 700, Burst: 20}))
		require.NoError(t, s.queue.Pause(s.ctx))
		var ids []string
		for _, r := range Must(s.jobs.EnqueueMany(s.ctx, slices.Repeat([]scheduler.Job{order.Job("x")}, count)))(t) {
			ids = append(ids, r.ID)
		}
		mirror := s.queue.Mirror()
		Run(t, mirror.Run)
		require.NoError(t, s.queue.Resume(s.ctx))
		for isOver := false; !isOver; {
			isOver = len(s.etcd.Keys("/queues/default/jobs/")) == 1
			require.Equal(t, ids, s.ids(scheduler.Filter{}))
			require.Equal(t, ids, slices.Sorted(slices.Values(idsOf(t, mirror.Jobs(s.ctx, scheduler.Filter{})))))
		}
		require.Equal(t, count, s.count(scheduler.Succeeded))
		require.Equal(t, count, s.db.Count(t, "tenure_jobs"))
		require.Equal(t, ids[700:], s.ids(scheduler.Filter{After: ids[699]}))
	})
}

func TestJobsThatHaveHadOneIDAreAllKept(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		first := s.finish(order.Job("log fail 1"), scheduler.Options{ID: "daily"})
		s.pushOut(first)
		second := s.finish(order.Job("log 2"), scheduler.Options{ID: "daily"})
		job := s.queue.Job("daily")
		for range 2 {
			require.Equal(t, second, Must(job.Get(s.ctx))(t))
			require.Equal(t, first, Must(job.AsSeen(first.Incarnation, "").Get(s.ctx))(t))
			require.Contains(t, Must(job.AsSeen(first.Incarnation, "").Log(s.ctx))(t)[0].Text, "fail 1")
			require.Len(t, s.ids(scheduler.Filter{IDs: []string{"daily"}}), 2)
			require.Len(t, s.ids(scheduler.Filter{IDs: []string{"daily"}, After: "daily", AfterIncarnation: first.Incarnation}), 1)
			s.pushOut(second)
		}
		require.NoError(t, job.AsSeen(first.Incarnation, "").Delete(s.ctx))
		require.Equal(t, []scheduler.JobInfo{second}, Must(seq.Collect(s.queue.Jobs(s.ctx, scheduler.Filter{IDs: []string{"daily"}}), 0))(t))
		_, err := job.AsSeen(first.Incarnation, "").Log(s.ctx)
		require.ErrorIs(t, err, store.ErrNotFound)
	})
}

func TestDeadLettersLeaveEtcdAndAreRetriedOnce(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		ids := s.finishMany("fail", 60) // six times their cap
		Until(t, "they have left", func() bool { return len(s.etcd.Keys("/queues/default/jobs/")) == 1 })
		require.Equal(t, 60, s.count(scheduler.Failed))
		s.mended.Store(true)

		var retried atomic.Int64
		var operators sync.WaitGroup
		for i := range 4 {
			queue := s.reader(fmt.Sprint("operator", i)).Queue("")
			operators.Go(func() {
				if err := queue.Job(ids[0]).AsSeen(0, scheduler.Failed).Retry(s.ctx); err == nil {
					retried.Add(1)
				} else {
					assert.ErrorIs(t, err, store.ErrConflict)
				}
				n, err := queue.RetryAll(s.ctx, scheduler.Filter{})
				assert.NoError(t, err)
				retried.Add(int64(n))
			})
		}
		operators.Wait()
		require.EqualValues(t, 60, retried.Load())
		for _, id := range ids {
			require.Equal(t, scheduler.Succeeded, Must(s.queue.Job(id).Wait(s.ctx))(t).State)
			require.Equal(t, 2, s.timesRun(id))
		}
		s.caughtUp()
		require.Equal(t, []int{60, 0, 60}, []int{s.count(scheduler.Succeeded), s.count(scheduler.Failed), s.db.Count(t, "tenure_jobs")})
		require.Zero(t, Must(s.queue.RetryAll(s.ctx, scheduler.Filter{}))(t))
	})
}

// The slow operator has read the row. Meanwhile the job is retried, succeeds and leaves etcd again.
func TestARowThatIsOutOfDateIsNotRecalled(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		dead := s.finish(order.Job("fail"), scheduler.Options{})
		s.pushOut(dead)
		s.mended.Store(true)
		st, tap := s.etcd.Tapped("slow")
		Must(archive.Open(s.ctx, st, archive.Config{Database: s.db.Archive()}))(t)
		slow := Must(scheduler.New(st, scheduler.Config{}))(t)
		hold := tap.HoldCommits("recalled")
		late := Go(func() error { return slow.Queue("").Job(dead.ID).Retry(s.ctx) })
		Receive(t, hold.Caught)

		require.NoError(t, s.queue.Job(dead.ID).Retry(s.ctx))
		s.pushOut(Must(s.queue.Job(dead.ID).Wait(s.ctx))(t))
		hold.Release()
		require.ErrorIs(t, Receive(t, late), scheduler.ErrState)
		require.Equal(t, 2, s.timesRun(dead.ID))
	})
}

func TestADeleteReachesTheArchiveEvenIfThatIsDown(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		o := scheduler.Options{Labels: scheduler.Labels{"customer": "ann"}}
		gone, purged := s.finish(order.Job("x"), o), s.finish(order.Job("fail"), o)
		s.pushOut(gone, purged)
		live := s.finish(order.Job("x"), o)
		s.caughtUp()
		require.NoError(t, s.stopArchiver())
		before := s.count(scheduler.Succeeded)

		s.db.Fail()
		require.NoError(t, s.queue.Job(live.ID).Delete(s.ctx))
		require.ErrorIs(t, s.queue.Job(gone.ID).Delete(s.ctx), store.ErrNoArchive)
		s.db.Mend()
		require.NoError(t, s.queue.Job(gone.ID).Delete(s.ctx))
		require.Equal(t, 1, Must(s.queue.Purge(s.ctx, scheduler.Filter{Labels: o.Labels}))(t))
		for range 2 { // before the archiver has carried them out, and after
			require.Empty(t, s.ids(scheduler.Filter{Labels: o.Labels}))
			require.Equal(t, before-2, s.count(scheduler.Succeeded))
			require.ErrorIs(t, s.queue.Job(purged.ID).Retry(s.ctx), store.ErrNotFound)
			s.startArchiver()
			s.caughtUp()
			require.Zero(t, s.db.Count(t, "tenure_job_labels"))
		}

		require.Positive(t, s.db.Count(t, "tenure_jobs"))
		require.NoError(t, s.queue.Delete(s.ctx))
		anew := s.finish(order.Job("x"), scheduler.Options{})
		require.Equal(t, []string{anew.ID}, s.ids(scheduler.Filter{}))
		s.caughtUp()
		require.Equal(t, 1, s.db.Count(t, "tenure_jobs"))
	})
}

func TestARunGoesOnFromItsFailedStepOutOfTheArchive(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		const steps = 150 // more than one commit takes
		var done atomic.Int64
		trip := workflow.New[string, string]("trip")
		require.NoError(t, workflow.Handle(s.jobs, trip, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
			if err := run.AddLabel(ctx, "booking", "b-1"); err != nil {
				return "", err
			}
			for i := range steps {
				if err := run.Do(ctx, fmt.Sprint("step ", i), func(context.Context, *workflow.Step) error { done.Add(1); return nil }); err != nil {
					return "", err
				}
			}
			if _, err := workflow.Call[string](ctx, run, "child", order.Job("x")); err != nil {
				return "", err
			}
			return workflow.Do(ctx, run, "pay", func(_ context.Context, step *workflow.Step) (string, error) {
				step.Slog().Warn("asking the bank")
				if !s.mended.Load() {
					return "", scheduler.Permanent(errors.New("declined"))
				}
				return "paid", nil
			})
		}))
		failed := s.finish(trip.Job(""), scheduler.Options{ID: "t-1", Labels: scheduler.Labels{"order": "7"}})
		run := s.queue.Job("t-1")
		want := Must(workflow.Get(s.ctx, run))(t)
		s.finishMany("filler", 1)
		s.pushOut(failed)
		require.Equal(t, want, Must(workflow.Get(s.ctx, run))(t))
		require.Len(t, s.ids(scheduler.Filter{Labels: scheduler.Labels{"order": "7", "booking": "b-1"}}), 2, "its child has its labels")

		s.mended.Store(true)
		require.NoError(t, run.Retry(s.ctx))
		require.Equal(t, "paid", Must(trip.Wait(s.ctx, run))(t))
		require.EqualValues(t, steps, done.Load())
		s.pushOut(Must(run.Get(s.ctx))(t))
		require.Equal(t, failed.Incarnation, Must(run.Get(s.ctx))(t).Incarnation)
		lines := slices.DeleteFunc(Must(run.Log(s.ctx))(t), func(l scheduler.LogLine) bool { return l.Text != "asking the bank" })
		require.Len(t, lines, 2)
		require.Equal(t, []string{"pay", "warn"}, []string{lines[1].Step, strings.ToLower(lines[1].Level)})
	})
}

func TestABatchIsReadAndRetriedOutOfTheArchive(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		finish := func(name string) scheduler.BatchInfo {
			for _, what := range []string{"x", "fail", "x"} {
				Must(s.jobs.Enqueue(s.ctx, order.Job(what).With(scheduler.Options{Batch: name})))(t)
			}
			require.NoError(t, s.queue.Batch(name).Close(s.ctx, scheduler.BatchOptions{OnSuccess: new(order.Job("x").With(scheduler.Options{Labels: scheduler.Labels{"after": name}}))}))
			return Must(s.queue.Batch(name).Wait(s.ctx))(t)
		}
		want := finish("first")
		finish("second")
		finish("third") // a batch leaves only after its dead letters
		Until(t, "the first has left etcd", func() bool { return len(s.etcd.Keys("/batches/first")) == 0 })
		batch := s.queue.Batch("first")
		require.Equal(t, want, Must(batch.Get(s.ctx))(t))
		require.Equal(t, want, Must(batch.Wait(s.ctx))(t))
		require.Len(t, Must(s.queue.Batches(s.ctx))(t), 3)
		require.Len(t, idsOf(t, batch.Unsuccessful(s.ctx)), 1)

		s.mended.Store(true)
		require.Equal(t, 1, Must(batch.Retry(s.ctx))(t))
		got := Must(batch.Wait(s.ctx))(t)
		require.Equal(t, []int{3, 3, 0}, []int{got.Total, got.Succeeded, got.Failed})
		require.Len(t, s.ids(scheduler.Filter{Labels: scheduler.Labels{"after": "first"}}), 1)
		require.NoError(t, batch.Delete(s.ctx))
		_, err := batch.Get(s.ctx)
		require.ErrorIs(t, err, store.ErrNotFound)
	})
}

func TestTheTicksOfAScheduleAreKept(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		clock := schedulertest.NewClock(time.Now().Truncate(time.Minute))
		cron := Must(scheduler.New(s.st, scheduler.Config{Clock: clock}))(t)
		job := scheduler.NewKind[int]("tick").With(scheduler.Options{Queue: "cron"})
		require.NoError(t, scheduler.Handle(cron, job, func(context.Context, *scheduler.Attempt, int) error { return nil }))
		require.NoError(t, s.stopWork())
		require.NoError(t, cron.PutSchedule(s.ctx, scheduler.Schedule{Name: "m", Cron: "* * * * *", Job: job.Job(0), Overlap: scheduler.OverlapAllow}))
		Run(t, cron.Run)
		schedule := cron.Queue("cron").Schedule("m")
		const rounds = 12
		for range rounds { // in each, two ticks are missed and one fires
			Until(t, "it has a position", func() bool { return Must(schedule.Get(s.ctx))(t).Status.Fresh })
			clock.Advance(3 * time.Minute)
			Until(t, "the tick has fired", func() bool { return Must(schedule.Get(s.ctx))(t).Status.Last.Equal(clock.Now()) })
			s.caughtUp()
		}
		var ticks int64
		history := Must(seq.Collect(schedule.History(s.ctx), 0))(t)
		for _, stretch := range history {
			ticks += stretch.Count
		}
		require.Less(t, len(Must(schedule.Get(s.ctx))(t).Recent), len(history))
		require.EqualValues(t, 3*rounds, ticks)
	})
}

func TestADeadLetterWhoseIDWasUsedAgainIsRetriedOnlyByItself(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		first := s.finish(order.Job("fail"), scheduler.Options{ID: "daily"})
		s.pushOut(first)
		second := s.finish(order.Job("x"), scheduler.Options{ID: "daily"})
		s.mended.Store(true)
		earlier := s.queue.Job("daily").AsSeen(first.Incarnation, "")

		_, err := s.queue.RetryAll(s.ctx, scheduler.Filter{IDs: []string{"daily"}})
		require.ErrorIs(t, err, scheduler.ErrState)
		require.ErrorContains(t, err, "another job has had its id")
		require.ErrorContains(t, earlier.Retry(s.ctx), "another job has its id now")
		require.Equal(t, 2, s.timesRun("daily"))

		s.pushOut(second)
		require.NoError(t, earlier.Retry(s.ctx))
		retried := Must(earlier.Wait(s.ctx))(t)
		require.Equal(t, []any{first.Incarnation, scheduler.Succeeded}, []any{retried.Incarnation, retried.State})
	})
}

func TestCountsDoNotGoUpWhileTheArchiveCarriesOutAPurge(t *testing.T) {
	t.Parallel()
	for round := range 5 {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			s := newShop(t, sqltest.SQLite)
			s.finishMany("x", 400)
			s.caughtUp()
			Must(s.queue.Purge(s.ctx, scheduler.Filter{Kind: order.Name()}))(t)
			for len(s.etcd.Keys("/archive/deleted/")) > 0 {
				require.Zero(t, s.count(scheduler.Succeeded))
			}
		})
	}
}
