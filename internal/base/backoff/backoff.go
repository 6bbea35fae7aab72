// Package backoff spaces out repeated tries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Ceiling is the longest wait after the nth failure, counted from 1: first,
// doubled for each further failure, and at most limit.
func Ceiling(n int, first, limit time.Duration) time.Duration {
	d := min(first, limit)
	for failure := 1; failure < n && 0 < d && d < limit; failure++ {
		d += min(d, limit-d)
	}
	return d
}

// Delay is a random wait in the upper half of [Ceiling].
func Delay(n int, first, limit time.Duration) time.Duration {
	d := Ceiling(n, first, limit)
	return d - rand.N(d/2+1)
}

// A Loop paces one retry loop. Its waits stay short, so that work resumes soon
// after etcd returns. The zero value is ready to use.
type Loop struct{ failures int }

// Wait pauses after a failure, and reports whether ctx is still live.
func (l *Loop) Wait(ctx context.Context) bool {
	l.failures++
	return Sleep(ctx, Delay(l.failures, 10*time.Millisecond, time.Second))
}

// Reset forgets earlier failures.
func (l *Loop) Reset() { l.failures = 0 }

// Sleep pauses for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
