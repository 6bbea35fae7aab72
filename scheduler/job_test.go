package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

var errBoom = errors.New("boom")

func TestJobRunsWhenItIsDueAndNotBefore(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	later := n.enqueue(1, options{After: time.Hour, ID: "später/1"})
	past := n.enqueue(2, options{At: noon.AddDate(-1, 0, 0)})

	c := Receive(t, calls)
	require.Equal(t, []any{2, past.ID, 1, noon.AddDate(-1, 0, 0), "work", "default"}, []any{c.args, c.ID(), c.Number(), c.ScheduledAt(), c.Kind(), c.Queue()})
	c.result <- nil
	n.outcome(past, scheduler.Succeeded)

	clock.Advance(time.Hour - time.Millisecond)
	n.barrier()
	require.Equal(t, scheduler.Scheduled, n.get(later).State)
	clock.Advance(time.Second)
	c = Receive(t, calls)
	require.Equal(t, "später/1", c.ID())
	require.NoError(t, scheduler.SetResult(c.Attempt, map[string]int{"total": 3}))
	c.result <- nil
	require.JSONEq(t, `{"total":3}`, string(n.outcome(later, scheduler.Succeeded).Result))
	require.Empty(t, calls)
}

func TestFailuresBackOffAndEndAsADeadLetter(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{MaxAttempts: 7, Backoff: time.Minute, MaxBackoff: 8 * time.Minute,
		OnFailure: new(work.Job(99).With(options{Queue: "alerts"}))})
	var token int64
	for i, ceiling := range minutes(1, 2, 4, 8, 8, 8) {
		c := Receive(t, calls)
		require.Equal(t, i+1, c.Number())
		require.Greater(t, c.Token(), token)
		token = c.Token()
		c.result <- fmt.Errorf("failure %d", i+1)
		wait := n.released(job).DueAt.Sub(clock.Now())
		require.True(t, ceiling/2 <= wait && wait <= ceiling, wait)
		clock.Advance(wait)
	}
	Receive(t, calls).result <- errors.New("failure 7")
	dead := n.outcome(job, scheduler.Failed)
	require.Equal(t, 7, dead.Failures)
	require.Len(t, dead.Errors, 5)
	require.Equal(t, scheduler.AttemptError{Attempt: 7, At: clock.Now(), Node: "a", Text: "failure 7"}, dead.Errors[4])

	followUp := Receive(t, calls)
	require.Equal(t, []any{99, "alerts"}, []any{followUp.args, followUp.Queue()})

	require.NoError(t, job.Retry(Context(t)))
	require.Equal(t, 1, Receive(t, calls).Number())
	require.ErrorIs(t, job.Retry(Context(t)), scheduler.ErrState)
	require.ErrorIs(t, job.Delete(Context(t)), scheduler.ErrState)
}

func TestHandlerSteersByWhatItReturns(t *testing.T) {
	_, n, clock := single(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{})

	Receive(t, calls).result <- scheduler.Snooze(time.Hour)
	snoozed := n.released(job)
	require.WithinDuration(t, noon.Add(time.Hour), snoozed.DueAt, time.Millisecond)
	require.Zero(t, snoozed.Failures)
	clock.Advance(2 * time.Hour)

	Receive(t, calls).result <- fmt.Errorf("wrapped: %w", scheduler.RetryAfter(24*time.Hour, errBoom))
	require.WithinDuration(t, noon.Add(26*time.Hour), n.released(job).DueAt, time.Millisecond)
	require.NoError(t, job.Retry(Context(t)))

	c := Receive(t, calls)
	require.Equal(t, 2, c.Number())
	require.Equal(t, noon, c.ScheduledAt())
	c.result <- scheduler.Permanent(errBoom)
	require.Equal(t, 2, n.outcome(job, scheduler.Failed).Failures)
}

