package kv

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/telemetry"
)

// A Committer applies guarded writes. It is safe for concurrent use. Commits that arrive while
// a request is in flight wait in its queue, and then share the next request.
type Committer struct {
	conn      *conn
	cfg       Config
	reader    *Reader
	feeds     *Feeds
	queue     queue
	deadlines deadlines
	answers   atomic.Int64
}

func (c *Committer) startLanes() {
	id := Nonce()
	for n := range lanes {
		c.queue.wake[n] = wake.New()
	}
	for n := range lanes {
		c.conn.process.Go(newLane(c, id, n).run)
	}
}

// Answers counts the requests that etcd has answered. While it grows, etcd is up.
func (c *Committer) Answers() int64 { return c.answers.Load() }

// Commit applies all the writes at one revision, which it returns, or none of
// them. Unless its error matches [ErrUnknown], it is certain that none applied.
func (c *Committer) Commit(ctx context.Context, writes ...Write) (int64, error) {
	if err := c.conn.process.Err(); err != nil {
		return 0, err
	}
	if len(writes) == 0 {
		return 0, check.Refuse("the commit has no writes")
	}
	if r, _ := ctx.Value(riderKey{}).(*Rider); r != nil && !r.Carried() {
		return c.commitWith(ctx, r, writes)
	}
	return c.commit(ctx, writes)
}

// send commits writes of which none is a draft.
func (c *Committer) send(ctx context.Context, writes []Write) (int64, error) {
	tx, err := c.newTxn(mergeClaims(countTogether(writes)), telemetry.Carry(ctx))
	deadline := c.deadlines.next(c.conn.process.Timeout)
	for err == nil {
		result := c.submit(ctx, deadline, newPendingCommit(tx))
		if result.err != nil {
			return 0, fmt.Errorf("%s: %w", subject(writes), result.err)
		}
		if result.failedGuards == nil {
			return result.revision, nil
		}
		tx, err = c.afterRefusal(ctx, tx, result)
	}
	return 0, err
}

// afterRefusal returns the txn to send next, if the guards that failed allow another try. They do
// for a claim that has changed hands, and for a seed that has come or gone.
func (c *Committer) afterRefusal(ctx context.Context, tx *txn, r result) (*txn, error) {
	if writes := tx.rebuilt(r.failedGuards); writes != nil {
		return c.newTxn(writes, tx.trace)
	}
	refusal := tx.refusal(r.failedGuards, r.revision)
	if refusal == nil {
		return tx, nil
	}
	c.conn.process.Log.Debug("commit refused", zap.Error(refusal), zap.Int64("revision", r.revision))
	if errors.Is(refusal, ErrFenced) {
		c.conn.process.Telemetry.Fenced(ctx)
	}
	return nil, refusal
}

// subject is the write by which a whole commit is named: the first that changes
// something.
func subject(writes []Write) Write {
	for _, w := range writes {
		if len(w.Ops) > 0 {
			return w
		}
	}
	return writes[0]
}

func (c *Committer) submit(ctx context.Context, deadline <-chan struct{}, p *pendingCommit) result {
	if ctx.Err() != nil {
		return result{err: fmt.Errorf("not applied: %w", rpc.Ended(ctx))}
	}
	c.queue.push(p)
	select {
	case r := <-p.done:
		return r
	case <-ctx.Done():
	case <-c.conn.process.Context().Done():
	case <-deadline:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 0)
		defer cancel()
	}
	sent, lastErr := c.queue.withdraw(p)
	select {
	case r := <-p.done:
		return r
	default:
	}
	why := c.conn.process.Err()
	if why == nil {
		why = rpc.GaveUp(ctx, lastErr)
	}
	if sent {
		return result{err: fmt.Errorf("%w: %w", ErrUnknown, why)}
	}
	return result{err: fmt.Errorf("not applied: %w", why)}
}

// CommitWithRetry repeats a commit until etcd gives a verdict on it or ctx ends. The
// writes must break one of their own guards by applying; a refusal may then mean
// that an earlier try went through.
func (c *Committer) CommitWithRetry(ctx context.Context, writes ...Write) (int64, error) {
	return RetryTransient(ctx, c.conn.process.Log, func() (int64, error) { return c.Commit(ctx, writes...) })
}
