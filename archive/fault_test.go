package archive_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history/tables"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

func TestAnArchiveThatIsDownStopsNoWorkAndCatchesUp(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s, r := newShop(t, kind), newReceiver(t)
		topic, _ := s.subscribe(webhook.Spec{URL: r.url}, webhook.TopicConfig{})
		s.caughtUp()
		s.db.Fail()
		ids := s.finishMany("x", 50)
		s.publish("x", 1, 100)
		r.take(t, 100)
		Until(t, "it says why it is behind", func() bool { return strings.Contains(s.status().Problem, sqltest.ErrDown.Error()) })
		require.Equal(t, ids, s.ids(scheduler.Filter{SkipArchive: true}), "nothing has left etcd")
		require.Len(t, Must(seq.Collect(topic.Events(s.ctx, 0), 0))(t), 100)
		require.Equal(t, scheduler.Counts{States: map[scheduler.State]int{scheduler.Succeeded: 50}, Unserved: map[string]int{}, Partial: true}, Must(s.queue.Counts(s.ctx))(t))
		s.reader("a process that starts now")

		s.db.Mend()
		Until(t, "they have left etcd", func() bool { return len(s.etcd.Keys("/queues/default/jobs/")) == 1 })
		s.awaitMove(topic)
		require.Equal(t, ids, s.ids(scheduler.Filter{}))
		require.Equal(t, 100, s.db.Count(t, "tenure_events"))
		require.Empty(t, s.status().Problem)
		require.Empty(t, s.status().Gaps)
	})
}

func TestNearEtcdsQuotaSuccessesGoUnarchivedOnRecord(t *testing.T) {
	t.Parallel()
	const quota = 32 << 20
	etcd := StartWith(t, embedded.Config{QuotaBytes: quota})
	s := openShop(t, etcd, sqltest.SQLite.New(t), archive.Config{})
	s.caughtUp()
	s.db.Fail()
	dead, done := s.finishMany("fail", 5), s.finishMany("x", 10)
	for i := range 368 { // small values, since etcd's file also holds old copies of its last page, as many as timing has it
		etcd.Put(fmt.Sprint("/ballast/", i), strings.Repeat("x", quota/512))
	}
	Until(t, "the successes have gone", func() bool {
		return len(s.ids(scheduler.Filter{States: []scheduler.State{scheduler.Succeeded}, SkipArchive: true})) == 1
	})
	require.Subset(t, s.ids(scheduler.Filter{SkipArchive: true}), dead)
	gap := s.status().Gaps[0]
	require.Equal(t, []any{archive.NoSpace, "default", int64(len(done) - 1)}, []any{gap.Why, gap.Queue, gap.Count})
}

// Each round of work has the archiver commit to the database, and then to etcd. Both are cut short at each of their first commits.
func TestACrashAroundAnyCommitLosesAndDoublesNothing(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s, r := newShop(t, kind), newReceiver(t)
		topic, hook := s.subscribe(webhook.Spec{URL: r.url, LogCount: 10}, webhook.TopicConfig{})
		var ids []string
		events := 0
		work := func(until <-chan struct{}) {
			for isOver := false; !isOver; {
				ids = append(ids, s.finishMany("log", 3)...)
				require.NoError(t, s.queue.Job(s.finishMany("x", 1)[0]).Delete(s.ctx))
				s.publish("x", events+1, events+3)
				events += 3
				select {
				case <-until:
					isOver = true
				case <-time.After(50 * time.Millisecond): // not a wait for anything: it only spaces the work out
				}
			}
		}
		for commit := range 5 {
			for _, applied := range []bool{false, true} {
				crashed := s.db.FailAt(commit, applied)
				work(crashed)
				require.NoError(t, s.stopArchiver())
				s.db.Mend()

				st, tap := s.etcd.Tapped(fmt.Sprint("archiver ", commit, applied))
				frozen := tap.Freeze(commit+1, applied)
				stop := Run(t, Must(archive.Open(s.ctx, st, archive.Config{Database: s.db.Archive()}))(t).Run)
				work(frozen.Caught)
				tap.RevokeLeases(s.ctx)
				s.startArchiver()
				s.caughtUp()
				frozen.Release() // what it had in hand arrives late
				require.NoError(t, stop())
			}
		}
		r.take(t, events)
		Until(t, "the last call is logged", func() bool { return len(Must(seq.Collect(hook.Log(s.ctx, webhook.LogFilter{}), 0))(t)) >= events })
		s.caughtUp()
		require.Equal(t, ids, s.ids(scheduler.Filter{}))
		require.Equal(t, []int{len(ids), len(ids)}, []int{s.db.Count(t, "tenure_jobs"), s.count(scheduler.Succeeded)})
		require.Equal(t, []int{events, events}, []int{s.db.Count(t, "tenure_events"), s.db.Count(t, "tenure_calls")})
		require.Len(t, Must(seq.Collect(topic.Events(s.ctx, 0), 0))(t), events)
		require.Empty(t, s.status().Gaps)
	})
}