func TestPanicsTimeoutsAndBadArgumentsFailOneAttempt(t *testing.T) {
	_, n, _ := single(t)
	require.NoError(t, scheduler.Handle(n.Scheduler, work.With(options{MaxAttempts: 1}), func(ctx context.Context, _ *scheduler.Attempt, how int) error {
		switch how {
		case 1:
			panic("boom")
		case 2:
			runtime.Goexit()
		}
		<-ctx.Done()
		return ctx.Err()
	}))
	require.Regexp(t, `(?s)panic: boom.*job_test.go`, n.outcome(n.enqueue(1, options{}), scheduler.Failed).Errors[0].Text)
	require.Contains(t, n.outcome(n.enqueue(2, options{}), scheduler.Failed).Errors[0].Text, "goroutine exited")
	require.Contains(t, n.outcome(n.enqueue(3, options{Timeout: time.Millisecond}), scheduler.Failed).Errors[0].Text, "timed out after 1ms")

	newer := Must(n.Enqueue(Context(t), scheduler.Job{Kind: "work", Args: json.RawMessage(`"text"`), Options: options{MaxAttempts: 2}}))(t).JobRef
	Until(t, "it has failed once", func() bool { return n.get(newer).Failures == 1 })
	require.Equal(t, scheduler.Scheduled, n.get(newer).State)
	require.Contains(t, n.get(newer).Errors[0].Text, "do not decode")
}

func TestTimedOutJobKeepsItsSlotUntilItsHandlerReturns(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(true)
	job := n.enqueue(0, options{Timeout: time.Millisecond})
	c := Receive(t, calls)
	Receive(t, c.ctx.Done())
	require.ErrorIs(t, context.Cause(c.ctx), scheduler.ErrTimeout)
	n.barrier()
	require.Equal(t, scheduler.Running, n.get(job).State)
	c.result <- nil
	n.outcome(job, scheduler.Succeeded)
}

func TestStagedWritesCommitWithSuccessOrNotAtAll(t *testing.T) {
	etcd, n, _ := single(t)
	ledger := store.NewCollection[int](n.st, "ledger")
	Must(n.st.Commit(Context(t), ledger.Create("taken", 0)))(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{ID: "j"})
	history := etcd.Record()

	for _, c := range []struct {
		staged store.Write
		result error
		want   string
	}{
		{ledger.Create("y", 0), errBoom, "boom"},
		{ledger.Create("taken", 0), nil, `the staged writes were refused: create ledger "taken": already exists`},
		{store.Fence("/someone-elses", 1), nil, `the staged writes were refused: fence on "/someone-elses": fenced`},
		{ledger.Create("", 0), nil, "the name is empty"},
	} {
		attempt := Receive(t, calls)
		attempt.OnSuccess(ledger.Create("x", 0), c.staged)
		attempt.result <- c.result
		info := n.released(job)
		require.Contains(t, info.Errors[len(info.Errors)-1].Text, c.want)
		require.Zero(t, info.FinishedAt)
		require.NoError(t, job.Retry(Context(t)))
	}
	require.Empty(t, history("/ledger/"))

	attempt := Receive(t, calls)
	attempt.OnSuccess(ledger.Create("x", 1), n.EnqueueWrite(work.Job(1).With(options{ID: "next"})))
	attempt.result <- nil
	n.outcome(job, scheduler.Succeeded)
	records := history("/default/jobs/j")
	done := records[len(records)-1].GetKv().GetModRevision()
	require.Equal(t, done, history("/ledger/")[0].GetKv().GetModRevision())
	require.Equal(t, done, history("/default/jobs/next")[0].GetKv().GetModRevision())
}

func TestProgressReachesTheNextAttempt(t *testing.T) {
	_, n, _ := single(t)
	calls := n.puppet(false)
	job := n.enqueue(0, options{})
	first := Receive(t, calls)
	require.Zero(t, Must(scheduler.Progress[int](first.Attempt))(t))
	require.NoError(t, scheduler.SaveProgress(Context(t), first.Attempt, 40))
	require.NoError(t, scheduler.SaveProgress(Context(t), first.Attempt, 41))
	require.ErrorIs(t, scheduler.SaveProgress(Context(t), first.Attempt, strings.Repeat("p", 64<<10)), store.ErrTooLarge)
	require.ErrorIs(t, scheduler.SetResult(first.Attempt, strings.Repeat("r", 64<<10)), store.ErrTooLarge)
	first.result <- scheduler.RetryAfter(-time.Second, errBoom)

	second := Receive(t, calls)
	require.Equal(t, 41, Must(scheduler.Progress[int](second.Attempt))(t))
	require.ErrorIs(t, scheduler.SaveProgress(Context(t), first.Attempt, 0), store.ErrFenced)
	require.Equal(t, "41", string(n.get(job).Progress))
}

