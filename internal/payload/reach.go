package payload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

const (
	probePatience = 3 * time.Second
	// callPatience is how long a call has, beside a second for each MiB.
	callPatience = 10 * time.Second
)

// A reach is whether one store, or the master key, answers this process. After a failure it is probed. While it is down, calls
// fail at once, and so hold no slot.
type reach struct {
	keeper *Keeper
	need   Needs
	probe  func(context.Context) error
	turn   chan struct{} // holds a value during a probe

	mu        sync.Mutex
	doubted   bool
	down      *Lack
	failures  int
	nextProbe time.Time
	warned    time.Time
}

func (k *Keeper) newReach(need Needs, probe func(context.Context) error) *reach {
	return &reach{keeper: k, need: need, probe: probe, turn: make(chan struct{}, 1)}
}

// use makes a call that carries so many bytes. Its error is a [*Lack], or the context's, or matches [fs.ErrNotExist].
func (r *reach) use(ctx context.Context, size int, call func(context.Context) error) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	calling, cancel := context.WithTimeout(ctx, callPatience+time.Duration(size>>20)*time.Second)
	defer cancel()
	failure := call(calling)
	if failure == nil || ctx.Err() != nil {
		return failure
	}

	// Even a blob that is missing may only show that its folder is not mounted.
	r.doubt()
	if err := r.check(ctx); err != nil {
		return err
	}
	if errors.Is(failure, fs.ErrNotExist) {
		return failure
	}
	r.warn(failure)
	return &Lack{Need: r.need, keeper: r.keeper, cause: failure.Error(), since: time.Now()}
}

func (r *reach) doubt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doubted = true
}

// warn logs a failure of a call to something that is up, but not more than one a minute.
func (r *reach) warn(failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.warned) > time.Minute {
		r.warned = time.Now()
		r.keeper.log().Warn(fmt.Sprintf("a call to %s has failed, and is tried again", r.need), zap.Error(failure))
	}
}

// state returns why it is down, if it is, and whether a probe is due.
func (r *reach) state() (isDue bool, down error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down == nil {
		return r.doubted, nil
	}
	return time.Now().After(r.nextProbe), r.down
}

// check fails if it is down. Of an outage that is known, only the caller who probes waits.
func (r *reach) check(ctx context.Context) error {
	isDue, down := r.state()
	if !isDue || down != nil && len(r.turn) > 0 {
		return down
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	isDue, down = r.state()
	if !isDue {
		return down
	}

	probing, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	err := r.probe(probing)
	if err != nil && (ctx.Err() != nil || kv.Transient(err)) {
		return err // which says nothing of what was probed
	}
	r.record(err)
	_, down = r.state()
	return down
}

func (r *reach) record(failure error) {
	r.mu.Lock()
	was := r.down
	r.doubted = false
	r.down = nil
	if failure == nil {
		r.failures = 0
	} else {
		r.failures++
		r.nextProbe = time.Now().Add(backoff.Delay(r.failures, 100*time.Millisecond, 3*time.Second))
		r.down = &Lack{Need: r.need, keeper: r.keeper, cause: failure.Error(), since: outageStart(was, failure)}
	}
	r.mu.Unlock()

	switch {
	case was == nil && failure != nil:
		r.keeper.log().Error(fmt.Sprintf("this process cannot reach %s, so it takes no work that needs that until it can", r.need), zap.Error(failure))
	case was != nil && failure == nil:
		r.keeper.log().Info(fmt.Sprintf("this process reaches %s again", r.need))
	default:
		return
	}
	r.keeper.reachChanged()
}

func outageStart(was *Lack, failure error) time.Time {
	switch {
	case errors.Is(failure, history.ErrNoAccess):
		return time.Time{}
	case was != nil:
		return was.since
	}
	return time.Now()
}
