package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/handler"
)

// ChunkConfig says how jobs are gathered for a [ChunkHandler]. The zero value works.
type ChunkConfig struct {
	// Size is the most jobs in one call. The default is 100. Each job takes a slot, so a chunk is
	// never larger than the process's capacity or its queue's limits allow.
	Size int
	// Wait is how long the first job of a chunk waits for the others, in real time. The default is
	// 100 ms. The wait counts towards a job's [Options.Timeout].
	Wait time.Duration
}

// A ChunkHandler makes one attempt at each of several jobs, as for one bulk insert. What it returns
// means what it does for a [Handler], for each job that it has not given an outcome of its own.
//
// ctx ends once the contexts of all the jobs have. So cancelling one job does not disturb the rest.
type ChunkHandler[A any] func(ctx context.Context, jobs []*ChunkJob[A]) error

// A ChunkJob is one job of a chunk. It has its own fence, staged writes and retries. Its methods
// are safe for concurrent use.
type ChunkJob[A any] struct {
	*Attempt
	Args A

	ctx     context.Context
	outcome atomic.Pointer[error]
}

// Context is the job's own, as a [Handler] would get it.
func (j *ChunkJob[A]) Context() context.Context { return j.ctx }

// Succeed has the job succeed when the handler returns, whatever that returns.
func (j *ChunkJob[A]) Succeed() { j.outcome.Store(new(error)) }

// Fail has the job's attempt end with err when the handler returns, whatever that returns. err can
// be one from [Permanent], [RetryAfter] or [Snooze].
func (j *ChunkJob[A]) Fail(err error) { j.outcome.Store(new(cmp.Or(err, errUnexplained))) }

// HandleChunks is [Handle] for a handler that takes many jobs at once. A chunk can mix the queues and
// tenants that this process works. Middleware runs for each job, around its wait and the call.
func HandleChunks[A any](s *Scheduler, kind Kind[A], cfg ChunkConfig, handle ChunkHandler[A]) error {
	if handle == nil {
		return Handle(s, kind, nil)
	}
	if err := errors.Join(check.AtLeast("Size", cfg.Size, 0), check.AtLeast("Wait", cfg.Wait, 0)); err != nil {
		return fmt.Errorf("handle kind %.300q: %w", kind.name, err)
	}
	gatherer := &handler.Gatherer[*ChunkJob[A]]{
		Size: cmp.Or(cfg.Size, 100),
		Wait: cmp.Or(cfg.Wait, 100*time.Millisecond),
		Run:  func(jobs []*ChunkJob[A]) { runChunk(s, jobs, handle) },
	}
	return Handle(s, kind, func(ctx context.Context, attempt *Attempt, args A) error {
		job := &ChunkJob[A]{Attempt: attempt, Args: args, ctx: ctx}
		if !gatherer.Join(ctx, job) {
			return context.Cause(ctx)
		}
		return *job.outcome.Load()
	})
}

// runChunk calls the handler, and leaves each job with an outcome.
func runChunk[A any](s *Scheduler, gathered []*ChunkJob[A], handle ChunkHandler[A]) {
	err := handler.ErrExited
	defer func() {
		for _, job := range gathered {
			job.outcome.CompareAndSwap(nil, &err)
		}
	}()
	var jobs []*ChunkJob[A]
	var contexts []context.Context
	now := s.now()
	for _, job := range gathered {
		if expires := job.call().Expires; expires != 0 && expires <= now {
			job.Fail(handler.ErrExpired)
			continue
		}
		jobs = append(jobs, job)
		contexts = append(contexts, job.ctx)
	}
	if len(jobs) == 0 {
		return
	}
	ctx, release := handler.UntilAllEnd(contexts)
	defer release()
	s.db.Process().Telemetry.ChunkRan(ctx, jobs[0].Kind(), len(jobs))
	err = callback.Catch(func() error { return handle(ctx, jobs) })
}