func TestCancelReachesARunningJobOnAnotherNode(t *testing.T) {
	etcd, n, _ := single(t)
	calls := n.puppet(true)
	other := idle(t, etcd.Store("b"), scheduler.Config{})
	job := other.enqueue(1, options{Key: "k"})
	other.enqueue(2, options{Key: "k"})
	c := Receive(t, calls)

	require.NoError(t, job.Cancel(Context(t)))
	history := etcd.Record()
	require.NoError(t, job.Cancel(Context(t)))
	require.Empty(t, history(job.ID), "a second cancel writes nothing")
	Receive(t, c.ctx.Done())
	require.ErrorIs(t, context.Cause(c.ctx), scheduler.ErrCancelled)
	_, err := c.Commit(Context(t), store.NewCollection[int](n.st, "c").Create("x", 0))
	require.ErrorIs(t, err, store.ErrFenced)

	n.barrier()
	require.Empty(t, calls, "its key is held until its handler returns")
	require.NotEmpty(t, n.outcome(job, scheduler.Cancelled).Worker)
	c.result <- nil
	require.Equal(t, 2, Receive(t, calls).args)
	require.Equal(t, scheduler.Cancelled, n.released(job).State)
}

func TestCancelRacingWithEveryStepAlwaysReleasesTheJob(t *testing.T) {
	_, n, _ := single(t)
	n.handle(succeed)
	for range 100 {
		job := n.enqueue(0, options{})
		if err := job.Cancel(Context(t)); err != nil {
			require.ErrorIs(t, err, scheduler.ErrState)
			require.Equal(t, scheduler.Succeeded, n.get(job).State)
		} else {
			require.Equal(t, scheduler.Cancelled, n.released(job).State)
		}
	}
}

func TestIDDeduplicatesAndReplaces(t *testing.T) {
	_, n, _ := single(t)
	job := n.enqueue(1, options{ID: "j", After: time.Hour})
	require.Equal(t, store.Duplicate, Must(n.Enqueue(Context(t), work.Job(2).With(options{ID: "j"})))(t).Outcome)
	_, err := n.st.Commit(Context(t), n.EnqueueWrite(work.Job(2).With(options{ID: "j"})))
	require.ErrorIs(t, err, store.ErrExists)

	require.Equal(t, store.Replaced, Must(n.Replace(Context(t), work.Job(3).With(options{ID: "j"})))(t).Outcome)
	require.Equal(t, store.Stored, Must(n.Replace(Context(t), work.Job(4).With(options{ID: "k", After: time.Hour})))(t).Outcome)
	c := Receive(t, n.puppet(false))
	require.Equal(t, 3, c.args)
	_, err = n.Replace(Context(t), work.Job(5).With(options{ID: "j"}))
	require.ErrorIs(t, err, scheduler.ErrState)

	c.result <- nil
	n.outcome(job, scheduler.Succeeded)
	require.NoError(t, job.Delete(Context(t)))
	_, err = job.Wait(Context(t))
	require.ErrorIs(t, err, store.ErrNotFound)
	n.enqueue(6, options{ID: "j"})
}

func TestRefusedCommitCreatesNoQueue(t *testing.T) {
	etcd, n, _ := single(t)
	_, err := n.st.Commit(Context(t), n.EnqueueWrite(work.Job(0)), store.Fence("/nobody", 1))
	require.ErrorIs(t, err, store.ErrFenced)
	require.Empty(t, etcd.Keys("default"))
}

