package admin

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"sync"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

var errNotRunning = refusal{http.StatusServiceUnavailable, errors.New("jobs cannot be listed or counted until the handler's Run is called")}

// mirrors is a mirror of each queue, for as long as the handler runs.
type mirrors struct {
	running sync.WaitGroup

	mu      sync.Mutex
	ctx     context.Context // nil unless the handler runs
	byQueue map[string]mirror
}

type mirror struct {
	*scheduler.Mirror
	stop context.CancelFunc
}

// open reports false if the handler is running already. close waits for the mirrors.
func (m *mirrors) open(ctx context.Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx != nil {
		return false
	}
	m.ctx, m.byQueue = ctx, map[string]mirror{}
	return true
}

func (m *mirrors) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mirror := range m.byQueue {
		mirror.stop()
	}
	m.running.Wait()
	m.ctx, m.byQueue = nil, nil
}

// of returns a queue's mirror, and starts it if need be.
func (m *mirrors) of(q scheduler.QueueRef) (*scheduler.Mirror, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx == nil {
		return nil, errNotRunning
	}
	if _, ok := m.byQueue[q.Name()]; !ok {
		ctx, stop := context.WithCancel(m.ctx)
		started := q.Mirror()
		m.byQueue[q.Name()] = mirror{started, stop}
		m.running.Go(func() { _ = started.Run(ctx) }) // its methods report the error
	}
	return m.byQueue[q.Name()].Mirror, nil
}

// keep stops the mirrors of all but the given queues.
func (m *mirrors) keep(queues []scheduler.QueueRef) {
	m.mu.Lock()
	defer m.mu.Unlock()
	exists := map[string]bool{}
	for _, q := range queues {
		exists[q.Name()] = true
	}
	for name, mirror := range m.byQueue {
		if !exists[name] {
			mirror.stop()
			delete(m.byQueue, name)
		}
	}
}

func (h *Handler) countJobs(ctx context.Context, q scheduler.QueueRef) (scheduler.Counts, error) {
	m, err := h.mirrors.of(q)
	if err != nil {
		return scheduler.Counts{}, err
	}
	return m.Counts(ctx)
}

// listJobs starts no mirror for a queue that does not exist, which has no jobs.
func (h *Handler) listJobs(ctx context.Context, q scheduler.QueueRef, f scheduler.Filter) iter.Seq2[scheduler.JobInfo, error] {
	var m *scheduler.Mirror
	_, err := q.Get(ctx)
	if err == nil || errors.Is(err, store.ErrCorrupt) {
		if m, err = h.mirrors.of(q); err == nil {
			return m.Jobs(ctx, f)
		}
	}
	return func(yield func(scheduler.JobInfo, error) bool) {
		if !errors.Is(err, store.ErrNotFound) {
			yield(scheduler.JobInfo{}, err)
		}
	}
}
