package kv

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/telemetry"
)

// Commit applies all the writes at one revision, which it returns, or none of
// them. Unless its error matches [ErrUnknown], it is certain that none applied.
func (db *DB) Commit(ctx context.Context, writes ...Write) (int64, error) {
	if err := db.Err(); err != nil {
		return 0, err
	}
	if len(writes) == 0 {
		return 0, check.Refuse("the commit has no writes")
	}
	u, err := db.newUnit(writes, telemetry.Carry(ctx))
	if err != nil {
		return 0, err
	}
	for deadline := db.deadlines.next(db.cfg.Timeout); ; {
		result := db.submit(ctx, deadline, newTicket(u))
		if result.err != nil {
			return 0, fmt.Errorf("%s: %w", subject(writes), result.err)
		}
		if result.breaches == nil {
			return result.revision, nil
		}
		if refusal := u.refusal(result.breaches, result.revision); refusal != nil {
			db.Log().Debug("commit refused", zap.Error(refusal), zap.Int64("revision", result.revision))
			if errors.Is(refusal, ErrFenced) {
				db.metrics.Fenced(ctx)
			}
			return 0, refusal
		}
	}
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

func (db *DB) submit(ctx context.Context, deadline <-chan struct{}, t *ticket) result {
	if ctx.Err() != nil {
		return result{err: fmt.Errorf("not applied: %w", rpc.Ended(ctx))}
	}
	db.commits.push(t)
	select {
	case r := <-t.done:
		return r
	case <-ctx.Done():
	case <-db.ctx.Done():
	case <-deadline:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 0)
		defer cancel()
	}
	sent, trouble := db.commits.withdraw(t)
	select {
	case r := <-t.done:
		return r
	default:
	}
	why := db.Err()
	if why == nil {
		why = rpc.GaveUp(ctx, trouble)
	}
	if sent {
		return result{err: fmt.Errorf("%w: %w", ErrUnknown, why)}
	}
	return result{err: fmt.Errorf("not applied: %w", why)}
}

// Insist repeats a commit until etcd gives a verdict on it or ctx ends. The
// writes must break one of their own guards by applying; a refusal may then mean
// that an earlier try went through.
func (db *DB) Insist(ctx context.Context, writes ...Write) (int64, error) {
	return Persist(ctx, db, func() (int64, error) { return db.Commit(ctx, writes...) })
}

// Persist repeats call for as long as its error is [Passing] and ctx is live.
func Persist[T any](ctx context.Context, db *DB, call func() (T, error)) (T, error) {
	var pace backoff.Loop
	for {
		value, err := call()
		if !Passing(err) || !pace.Wait(ctx) {
			return value, err
		}
		db.Log().Debug("trying again", zap.Error(err))
	}
}

// Retry repeats a read and the commit that depends on it, for as long as that
// fails with [ErrConflict] and ctx is live.
func Retry(ctx context.Context, try func() error) error {
	var pace backoff.Loop
	for {
		err := try()
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if !pace.Wait(ctx) {
			return fmt.Errorf("%w: %w", rpc.Ended(ctx), err)
		}
	}
}
