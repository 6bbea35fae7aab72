package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
)

// withTimeout gives a command that waits the flag --timeout.
func withTimeout(cmd *cobra.Command, timeout *wire.Duration) *cobra.Command {
	cmd.Flags().TextVar(timeout, "timeout", *timeout, "give up after this `duration`; 0s means never")
	return cmd
}

// await calls wait, but does not sit out an outage, as the library would. what is the thing that it waits for.
func await[T any](ctx context.Context, st *store.Store, what string, timeout wire.Duration, progress status, wait func(context.Context) (T, error)) (T, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(timeout), fmt.Errorf("it has no outcome after %v", time.Duration(timeout)))
		defer cancel()
	}
	var checking sync.WaitGroup
	defer checking.Wait()
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	checking.Go(func() {
		for backoff.Sleep(waiting, time.Second) {
			if err := st.Check(waiting); err != nil {
				stop(err)
			}
		}
	})
	result, err := withProgress(waiting, progress, wait)
	if err != nil && waiting.Err() != nil {
		err = fmt.Errorf("wait for %s: %w", what, context.Cause(waiting))
	}
	return result, err
}
