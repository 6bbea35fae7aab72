package kv

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// Wait returns once the first listing and every change up to revision have been
// applied.
func (f *Feed) Wait(ctx context.Context, revision int64) error { return f.wait(ctx, revision, true) }

// Expect is [Feed.Wait] for a revision that probably changed the span, and so will
// come without asking.
func (f *Feed) Expect(ctx context.Context, revision int64) error { return f.wait(ctx, revision, false) }

func (f *Feed) wait(ctx context.Context, revision int64, ask bool) error {
	expired := ctx.Err() != nil
	for n := 1; ; n++ {
		moved, err := f.want(max(revision, 1), ask)
		if moved == nil {
			return err
		}
		if expired {
			return fmt.Errorf("wait for revision %d of %q: %w", revision, f.span.Key, rpc.Ended(ctx))
		}
		f.checkQuiet(ctx)
		again := time.NewTimer(backoff.Ceiling(n, reaskAfter, 500*time.Millisecond))
		select {
		case <-moved:
		case <-again.C:
			ask = true
		case <-ctx.Done():
			return fmt.Errorf("wait for revision %d of %q: %w", revision, f.span.Key, rpc.GaveUp(ctx, nil))
		}
		again.Stop()
	}
}

// CatchUp waits, for at most the store's timeout, until all that happened before
// the call has been applied.
func (f *Feed) CatchUp(ctx context.Context) error {
	ctx, cancel := rpc.WithTimeout(ctx, f.conn.process.Timeout)
	defer cancel()
	now, err := f.feeds.reader.Now(ctx)
	if err != nil {
		return err
	}
	return f.Wait(ctx, now)
}

// etcd drops progress requests silently, so they are repeated.
const reaskAfter = 10 * time.Millisecond

// want returns nil if the wait for revision is over. Otherwise it asks etcd how
// far the watch has got, since a quiet span gives no sign of that.
func (f *Feed) want(revision int64, ask bool) (<-chan struct{}, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch now := time.Now(); {
	case f.revision >= revision && !f.conn.restoredSince(f.listed):
		return nil, nil
	case f.err != nil:
		return nil, f.err
	case f.watch == nil, !ask, f.checking:
	case !f.unansweredSince.IsZero() && now.Sub(f.unansweredSince) > f.conn.process.Timeout/4:
		f.watch.abandon()
	case revision > f.asked && f.unansweredSince.IsZero(), now.Sub(f.askedAt) >= reaskAfter:
		if f.unansweredSince.IsZero() {
			f.unansweredSince = now
		}
		f.asked = revision
		f.askedAt = now
		f.watch.askProgress()
	}
	if f.moved == nil {
		f.moved = make(chan struct{})
	}
	return f.moved, nil
}

// A quietPeriod says that a span was the same at two revisions.
type quietPeriod struct {
	from, to int64
	// watch is the one that was open before the read. If that has broken since, etcd may
	// have been restored, and the period is void.
	watch *watch
}

// checkQuiet stands in for progress requests that have gone unanswered for a while. A gRPC
// proxy drops them all, and etcd drops them while any watch of the stream lags.
//
// If no key of the span was written after the feed's revision, and it has as many keys as it
// had then, it is unchanged.
func (f *Feed) checkQuiet(ctx context.Context) {
	period, keys, due := f.beginQuietCheck()
	if !due {
		return
	}
	defer f.endQuietCheck()
	read := f.span.read(0)
	request := read.GetRequestRange()
	request.MinModRevision = period.from + 1
	request.Limit = 1
	request.KeysOnly = true
	replies, now, err := f.feeds.reader.readAll(ctx, []*pb.RequestOp{read})
	if err != nil || firstEntry(replies[0]).Exists() || replies[0].GetResponseRange().GetCount() != keys {
		return // the wait goes on
	}
	period.to = max(period.from, now)
	select {
	case f.quiet <- period:
	default:
	}
}

// beginQuietCheck lets one waiter at a time check. The read loads the whole span inside etcd,
// so a larger span waits longer for the cheap answer.
func (f *Feed) beginQuietCheck() (period quietPeriod, keys int64, due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wait := min(100*time.Millisecond+time.Duration(f.size)*10*time.Microsecond, f.conn.process.Timeout/16)
	if f.checking || f.unansweredSince.IsZero() || time.Since(f.unansweredSince) < wait || time.Since(f.checkedAt) < wait {
		return quietPeriod{}, 0, false
	}
	f.checking = true
	return quietPeriod{from: f.revision, watch: f.watch}, f.size, true
}

func (f *Feed) endQuietCheck() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checking = false
	f.checkedAt = time.Now()
}