func TestRetention(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		done, dead := s.finish(order.Job("x"), scheduler.Options{}), s.finish(order.Job("fail"), scheduler.Options{})
		s.pushOut(done, dead)
		require.NoError(t, s.queue.Configure(s.ctx, scheduler.QueueConfig{ArchiveFor: time.Nanosecond, KeepSucceeded: scheduler.Retention{Age: time.Nanosecond}}))
		Until(t, "the successes have gone", func() bool { return s.db.Count(t, "tenure_jobs WHERE state = 'succeeded'") == 0 })
		require.Equal(t, dead, Must(s.queue.Job(dead.ID).Get(s.ctx))(t))

		require.NoError(t, s.queue.Configure(s.ctx, scheduler.QueueConfig{KeepFailed: scheduler.Retention{Age: time.Nanosecond}}))
		Until(t, "the dead letters have gone, as someone has asked", func() bool { return s.db.Count(t, "tenure_jobs") == 0 })
	})
}

func TestAFullArchiveDropsItsOldestHistoryButNothingOwed(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		const most = 1 << 20
		s := openShop(t, Start(t), kind.New(t), archive.Config{MaxBytes: most})
		large := strings.Repeat("x", most/20)
		dead := s.finishMany("fail"+large, 5)
		done := s.finishMany(large, 30)
		s.caughtUp()
		Until(t, "the oldest has gone", func() bool { _, err := s.queue.Job(done[0]).Get(s.ctx); return errors.Is(err, store.ErrNotFound) })
		Until(t, "it is within its size", func() bool { s.caughtUp(); return s.status().Bytes <= most })
		require.Equal(t, dead, s.ids(scheduler.Filter{States: []scheduler.State{scheduler.Failed}}))
		require.False(t, s.status().Full)

		require.NoError(t, s.queue.Configure(s.ctx, scheduler.QueueConfig{MaxDeadLetters: 100}))
		s.db.Slow(20 * time.Millisecond) // so that time passes faster than the archive is squeezed
		dead = append(dead, s.finishMany("fail"+large, 20)...)
		Until(t, "it is full", func() bool { return s.status().Full })
		s.db.Slow(0)
		later := s.finishMany("fail", 20)
		s.caughtUp()
		require.Subset(t, s.ids(scheduler.Filter{SkipArchive: true}), later, "those stay in etcd, where their cap counts")
		require.Equal(t, append(dead, later...), s.ids(scheduler.Filter{States: []scheduler.State{scheduler.Failed}}))
		Must(s.queue.Purge(s.ctx, scheduler.Filter{IDs: dead}))(t)
		Until(t, "it has room", func() bool { return !s.status().Full })
	})
}

func TestTheWrongDatabaseIsRefused(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		open := func(st *store.Store, db *sqltest.Database) error {
			_, err := archive.Open(s.ctx, st, archive.Config{Database: db.Archive()})
			return err
		}
		empty := kind.New(t)
		require.ErrorIs(t, open(s.etcd.Store("b"), empty), archive.ErrRefused)
		require.ErrorContains(t, open(Start(t).Store("b"), s.db), "another cluster")
		require.ErrorIs(t, open(Open(t, s.etcd.Client(), store.Config{Prefix: "/other/"}), s.db), archive.ErrRefused)
		require.NoError(t, open(Start(t).Store("b"), empty), "the refusal has left nothing in it")

		require.NoError(t, s.stopArchiver())
		Must(s.db.ExecContext(s.ctx, "UPDATE tenure_archive SET version = 99"))(t)
		require.ErrorContains(t, open(s.etcd.Store("c"), s.db), "upgrade")
	})
}

func TestADatabaseThatIsRestoredAloneGetsAGapAndWhatEtcdStillHas(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		early := s.finishMany("x", 2)
		s.caughtUp()
		backup := sqltest.Kinds()[len(sqltest.Kinds())-1].New(t) // which is also how SQLite's is moved to PostgreSQL
		require.NoError(t, archive.Copy(s.ctx, s.db.Archive(), backup.Archive()))
		require.ErrorIs(t, archive.Copy(s.ctx, newShop(t, kind).db.Archive(), backup.Archive()), archive.ErrRefused)
		late := s.finishMany("x", 3)
		Until(t, "they have left etcd", func() bool { return len(s.etcd.Keys("/queues/default/jobs/")) == 1 })
		inEtcd := s.ids(scheduler.Filter{SkipArchive: true})
		require.Subset(t, late, inEtcd)
		require.NoError(t, errors.Join(s.stopArchiver(), s.stopWork()))

		s = openShop(t, s.etcd, backup, archive.Config{})
		s.caughtUp()
		require.Equal(t, append(early, inEtcd...), s.ids(scheduler.Filter{}))
		require.Equal(t, 3, backup.Count(t, "tenure_jobs"))
		require.Equal(t, archive.Restored, s.status().Gaps[0].Why)
	})
}

