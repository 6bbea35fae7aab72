package e2e_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var dumpMessagesTo = flag.String("dump-messages", "", "write a store with questions, streams and hand-offs to new files of this name, with .tsv and .sql")

// Each messages-N.tsv in testdata is such a store as a release has left it. Its archive is in messages-N.sql.
func TestStoredConversationsGoOn(t *testing.T) {
	t.Parallel()
	paths := Must(filepath.Glob("../../testdata/messages-*.tsv"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		finishMessages(t, string(Must(os.ReadFile(path))(t)), string(Must(os.ReadFile(strings.TrimSuffix(path, ".tsv")+".sql"))(t)))
	}
}

func TestTodaysMessagesAreFinished(t *testing.T) {
	t.Parallel()
	keys, tables := fillMessages(t)
	finishMessages(t, keys, tables)
	if name := *dumpMessagesTo; name != "" {
		require.NoFileExists(t, name+".tsv")
		require.NoError(t, errors.Join(os.WriteFile(name+".tsv", []byte(keys), 0o600), os.WriteFile(name+".sql", []byte(tables), 0o600)))
	}
}

var (
	say     = workflow.NewQuestion[string, string]("say")
	chat    = workflow.New[int, int]("chat").Receiving(say, approved)
	printed = scheduler.NewResultKind[int, string]("printed")
)

func orChat(requestID string) workflow.SendOptions {
	return workflow.SendOptions{RequestID: requestID, Start: new(chat.Job(0))}
}

// converse answers one question. It refuses "no", and has "wait" wait for an approval.
func converse(ctx context.Context, run *workflow.Run, _ int) (int, error) {
	asked, err := say.Receive(ctx, run, "hear", 0)
	if err != nil {
		return 0, err
	}
	workflow.SetState(ctx, run, asked.Payload)
	err = run.Do(ctx, "echo", func(ctx context.Context, step *workflow.Step) error {
		if err := workflow.Emit(ctx, step, asked.Payload); err != nil || step.Attempt() == 1 {
			return scheduler.RetryAfter(0, errors.New("once"))
		}
		return nil
	})
	if err == nil && asked.Payload == "wait" {
		_, err = approved.Receive(ctx, run, "approval", 0)
	}
	switch {
	case err != nil:
		return 0, err
	case asked.Payload == "no":
		return 0, asked.Refuse(ctx, run, "answer", "it is no")
	}
	return 0, asked.Answer(ctx, run, "answer", asked.Payload)
}

func newTalkers(t *testing.T, etcd *Etcd, db *sqltest.Database, now time.Time) (*shop, *archive.Archive) {
	s := newShopOn(t, Open(t, etcd.Client(), store.Config{Node: "shop"}), now)
	a := Must(archive.Open(Context(t), s.st, archive.Config{Database: db.Archive(), Keep: century}))(t)
	require.NoError(t, workflow.Handle(s.jobs, chat, converse))
	return s, a
}

func fillMessages(t *testing.T) (keys, tables string) {
	etcd, db, ctx := Start(t), sqltest.SQLite.New(t), Context(t)
	s, a := newTalkers(t, etcd, db, taken)
	queue := s.jobs.Queue("")
	require.NoError(t, queue.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: forever, KeepFailed: forever}))
	stopArchive := Run(t, a.Run)
	Until(t, "the archive is attached", func() bool { return Must(archive.StatusOf(ctx, s.st))(t).Revision > 0 })
	require.NoError(t, stopArchive())
	tokens := make(chan string, 1)
	require.NoError(t, scheduler.HandleResult(s.jobs, printed, func(ctx context.Context, job *scheduler.Attempt, _ int) (string, error) {
		token, err := job.FinishLater(ctx, century/100)
		tokens <- token
		return "", errors.Join(err, scheduler.SaveProgress(ctx, job, token))
	}))
	stop := Run(t, s.jobs.Run)
	await := func(id string, holds func(scheduler.JobInfo) bool) {
		Until(t, id+" is as wanted", func() bool { j, err := queue.Job(id).Get(ctx); return err == nil && holds(j) })
	}
	isWaiting := func(j scheduler.JobInfo) bool { return j.State == scheduler.Waiting }

	entity := queue.Job("entity")
	_, err := say.Ask(ctx, entity, "no", orChat("first"))
	require.ErrorContains(t, err, "it is no")
	Must(entity.Wait(ctx))(t)
	s.clock.Advance(time.Second)
	Must(say.Send(ctx, entity, "wait", orChat("second")))(t)
	Must(say.Send(ctx, entity, "last", orChat("third")))(t)
	Until(t, "the second run waits", func() bool { return len(etcd.Keys("/entity/~steps/approval")) == 1 })
	await("entity", isWaiting)

	deaf := queue.Job("deaf")
	Must(s.st.Commit(ctx, s.jobs.EnqueueWrite(chat.Job(0).With(scheduler.Options{ID: "deaf"})), approved.SendWrite(deaf, "unread")))(t)
	Must(say.Ask(ctx, deaf, "hello"))(t)
	await("deaf", func(j scheduler.JobInfo) bool { return j.UnreadSignals == 1 })

	require.NoError(t, s.jobs.PutSchedule(ctx, scheduler.Schedule{Name: "chats", Cron: "@every 1h", MaxTicks: 1, Job: chat.Job(0)}))
	Until(t, "it has ticked", func() bool { s.clock.Advance(time.Minute); return len(etcd.Keys("/jobs/tenure:chats")) > 0 })

	var last string
	for _, id := range []string{"awaited", "failed"} {
		s.enqueue(t, printed.Job(0), scheduler.Options{ID: id})
		last = Receive(t, tokens)
		await(id, isWaiting)
	}
	require.NoError(t, stop())
	require.NoError(t, scheduler.Fail(ctx, s.jobs, last, scheduler.Permanent(errors.New("no ink"))))
	return dump(t, etcd), dumpTables(t, db)
}