func TestBulkEnqueueKeepsOrderAndSaysWhatWasStored(t *testing.T) {
	_, n, _ := single(t)
	n.enqueue(-1, options{ID: "j150", After: time.Hour})
	var jobs []scheduler.Job
	for i := range 300 {
		jobs = append(jobs, work.Job(i).With(options{ID: fmt.Sprint("j", 299-i), Key: "k"}))
	}
	jobs[20] = jobs[10]
	for i, receipt := range Must(n.EnqueueMany(Context(t), jobs))(t) {
		require.Equal(t, i == 20 || i == 149, receipt.Outcome == store.Duplicate)
	}
	calls := n.puppet(false)
	for i := range 300 {
		if i != 20 && i != 149 {
			c := Receive(t, calls)
			require.Equal(t, i, c.args)
			c.result <- nil
		}
	}
}

func TestBulkEnqueueThatFailsPartWay(t *testing.T) {
	_, n, _ := single(t)
	small := n.Queue("small")
	require.NoError(t, small.Configure(Context(t), scheduler.QueueConfig{MaxBacklog: 1}))
	blocker := n.enqueue(0, options{Queue: "small"})
	Until(t, "the queue is full", func() bool { return Must(small.Get(Context(t)))(t).Full })

	jobs := make([]scheduler.Job, 200)
	for i := range jobs {
		jobs[i] = work.Job(i)
	}
	jobs[130].Queue = "small"
	receipts, err := n.EnqueueMany(Context(t), jobs)
	require.ErrorIs(t, err, scheduler.ErrQueueFull)
	require.ErrorContains(t, err, `"small" has reached its MaxBacklog`)
	require.Equal(t, store.Stored, receipts[0].Outcome)
	for _, receipt := range receipts {
		_, err := receipt.Get(Context(t))
		require.Equal(t, receipt.Outcome == store.Stored, err == nil)
	}

	require.NoError(t, blocker.Cancel(Context(t)))
	Until(t, "the queue has room", func() bool { return !Must(small.Get(Context(t)))(t).Full })
	n.enqueue(0, options{Queue: "small"})
}

func TestMiddlewareWrapsInOrder(t *testing.T) {
	t.Parallel()
	var order []string
	layer := func(name string) scheduler.Middleware {
		return func(ctx context.Context, job *scheduler.Attempt, next func(context.Context) error) error {
			order = append(order, name+" "+job.ID())
			return fmt.Errorf("%s: %w", name, next(ctx))
		}
	}
	n := start(t, Start(t).Store("a"), scheduler.Config{Middleware: []scheduler.Middleware{layer("outer"), layer("inner")}})
	n.handle(func(context.Context, *scheduler.Attempt, int) error { return scheduler.Permanent(errBoom) })
	require.Equal(t, "outer: inner: boom", n.outcome(n.enqueue(0, options{ID: "j"}), scheduler.Failed).Errors[0].Text)
	require.Equal(t, []string{"outer j", "inner j"}, order)
}

func TestBadJobsAreRefusedAndNothingIsStored(t *testing.T) {
	etcd, n, _ := single(t)
	loop := work.Job(0)
	loop.OnFailure = &loop
	text := scheduler.NewKind[string]("text")
	for want, job := range map[string]scheduler.Job{
		"Kind is empty":                    {},
		"not valid JSON":                   {Kind: "k", Args: json.RawMessage("{")},
		"unsupported type":                 scheduler.NewKind[func()]("f").Job(func() {}),
		"and the limit is 524288":          text.Job(strings.Repeat("a", 512<<10)),
		"ID is too large: 257 bytes":       work.Job(0).With(options{ID: strings.Repeat("i", 257)}),
		"Queue \"\\xff\" is not valid":     work.Job(0).With(options{Queue: "\xff"}),
		"is reserved":                      work.Job(0).With(options{ID: "tenure:x"}),
		"both At and After":                work.Job(0).With(options{At: noon, After: 1}),
		"without a Key":                    work.Job(0).With(options{KeyLimit: 2}),
		"MaxAttempts is -1":                work.Job(0).With(options{MaxAttempts: -1}),
		"the year of At":                   work.Job(0).With(options{At: noon.AddDate(400_000, 0, 0)}),
		"OnFailure: Kind is empty":         work.Job(0).With(options{OnFailure: &scheduler.Job{}}),
		"follow-ups are nested more than ": loop,
	} {
		_, err := n.EnqueueMany(Context(t), []scheduler.Job{work.Job(0), job})
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, etcd.Keys("default"))

	largest := text.Job(strings.Repeat("<", 512<<10-2)).With(options{ID: strings.Repeat("é", 128), Queue: strings.Repeat("/", 256)})
	require.NoError(t, scheduler.Handle(n.Scheduler, text, func(context.Context, *scheduler.Attempt, string) error { return nil }))
	n.outcome(Must(n.Enqueue(Context(t), largest))(t).JobRef, scheduler.Succeeded)

	require.ErrorContains(t, scheduler.Handle(n.Scheduler, work, nil), "is nil")
	n.handle(succeed)
	require.ErrorContains(t, scheduler.Handle(n.Scheduler, work, succeed), "has a handler already")
	_, err := scheduler.New(nil, scheduler.Config{Capacity: -1})
	require.ErrorContains(t, err, "store is nil")
	require.ErrorContains(t, err, "Capacity is -1")
	require.ErrorContains(t, n.Configure(Context(t), scheduler.QueueConfig{Rate: -1}), "Rate is -1, and must be at least 0")
}

