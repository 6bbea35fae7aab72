package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/store"
)

// A waiter says how to wait for one kind of thing.
type waiter[Out any] struct {
	noun     string
	hasEnded func(Out) bool
	status   func(Out) string
	// finish prints it, and fails unless it has succeeded.
	finish func(Out) error
}

// outagePatience is for how long a wait sits out a restart of its server, or of etcd.
const outagePatience = 30 * time.Second

const longestPoll = 20 * time.Second

// nextPoll is short where someone watches, but an answer can cost a read of the whole queue.
func nextPoll(cost time.Duration) time.Duration {
	if terminal() == nil {
		return longestPoll
	}
	return min(max(time.Second, 4*cost), longestPoll)
}

// repeatPoll calls a long poll for as long as that asks for it. Once it has had an answer, it sits out a restart.
func repeatPoll(ctx context.Context, poll func() (again bool, _ error)) error {
	var answered time.Time
	for {
		again, err := poll()
		switch {
		case errors.Is(err, store.ErrUnavailable) && time.Since(answered) < longestPoll+outagePatience && backoff.Sleep(ctx, time.Second):
		case err != nil || !again:
			return err
		default:
			answered = time.Now()
		}
	}
}

// waitCommand repeats a long poll until its answer has ended.
func waitCommand[In, Out any](a *app, use, short string, op api.Operation[In, Out], w waiter[Out]) *cobra.Command {
	var timeout api.Duration
	cmd := command(use, short, func(ctx context.Context, in In) error {
		began := time.Now()
		line := newStatusLine(terminal())
		defer line.clear()
		var answered time.Time
		var cost time.Duration
		for poll := time.Duration(0); ; poll = nextPoll(cost) { // the first only shows that there is something to wait for
			if timeout > 0 {
				poll = max(min(poll, time.Duration(timeout)-time.Since(began)), 0)
			}
			if err := field.Find(field.Of(&in), "timeout").Set(poll.String()); err != nil {
				return err
			}
			asked := time.Now()
			out, err := ask(ctx, a, op, in)
			isLate := timeout > 0 && time.Since(began) >= time.Duration(timeout)

			switch {
			case errors.Is(err, store.ErrUnavailable) && time.Since(answered) < poll+outagePatience && !isLate && backoff.Sleep(ctx, time.Second):
				line.show("no answer just now")
				continue
			case err != nil:
				return err
			case w.hasEnded(out):
				line.clear()
				return w.finish(out)
			case isLate:
				return fmt.Errorf("wait for %s %q: it has no outcome after %v", w.noun, nameOf(in), time.Duration(timeout))
			}
			if poll > 0 {
				line.show(w.status(out))
			}
			answered = time.Now()
			cost = answered.Sub(asked) - poll
		}
	}, "timeout")
	cmd.Flags().TextVar(&timeout, "timeout", timeout, "give up after this `duration`; 0s means never")
	return cmd
}
