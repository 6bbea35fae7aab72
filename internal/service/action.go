package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/kv"
)

const (
	// quickAction is how long an action can take without being recorded.
	quickAction = 250 * time.Millisecond
	// actionBeat is how often a long one records its count, and looks whether it is to stop.
	actionBeat = 500 * time.Millisecond
	// actionSilence is after how long without that an action counts as interrupted.
	actionSilence = 30 * time.Second
	keepActions   = 24 * time.Hour
	maxActions    = 32 // at once, in one process
)

var errStopped = &api.Error{Code: api.WrongState, Message: "someone has stopped the action"}

// actions carries out the long operations on many jobs, apart from their callers. It records each in etcd, so that any node can show
// and stop it. A full etcd records nothing, so there only the node itself can.
type actions struct {
	db      *kv.DB
	running sync.WaitGroup

	mu    sync.Mutex
	ctx   context.Context // of the service's Run, or nil
	local map[string]*action
	busy  int
}

type action struct {
	id       string
	recorded chan struct{} // closed once other nodes can see it
	count    atomic.Int64
	stop     context.CancelCauseFunc
	done     chan struct{}
	err      error      // once it is done
	state    api.Action // under the mutex
}

// open lets actions outlive their callers until ctx ends. Call wait after that.
func (as *actions) open(ctx context.Context) (wait func()) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.ctx = ctx
	return func() {
		as.mu.Lock()
		as.ctx = nil
		as.mu.Unlock()
		as.running.Wait()
	}
}

// do carries out some work, and waits for it unless the caller would rather not.
func (as *actions) do(ctx context.Context, route api.Route, queue string, how api.Long, work func(context.Context) (int, error)) (api.Count, error) {
	count := func(ctx context.Context) (int, error) {
		n, err := work(ctx)
		if err != nil && n > 0 {
			err = fmt.Errorf("after %d jobs: %w", n, err)
		}
		return n, err
	}
	v := visitOf(ctx)
	change := v.change
	audited := func(ctx context.Context) (int, error) {
		n, err := count(ctx)
		change.End(int64(n), err)
		return n, err
	}
	a, err := as.start(ctx, api.Action{Operation: route.Name, Queue: queue, Tenant: v.Tenant}, audited)
	if err != nil {
		return api.Count{}, err
	}
	v.change = nil
	if a == nil {
		n, err := audited(ctx)
		return api.Count{Count: int64(n)}, err
	}
	var answerEarly <-chan struct{}
	if how.Background {
		answerEarly = a.recorded
	}
	select {
	case <-a.done:
		return api.Count{Count: a.count.Load()}, a.err
	case <-answerEarly:
		return api.Count{Count: a.count.Load(), Action: a.id}, nil
	case <-ctx.Done():
		return api.Count{}, ctx.Err()
	}
}

// start returns nil if the service does not run, so that nobody would own the action.
func (as *actions) start(request context.Context, state api.Action, work func(context.Context) (int, error)) (*action, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.ctx == nil {
		return nil, nil
	}
	if as.busy == maxActions {
		return nil, &api.Error{Code: api.Busy, Message: fmt.Sprintf("this node is carrying out %d actions already: wait for one, or stop one", maxActions)}
	}
	maps.DeleteFunc(as.local, func(_ string, a *action) bool { return isOld(a.state) })
	ctx, stop := context.WithCancelCause(context.WithoutCancel(request))
	forget := context.AfterFunc(as.ctx, func() { stop(context.Canceled) })
	state.ID = uuid.Must(uuid.NewV7()).String() // crypto/rand does not fail
	state.Node = as.db.Process().Node
	state.State = api.ActionRunning
	state.StartedAt = time.Now().UTC()
	a := &action{id: state.ID, state: state, stop: stop, recorded: make(chan struct{}), done: make(chan struct{})}
	as.busy++
	as.running.Go(func() {
		defer forget()
		defer stop(nil)
		n, err := work(progress.Into(ctx, &a.count))
		as.finish(a, n, err, context.Cause(ctx))
	})
	as.running.Go(func() { as.record(a) })
	return a, nil
}

func isOld(a api.Action) bool {
	return a.State != api.ActionRunning && time.Since(a.UpdatedAt) > keepActions
}

func (as *actions) finish(a *action, count int, err, interruption error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a.count.Store(int64(count))
	a.state.UpdatedAt = time.Now().UTC()
	switch {
	case err == nil:
		a.state.State = api.ActionSucceeded
	case errors.Is(interruption, errStopped):
		a.state.State = api.ActionStopped
		err = fmt.Errorf("after %d jobs: %w", count, errStopped)
	case interruption != nil:
		a.state.State = api.ActionInterrupted
		err = &api.Error{Code: api.Unavailable, Message: fmt.Sprintf("after %d jobs: its process has stopped; start the action again to do the rest", count)}
	default:
		a.state.State = api.ActionFailed
	}
	a.err = err
	a.state.Error = problem(err)
	a.state.Code = api.CodeOf(err)
	as.busy--
	close(a.done)
}

// record follows an action to its end, unless that comes quickly.
func (as *actions) record(a *action) {
	select {
	case <-a.done:
		return
	case <-time.After(quickAction):
	}
	as.mu.Lock()
	as.local[a.id] = a
	as.mu.Unlock()
	as.save(a)
	close(a.recorded)
	as.forgetOld()
	for {
		select {
		case <-a.done:
			as.save(a)
			return
		case <-time.After(actionBeat):
			as.save(a)
		}
	}
}

func (as *actions) stateOf(a *action) api.Action {
	as.mu.Lock()
	defer as.mu.Unlock()
	state := a.state
	state.Count = a.count.Load()
	if state.State == api.ActionRunning {
		state.UpdatedAt = time.Now().UTC()
	}
	return state
}
