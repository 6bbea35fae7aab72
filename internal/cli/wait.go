package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/field"
)

// A waiter says how to wait for one kind of thing.
type waiter[Out any] struct {
	noun     string
	hasEnded func(Out) bool
	status   func(Out) string
	// finish prints it, and fails unless it has succeeded.
	finish func(Out) error
}

// waitCommand repeats a long poll until its answer has ended.
func waitCommand[In, Out any](a *app, use, short string, op api.Operation[In, Out], w waiter[Out]) *cobra.Command {
	var timeout api.Duration
	cmd := command(use, short, func(ctx context.Context, in In) error {
		began := time.Now()
		line := newStatusLine(terminal())
		defer line.clear()
		var cost time.Duration
		for {
			poll := 20 * time.Second
			if terminal() != nil {
				poll = max(time.Second, 4*cost) // an answer can cost a read of the whole queue
			}
			if timeout > 0 {
				poll = min(poll, time.Duration(timeout)-time.Since(began))
			}
			if err := field.Find(field.Of(&in), "timeout").Set(max(poll, 0).String()); err != nil {
				return err
			}
			asked := time.Now()
			out, err := ask(ctx, a, op, in)
			cost = time.Since(asked) - poll

			switch {
			case err != nil:
				return err
			case w.hasEnded(out):
				line.clear()
				return w.finish(out)
			case timeout > 0 && time.Since(began) >= time.Duration(timeout):
				return fmt.Errorf("wait for %s %q: it has no outcome after %v", w.noun, nameOf(in), time.Duration(timeout))
			}
			line.show(w.status(out))
		}
	}, "timeout")
	cmd.Flags().TextVar(&timeout, "timeout", timeout, "give up after this `duration`; 0s means never")
	return cmd
}