func TestDetach(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		dead := s.finish(order.Job("fail"), scheduler.Options{})
		s.pushOut(dead)
		require.ErrorIs(t, archive.Detach(s.ctx, s.st), archive.ErrOwed)
		require.NoError(t, archive.ForceDetach(s.ctx, s.st))
		require.Empty(t, s.status().Database)
		_, err := s.queue.Job(dead.ID).Get(s.ctx)
		require.ErrorIs(t, err, store.ErrNotFound)
		s.pushOut(s.finish(order.Job("x"), scheduler.Options{})) // retention no longer waits

		s.reader("that attaches it again")
		require.Equal(t, dead, Must(s.queue.Job(dead.ID).Get(s.ctx))(t))
		require.Equal(t, archive.Detached, s.status().Gaps[0].Why)
		require.NoError(t, s.queue.Job(dead.ID).Delete(s.ctx))
		s.caughtUp()
		require.NoError(t, archive.Detach(s.ctx, s.st))
	})
}

func TestJobsThatWereTrimmedBeforeThereWasAnArchiveAreCounted(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	etcd.Put("/tenure/queues/default/jobs/old", fmt.Sprintf(`{"kind":"order","state":"succeeded","enqueued":1,"finished":%d,"trimmed":true}`, time.Now().UnixMicro()))
	s := openShop(t, etcd, sqltest.SQLite.New(t), archive.Config{})
	s.caughtUp()
	require.Equal(t, []string{"old"}, s.ids(scheduler.Filter{}))
	require.Equal(t, 1, s.count(scheduler.Succeeded))
}

func TestEventsThatNobodyNeedsGoForTheArchivesSizeAndDeadLettersWithALimitDoNot(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		const most = 1 << 20
		s := openShop(t, Start(t), kind.New(t), archive.Config{MaxBytes: most})
		require.NoError(t, s.queue.Configure(s.ctx, scheduler.QueueConfig{KeepFailed: scheduler.Retention{Age: time.Hour, Count: 1}}))
		dead := s.finishMany("fail", 5)
		for range 30 {
			Must(s.hooks.Publish(s.ctx, webhook.Event{Topic: "t", Type: "a", Payload: make([]byte, most/20)}))(t)
		}
		Until(t, "the first event has gone", func() bool { return Must(s.hooks.Topic("t").Get(s.ctx))(t).First > 1 })
		Until(t, "it is within its size", func() bool { s.caughtUp(); return s.status().Bytes <= most && !s.status().Full })
		require.Equal(t, dead, s.ids(scheduler.Filter{}))
	})
}

func TestADeadLetterThatWentWhileTheArchiveWasDetachedDoesNotComeBack(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		s := newShop(t, kind)
		gone := s.finish(order.Job("fail"), scheduler.Options{})
		kept := s.finish(order.Job("fail"), scheduler.Options{Queue: "other"})
		s.caughtUp()
		require.NoError(t, archive.Detach(s.ctx, s.st))
		require.NoError(t, s.queue.Job(gone.ID).Delete(s.ctx))

		s.reader("that attaches it again")
		s.caughtUp()
		require.Empty(t, s.ids(scheduler.Filter{}))
		require.Equal(t, 1, s.db.Count(t, "tenure_jobs WHERE id = '"+kept.ID+"'"))
	})
}

func TestAHolderThatHasBeenReplacedWritesNothing(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		ctx := Context(t)
		db := tables.New(kind.New(t).DB, map[sqltest.Kind]*tables.Dialect{sqltest.SQLite: tables.SQLite, sqltest.PostgreSQL: tables.PostgreSQL}[kind])
		Must(db.Prepare(ctx, "store", ""))(t)
		claim := func(token int64) *tables.Writer {
			w, _, err := db.Claim(ctx, tables.Holder{Cluster: "c", Token: token})
			require.NoError(t, err)
			return w
		}
		old, current := claim(1), claim(2)
		require.ErrorIs(t, old.Squeeze(ctx, 1), tables.ErrFenced)
		require.NoError(t, current.Squeeze(ctx, 1))
	})
}
