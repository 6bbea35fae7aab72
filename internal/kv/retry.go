package kv

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// RetryTransient repeats call for as long as its error is [Transient] and ctx is live.
func RetryTransient[T any](ctx context.Context, log *zap.Logger, call func() (T, error)) (T, error) {
	var retries backoff.Loop
	for {
		value, err := call()
		if !Transient(err) || !retries.Wait(ctx) {
			return value, err
		}
		log.Debug("trying again", zap.Error(err))
	}
}

// RetryOnConflict repeats a read and the commit that depends on it, for as long as that
// fails with [ErrConflict], but not with a [Stale], and ctx is live.
func RetryOnConflict(ctx context.Context, try func() error) error {
	var retries backoff.Loop
	for {
		err := try()
		if _, stale := errors.AsType[Stale](err); stale || !errors.Is(err, ErrConflict) {
			return err
		}
		if !retries.Wait(ctx) {
			return fmt.Errorf("%w: %w", rpc.Ended(ctx), err)
		}
	}
}
