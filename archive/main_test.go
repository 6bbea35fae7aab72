package archive_test

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestMain(m *testing.M) { Main(m) }

// A job of this kind fails if its argument says so, until the shop is mended.
var order = scheduler.NewResultKind[string, string]("order").With(scheduler.Options{MaxAttempts: 1})

// brief lets all but the last job of each outcome leave etcd at once.
var brief = scheduler.QueueConfig{
	KeepSucceeded: scheduler.Retention{Count: 1}, KeepCancelled: scheduler.Retention{Count: 1}, MaxDeadLetters: 10, Dedup: time.Nanosecond,
}

// A shop is a node that works, and has the database. Its archiver runs apart from it.
type shop struct {
	t                      *testing.T
	ctx                    context.Context
	etcd                   *Etcd
	db                     *sqltest.Database
	st                     *store.Store
	jobs                   *scheduler.Scheduler
	hooks                  *webhook.Registry
	queue                  scheduler.QueueRef
	archive                *archive.Archive
	stopWork, stopArchiver func() error

	mended atomic.Bool
	mu     sync.Mutex
	runs   map[string]int // by id
}

func newShop(t *testing.T, kind sqltest.Kind) *shop {
	return openShop(t, Start(t), kind.New(t), archive.Config{})
}

func openShop(t *testing.T, etcd *Etcd, db *sqltest.Database, cfg archive.Config) *shop {
	s := &shop{t: t, ctx: Context(t), etcd: etcd, db: db, runs: map[string]int{}}
	s.st = Open(t, etcd.Client(), store.Config{Node: "shop", Logger: zap.NewNop()})
	cfg.Database = db.Archive()
	s.archive = Must(archive.Open(s.ctx, s.st, cfg))(t)
	s.jobs = Must(scheduler.New(s.st, scheduler.Config{Grace: time.Millisecond}))(t)
	s.hooks = Must(webhook.New(s.st, webhook.Config{Grace: time.Millisecond, AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	s.queue = s.jobs.Queue("")
	require.NoError(t, s.queue.Configure(s.ctx, brief))
	require.NoError(t, scheduler.HandleResult(s.jobs, order, func(_ context.Context, job *scheduler.Attempt, what string) (string, error) {
		s.mu.Lock()
		s.runs[job.ID()]++
		s.mu.Unlock()
		if strings.HasPrefix(what, "log") {
			job.Slog().Info("packed", "what", what)
		}
		if strings.Contains(what, "fail") && !s.mended.Load() {
			return "", errors.New("out of stock")
		}
		return "done", nil
	}))
	s.stopWork = Run(t, func(ctx context.Context) error { return tenure.Run(ctx, s.jobs.Run, s.hooks.Run) })
	s.startArchiver()
	return s
}

func (s *shop) startArchiver() { s.stopArchiver = Run(s.t, s.archive.Run) }

// reader is another process with the database.
func (s *shop) reader(name string) *scheduler.Scheduler {
	st := s.etcd.Store(name)
	Must(archive.Open(s.ctx, st, archive.Config{Database: s.db.Archive()}))(s.t)
	return Must(scheduler.New(st, scheduler.Config{}))(s.t)
}

func (s *shop) finish(job scheduler.Job, o scheduler.Options) scheduler.JobInfo {
	return Must(Must(s.jobs.Enqueue(s.ctx, job.With(o)))(s.t).Wait(s.ctx))(s.t)
}

// finishMany returns their ids, in order. It outwaits the cap on dead letters.
func (s *shop) finishMany(what string, count int) (ids []string) {
	var receipts []scheduler.Receipt
	for len(receipts) < count {
		Until(s.t, "the queue takes jobs", func() bool {
			some, err := s.jobs.EnqueueMany(s.ctx, slices.Repeat([]scheduler.Job{order.Job(what)}, min(count-len(receipts), 20)))
			if !errors.Is(err, scheduler.ErrQueueFull) && !errors.Is(err, scheduler.ErrDeadLettersFull) {
				require.NoError(s.t, err)
				receipts = append(receipts, some...)
			}
			return err == nil
		})
	}
	for _, r := range receipts {
		Must(r.Wait(s.ctx))(s.t)
		ids = append(ids, r.ID)
	}
	return ids
}

func (s *shop) isInEtcd(id string) bool { return len(s.etcd.Keys("/queues/default/jobs/"+id)) > 0 }

// pushOut has a later job take the one place that etcd has for that outcome.
func (s *shop) pushOut(jobs ...scheduler.JobInfo) {
	for _, j := range jobs {
		if s.isInEtcd(j.ID) {
			s.finishMany(map[bool]string{true: "fail", false: "filler"}[j.State == scheduler.Failed], 1)
		}
		Until(s.t, j.ID+" has left etcd", func() bool { return !s.isInEtcd(j.ID) })
	}
}

func (s *shop) status() archive.Status { return Must(archive.StatusOf(s.ctx, s.st))(s.t) }

// caughtUp waits until all that has happened is archived.
func (s *shop) caughtUp() {
	revision := s.etcd.Put("/tenure/archive/deleted/jobs/none/none/1", "") // which gives the archiver something to do
	Until(s.t, "the archive has caught up", func() bool { return s.status().Revision >= revision && len(s.etcd.Keys("/archive/deleted/")) == 0 })
}

func (s *shop) timesRun(id string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id]
}

func (s *shop) count(state scheduler.State) int {
	return Must(s.queue.Counts(s.ctx))(s.t).States[state]
}

func (s *shop) ids(f scheduler.Filter) []string { return idsOf(s.t, s.queue.Jobs(s.ctx, f)) }

func idsOf(t *testing.T, jobs iter.Seq2[scheduler.JobInfo, error]) (ids []string) {
	t.Helper()
	for _, j := range Must(seq.Collect(jobs, 0))(t) {
		ids = append(ids, j.ID)
	}
	return ids
}
