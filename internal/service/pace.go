package service

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/store"
)

// A cost is how long a repeated read takes. One slow read does not raise it: that may have waited
// for etcd to come back, and just then the next is most needed.
type cost struct{ last, usual time.Duration }

func (c *cost) add(took time.Duration) {
	c.usual = min(took, c.last)
	c.last = took
}

// rest is how long to wait, so as to spend at most a fifth of the time reading.
func (c *cost) rest() time.Duration { return 4 * c.usual }

// repeat samples until ctx ends, or the store is closed.
func repeat(ctx context.Context, sample func(context.Context) error) error {
	var c cost
	for {
		began := time.Now()
		err := sample(ctx)
		switch {
		case errors.Is(err, store.ErrClosed) && ctx.Err() == nil:
			return err
		case err != nil:
			c = cost{}
		default:
			c.add(time.Since(began))
		}
		if !backoff.Sleep(ctx, max(sampleEvery, c.rest())) {
			return nil
		}
	}
}

const (
	// A small read that takes this long has waited for etcd.
	slowRead = 3 * time.Second
	// settleFor is how long leaders get to be elected again after that.
	settleFor = 10 * time.Second
)

// An outage remembers when etcd was last seen not to answer.
type outage struct{ seen atomic.Pointer[time.Time] }

func (o *outage) noteRead(began time.Time, err error) {
	if errors.Is(err, store.ErrUnavailable) || time.Since(began) > slowRead {
		o.seen.Store(new(time.Now()))
	}
}

func (o *outage) isJustOver() bool {
	seen := o.seen.Load()
	return seen != nil && time.Since(*seen) < settleFor
}
