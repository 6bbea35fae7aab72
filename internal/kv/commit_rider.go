package kv

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// A Rider is a write that goes with the first commit that succeeds under some context, as an audit entry goes with its change.
type Rider struct {
	Write   Write
	carried atomic.Bool
}

type riderKey struct{}

// WithRider returns a context whose commits carry it. With nil they carry none.
func WithRider(ctx context.Context, r *Rider) context.Context {
	return context.WithValue(ctx, riderKey{}, r)
}

// Carried reports whether it is known to have been committed.
func (r *Rider) Carried() bool { return r.carried.Load() }

// commitWith sends the rider ahead if the commit has no room for it. It leaves it behind if etcd is full, which deletes must be able to mend.
func (c *Committer) commitWith(ctx context.Context, r *Rider, writes []Write) (int64, error) {
	revision, err := c.commit(ctx, append(slices.Clip(writes), r.Write))
	switch {
	case err == nil:
		r.carried.Store(true)
	case errors.Is(err, check.ErrTooLarge):
		if _, err := c.commit(ctx, []Write{r.Write}); err != nil && !errors.Is(err, rpc.ErrNoSpace) {
			return 0, err
		}
		return c.commit(ctx, writes)
	case errors.Is(err, rpc.ErrNoSpace) && !errors.Is(err, ErrUnknown):
		return c.commit(ctx, writes)
	}
	return revision, err
}