func TestBodyMovesInAndOutOfTheRecord(t *testing.T) {
	etcd, n, _ := single(t)
	text := scheduler.NewKind[string]("text")
	for _, c := range []struct {
		size  int
		after time.Duration
		keys  int
	}{{1, 0, 0}, {1000, 0, 1}, {2, 0, 0}, {3, time.Hour, 1}, {4, 0, 0}} {
		job := text.Job(strings.Repeat("x", c.size)).With(options{ID: "j", After: c.after})
		Must(n.Replace(Context(t), job))(t)
		require.Equal(t, job.Args, n.get(n.Job("j")).Args)
		require.Len(t, etcd.Keys("/body"), c.keys)
	}
}

func TestBodyFromANewerReleaseRuns(t *testing.T) {
	etcd, n, _ := single(t)
	const key = "/tenure/queues/default/jobs/j"
	job := n.enqueue(7, options{ID: "j", Timeout: time.Hour, MaxAttempts: 1})
	etcd.Put(key, strings.Replace(etcd.Value(key), `"body":{`, `"body":{"newer":1,`, 1))
	n.handle(succeed)
	require.Equal(t, time.Hour, n.outcome(job, scheduler.Succeeded).Timeout)
	require.Contains(t, etcd.Value(key), `"newer":1`)
}

func TestJobThatIsAssignedAheadDoesNotStartEarly(t *testing.T) {
	t.Parallel()
	n, early := start(t, Start(t).Store("a"), scheduler.Config{}), make(chan time.Duration, 50)
	n.handle(func(_ context.Context, job *scheduler.Attempt, _ int) error {
		early <- time.Until(job.ScheduledAt())
		return nil
	})
	for range cap(early) {
		n.enqueue(0, options{After: 20 * time.Millisecond})
		require.LessOrEqual(t, Receive(t, early), time.Duration(0))
	}
}

func TestManyWaitsShareAWatchAndMissNothingAcrossACompaction(t *testing.T) {
	t.Parallel()
	etcd, ctx := Start(t), Context(t)
	st, link := etcd.Faulty(store.Config{Node: "client"})
	client, n := idle(t, st, scheduler.Config{}), start(t, etcd.Store("a"), scheduler.Config{})
	var waits []<-chan error
	for i := range 100 {
		job := client.enqueue(i, options{ID: fmt.Sprint(i)})
		waits = append(waits, Go(func() error { _, err := job.Wait(ctx); return err }))
	}
	require.NoError(t, n.Job("99").Delete(ctx))
	require.ErrorIs(t, Receive(t, waits[99]), store.ErrNotFound)
	link.Cut()
	n.handle(succeed)
	Until(t, "all have succeeded", func() bool { return n.count(scheduler.Succeeded) == 99 })
	etcd.Compact()
	link.Mend()
	for _, wait := range waits[:99] {
		require.NoError(t, Receive(t, wait))
	}
}
