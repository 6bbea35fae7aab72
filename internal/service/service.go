// Package service is each operation of package api once, with its rules. The HTTP API is a front end to it, and the command is a
// client of that, whether over a network or inside its own process.
package service

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/audit"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// Config is what a service works with.
type Config struct {
	Store *store.Store
	Jobs  *scheduler.Scheduler
	Hooks *webhook.Registry
	// WillRun says that [Service.Run] is called, perhaps just after the first request.
	WillRun bool
}

// A Service is safe for concurrent use. It works without [Service.Run], but for the overview, the search, and summaries of jobs.
type Service struct {
	Config
	db        *kv.DB
	endpoints []Endpoint

	keys  *auth.Keys
	meter auth.Meter
	trail *audit.Trail

	mirror  atomic.Pointer[scheduler.QueuesMirror] // while it runs
	started chan struct{}                          // closed by the first Run
	once    sync.Once
	actions actions
	checkup checkup
	recent  recent
	outage  outage
}

// New returns a service. It does not contact etcd.
func New(cfg Config) *Service {
	s := &Service{Config: cfg, db: (*kv.DB)(cfg.Store), started: make(chan struct{})}
	s.actions = actions{db: s.db, local: map[string]*action{}}
	s.keys = auth.NewKeys(s.db)
	s.trail = audit.New(s.db)
	s.addAccess()
	s.addJobs()
	s.addActions()
	s.addBatches()
	s.addWorkflows()
	s.addMessages()
	s.addStreams()
	s.addQueues()
	s.addTenants()
	s.addSchedules()
	s.addCalendars()
	s.addTopics()
	s.addEvents()
	s.addWebhooks()
	s.addPortal()
	s.addArchive()
	s.addPayloads()
	s.addOutbox()
	s.addSystem()
	return s
}

// Run keeps an index of every queue's jobs in memory, samples the figures that the overview draws, and carries out actions on
// many jobs, until ctx ends. It sits out outages of etcd, and fails early only if the store is closed. It also runs those of its
// front ends that have a life of their own.
func (s *Service) Run(ctx context.Context, fronts ...func(context.Context)) error {
	tasks, ctx := errgroup.WithContext(ctx)
	mirror := s.Jobs.MirrorQueues()
	if !s.mirror.CompareAndSwap(nil, mirror) {
		return check.Refuse("the admin handler is already running")
	}
	defer s.mirror.Store(nil)
	defer s.actions.open(ctx)()
	s.once.Do(func() { close(s.started) })
	tasks.Go(func() error {
		_ = mirror.Run(ctx) // its methods report the error
		return nil
	})
	tasks.Go(func() error { return repeat(ctx, s.jobSampler(mirror)) })
	tasks.Go(func() error { return repeat(ctx, s.sampleWebhooks) })
	tasks.Go(func() error { return repeat(ctx, s.sampleKeeper()) })
	tasks.Go(func() error { return repeat(ctx, s.tender()) })
	for _, run := range fronts {
		tasks.Go(func() error {
			run(ctx)
			return nil
		})
	}
	return tasks.Wait()
}

// RunActions lets actions go on apart from their requests until ctx ends, in a process that does not call [Service.Run].
// Call wait after that.
func (s *Service) RunActions(ctx context.Context) (wait func()) { return s.actions.open(ctx) }

// startGrace is how long a request waits for Run to be called. A program starts that beside its server, and either can be first.
const startGrace = 2 * time.Second

// index returns that of the jobs, and fails if the service does not run.
func (s *Service) index(ctx context.Context) (*scheduler.QueuesMirror, error) {
	if s.WillRun {
		select {
		case <-s.started:
		case <-ctx.Done():
		case <-time.After(startGrace):
		}
	}
	if m := s.mirror.Load(); m != nil {
		return m, nil
	}
	return nil, &api.Error{Code: api.Unavailable, Message: "jobs cannot be listed or counted until the handler's Run is called"}
}