func finishMessages(t *testing.T, keys, tables string) {
	etcd, expire := load(t, keys)
	expire()
	db, ctx := sqltest.SQLite.New(t), Context(t)
	Must(db.ExecContext(ctx, strings.ReplaceAll(tables, "\r\n", "\n")))(t)
	s, a := newTalkers(t, etcd, db, taken.Add(48*time.Hour))
	queue := s.jobs.Queue("")
	entity := queue.Job("entity")
	require.ErrorIs(t, workflow.NewSignal[int]("undeclared").Send(ctx, entity, 0), store.ErrInvalid)
	require.Equal(t, "wait", Must(workflow.GetState[string](ctx, entity))(t))
	require.Equal(t, 1, Must(queue.Job("deaf").Get(ctx))(t).UnreadSignals)
	require.NoError(t, scheduler.HandleResult(s.jobs, printed, func(context.Context, *scheduler.Attempt, int) (string, error) { return "again", nil }))
	Run(t, s.jobs.Run)
	Run(t, a.Run)

	_, err := say.Ask(ctx, entity, "no", orChat("first"))
	require.ErrorContains(t, err, "it is no")
	require.NoError(t, approved.Send(ctx, entity, "yes"))
	require.Equal(t, "wait", Must(say.Wait(ctx, entity, "second"))(t))
	require.Equal(t, "last", Must(say.Wait(ctx, entity, "third"))(t))
	var stream string
	for _, c := range Must(seq.Collect(scheduler.Follow[string](ctx, entity, 0), 0))(t) {
		stream += fmt.Sprintf("%s%.0d ", c.Value, c.DropFrom)
	}
	require.Equal(t, "no 1 no wait 4 wait last 7 last ", stream)
	Until(t, "the archive has the earlier runs", func() bool {
		return len(Must(seq.Collect(queue.Jobs(ctx, scheduler.Filter{IDs: []string{"entity"}}), 0))(t)) == 3
	})

	token := strings.Trim(string(Must(queue.Job("awaited").Get(ctx))(t).Progress), `"`)
	require.NoError(t, scheduler.Finish(ctx, s.jobs, token, "from outside"))
	require.Equal(t, "from outside", Must(printed.Wait(ctx, queue.Job("awaited")))(t))
	require.Equal(t, "no ink", Must(queue.Job("failed").Wait(ctx))(t).Errors[0].Text)
}
