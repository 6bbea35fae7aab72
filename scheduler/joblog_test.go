package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func logTexts(t *testing.T, job scheduler.JobRef) (texts []string) {
	for _, line := range Must(job.Log(Context(t)))(t) {
		texts = append(texts, fmt.Sprint(line.Attempt, " ", line.Number, " ", line.Text))
	}
	return texts
}

func runOwn(t *testing.T, handle scheduler.Handler[int]) (*scheduler.Scheduler, scheduler.Kind[int], *Etcd) {
	t.Parallel()
	etcd, kind := Start(t), scheduler.NewKind[int]("own")
	s := Must(scheduler.New(Open(t, etcd.Client(), store.Config{Logger: zap.NewNop()}), scheduler.Config{Grace: time.Millisecond}))(t)
	require.NoError(t, scheduler.Handle(s, kind, handle))
	Run(t, s.Run)
	return s, kind, etcd
}

func TestALogIsSeenWhileItsJobRunsAndKeepsItsStartAndEnd(t *testing.T) {
	goOn := make(chan struct{})
	s, kind, _ := runOwn(t, func(_ context.Context, job *scheduler.Attempt, _ int) error {
		job.Logger().Debug("is not kept")
		job.Logger().Info("began")
		<-goOn
		for i := range 10_000 {
			job.Slog().Info(fmt.Sprint("line ", i))
		}
		fmt.Fprint(job.LogWriter(), strings.Repeat("x", 1<<20), "\nthe \xff end")
		return nil
	})
	job := Must(s.Enqueue(Context(t), kind.Job(0)))(t).JobRef
	Until(t, "its first line is stored", func() bool { return slices.Equal(logTexts(t, job), []string{"1 1 began"}) })
	close(goOn)
	Must(job.Wait(Context(t)))(t)
	texts := logTexts(t, job)
	require.Equal(t, []string{"1 1 began", "1 2 line 0"}, texts[:2])
	require.Equal(t, "1 10003 the \uFFFD end", texts[len(texts)-1])
	require.Less(t, len(strings.Join(texts, "")), 32<<10)
}

func TestAJobKeepsTheLogsOfItsFirstAndLastAttempts(t *testing.T) {
	s, kind, etcd := runOwn(t, func(_ context.Context, job *scheduler.Attempt, logs int) error {
		if logs == 0 {
			return nil
		}
		job.Logger().Info("trying")
		return errors.New("no")
	})
	Must(Must(s.Enqueue(Context(t), kind.Job(0)))(t).Wait(Context(t)))(t)
	require.Empty(t, etcd.Keys("~log/"), "a job that logs nothing has no key for that")
	job := Must(s.Enqueue(Context(t), kind.Job(1).With(scheduler.Options{MaxAttempts: 40, Backoff: time.Microsecond, MaxBackoff: time.Microsecond})))(t).JobRef
	Must(job.Wait(Context(t)))(t)
	texts := logTexts(t, job)
	require.Len(t, texts, 32)
	require.Equal(t, []string{"8 1 trying", "17 1 trying", "40 1 trying"}, []string{texts[7], texts[8], texts[31]})
	require.NoError(t, job.Delete(Context(t)))
	require.Empty(t, etcd.Keys("~log/"))
}

func TestLabelsAreBoundedAndInherited(t *testing.T) {
	s, kind, _ := runOwn(t, func(ctx context.Context, job *scheduler.Attempt, n int) error {
		if n == 0 {
			return nil
		}
		assert.ErrorIs(t, job.AddLabel(ctx, "no spaces", "x"), store.ErrInvalid)
		return errors.Join(job.AddLabel(ctx, "invoice", "i-1"), errors.New("no"))
	})
	ctx, tooMany := Context(t), scheduler.Labels{}
	for i := range 9 {
		tooMany[fmt.Sprint(i)] = "x"
	}
	for _, bad := range []scheduler.Labels{tooMany, {"a=b": "x"}, {"a": ""}, {"a": strings.Repeat("x", 129)}} {
		require.ErrorIs(t, kind.Job(0).With(scheduler.Options{Labels: bad}).Validate(), store.ErrInvalid)
	}
	followUp := kind.Job(0).With(scheduler.Options{Labels: scheduler.Labels{"order": "its own"}})
	job := Must(s.Enqueue(ctx, kind.Job(1).With(scheduler.Options{MaxAttempts: 1, Labels: scheduler.Labels{"order": "7", "shop": "a"}, OnFailure: &followUp})))(t)
	require.Equal(t, scheduler.Labels{"order": "7", "shop": "a", "invoice": "i-1"}, Must(job.Wait(ctx))(t).Labels)
	found := Must(seq.Collect(s.Queue("").Jobs(ctx, scheduler.Filter{Labels: scheduler.Labels{"order": "its own"}}), 0))(t)
	require.Equal(t, scheduler.Labels{"order": "its own", "shop": "a", "invoice": "i-1"}, found[0].Labels)

	require.NoError(t, s.PutSchedule(ctx, scheduler.Schedule{Name: "s", Cron: "@every 1s", Job: kind.Job(0).With(scheduler.Options{Labels: scheduler.Labels{"team": "b"}})}))
	Until(t, "a tick's job has its schedule's labels", func() bool {
		return len(Must(seq.Collect(s.Queue("").Jobs(ctx, scheduler.Filter{Labels: scheduler.Labels{"team": "b"}}), 0))(t)) > 0
	})
}
