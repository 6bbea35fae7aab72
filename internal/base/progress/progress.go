// Package progress lets whoever starts a long action on many jobs see how far it is.
package progress

import (
	"context"
	"sync/atomic"
)

type key struct{}

// Into returns a context under which actions add to a count.
func Into(ctx context.Context, count *atomic.Int64) context.Context {
	return context.WithValue(ctx, key{}, count)
}

// Add counts jobs that an action has dealt with.
func Add(ctx context.Context, jobs int) {
	if count, watched := ctx.Value(key{}).(*atomic.Int64); watched {
		count.Add(int64(jobs))
	}
}

// Count is how many have been counted so far.
func Count(ctx context.Context) int {
	if count, watched := ctx.Value(key{}).(*atomic.Int64); watched {
		return int(count.Load())
	}
	return 0
}
