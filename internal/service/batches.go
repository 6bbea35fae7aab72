package service

import (
	"context"
	"iter"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/scheduler"
)

func (s *Service) addBatches() {
	act(s, api.BatchesOpen, func(ctx context.Context, b api.BatchSpec) error {
		return s.setUpBatch(ctx, api.BatchClosing{BatchSpec: b}, scheduler.BatchRef.Open)
	})
	act(s, api.BatchesClose, func(ctx context.Context, b api.BatchClosing) error {
		return s.setUpBatch(ctx, b, scheduler.BatchRef.Close)
	})
	handle(s, api.BatchesGet, s.getBatch)
	handle(s, api.BatchesWait, s.waitForBatch)
	list(s, api.BatchesList, func(ctx context.Context, q api.BatchQuery) iter.Seq2[api.Batch, error] {
		text := search.For(q.Search)
		return seq.Where(seq.Of(s.batches(ctx, q.Queue)), func(b api.Batch) bool { return text.Matches(b.Name) && isAmong(b.State, q.States) })
	})
	actOn(s, api.BatchesCancel, s.batch, scheduler.BatchRef.Cancel)
	actOn(s, api.BatchesDelete, s.batch, scheduler.BatchRef.Delete)
	handle(s, api.BatchesRetry, func(ctx context.Context, r api.BatchRetry) (api.Count, error) {
		return s.actions.do(ctx, api.BatchesRetry.Route, s.Jobs.Queue(r.Queue).Name(), r.Long, s.batch(r.BatchRef).Retry)
	})
}

func (s *Service) batch(b api.BatchRef) scheduler.BatchRef {
	return s.Jobs.Queue(b.Queue).Batch(b.Name).AsSeen(b.IfIncarnation, b.IfState)
}

func (s *Service) setUpBatch(ctx context.Context, b api.BatchClosing, do func(scheduler.BatchRef, context.Context, scheduler.BatchOptions) error) error {
	known := s.kinds(ctx)
	argsUsed := false
	for _, given := range []*api.NewJob{b.Then, b.OnSuccess, b.OnFailure} {
		if given == nil {
			continue
		}
		if given.Args == nil {
			given.Args = b.Args
			argsUsed = true
		}
		job, err := jobIn(ctx, known, *given, b.Queue)
		if err != nil {
			return err
		}
		*given = api.NewJobOf(job)
	}
	if b.Args != nil && !argsUsed {
		return check.Refuse("Args needs a kind in Then, OnSuccess or OnFailure")
	}
	return do(s.batch(api.BatchRef{NamedInQueue: b.NamedInQueue, BatchSeen: b.BatchSeen}), ctx, bind.In[scheduler.BatchOptions](b))
}

func (s *Service) batches(ctx context.Context, queue string) ([]api.Batch, error) {
	if m := s.mirror.Load(); m != nil {
		return allOf[api.Batch](m.Batches(ctx, queue))
	}
	return allOf[api.Batch](s.Jobs.Queue(queue).Batches(ctx))
}

func (s *Service) getBatch(ctx context.Context, n api.NamedInQueue) (api.Batch, error) {
	b, err := s.readBatch(ctx, n)
	if err == nil {
		b.LastAct, err = s.lastAct(ctx, "batches", b.Queue, b.Name, b.Incarnation)
	}
	return b, err
}

func (s *Service) readBatch(ctx context.Context, n api.NamedInQueue) (api.Batch, error) {
	if m := s.mirror.Load(); m != nil {
		batches, err := m.Batches(ctx, n.Queue)
		i := slices.IndexFunc(batches, func(b scheduler.BatchInfo) bool { return b.Name == n.Name && b.State != scheduler.BatchCorrupt })
		if err == nil && i >= 0 {
			return bind.Out[api.Batch](batches[i]), nil
		}
	}
	info, err := s.Jobs.Queue(n.Queue).Batch(n.Name).Get(ctx) // which also says what is wrong
	return bind.Out[api.Batch](info), err
}

func (s *Service) waitForBatch(ctx context.Context, w api.BatchWait) (api.Batch, error) {
	wait := func(ctx context.Context) (api.Batch, error) {
		info, err := s.Jobs.Queue(w.Queue).Batch(w.Name).Wait(ctx)
		return bind.Out[api.Batch](info), err
	}
	return longPoll(ctx, s, w.Waiting, wait, func(ctx context.Context) (api.Batch, error) { return s.getBatch(ctx, w.NamedInQueue) })
}
