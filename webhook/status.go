package webhook

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Status is how a webhook is doing. Times are in UTC, and zero if there is none.
type Status struct {
	// Info is the webhook as it is now.
	Info Info
	// Fresh says that Info is in effect: a leader has taken up its generation or, if it is
	// paused or disabled, there is no leader any more. Generation is the one that a
	// leader last ran.
	Fresh      bool
	Generation int64
	// Leader is the leader's node name, and Token its term's, or both are zero.
	Leader string
	Token  int64

	// Cursor is the number up to which every event is finished, as last saved. Lag
	// is how many have been published since, of any type.
	Cursor, Lag int64
	// Held is how many events wait behind an earlier one of their ordering key. HeldFull says
	// that so many wait that the webhook starts no new event: see [Spec.OrderedByKey].
	Held     int64
	HeldFull bool
	// NextAttempt is when the event after Cursor is tried again, if it has failed, or
	// when a pause that the receiver asked for ends.
	NextAttempt time.Time
	// Replays is how many replays are waiting or under way.
	Replays int64
	// GivenUp counts all events that were ever given up: see [Ref.GivenUp]. One that is
	// retried and given up again counts once. Recovered is how many of them a retry has finished.
	GivenUp, Recovered int64
	// GivenUpInARow is how many have used up their attempts since the last success or edit.
	GivenUpInARow int64
	// WaitingSince is when the event after Cursor got its number, if it has one.
	WaitingSince time.Time
	// Blocked says why the leader cannot make a call at all, or is empty. Its AllowNets do not
	// cover the address, its proxy is down, or the secrets are damaged. No attempt is used up.
	Blocked string

	LastSuccess time.Time
	// Failing says what is wrong, or is empty: the last call failed, some event waits for a
	// retry, or events were given up in the last hour, not by hand, and have not been retried.
	// FailingSince is when that began.
	Failing      string
	FailingSince time.Time
	// Attempts is the last ten, oldest first.
	Attempts []Attempt
}

// An Attempt is one call.
type Attempt struct {
	// Number is the event's, or the first event's, or zero for a test.
	Number   int64
	Time     time.Time
	Duration time.Duration
	// Code is the answer's status, or zero if there was none.
	Code int
	// Excerpt is up to 256 bytes of the answer's body, or of the error if there was no
	// answer. What the receiver echoes of the URL, the headers and the secrets is blanked out.
	Excerpt string
	// Events is how many the call's envelope had, or zero if it had none.
	Events int
}

// Succeeded reports whether the answer was a 2xx.
func (a Attempt) Succeeded() bool { return a.Code/100 == 2 }

func newAttempt(a schema.Attempt) Attempt {
	return Attempt{Number: a.Number, Time: a.Time.Time(), Duration: a.Duration, Code: a.Code, Excerpt: a.Excerpt, Events: a.Events}
}

// Status reads the webhook's status.
func (w Ref) Status(ctx context.Context) (Status, error) {
	if err := w.check(); err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	statuses, err := w.r.readStatuses(ctx, []Ref{w})
	if err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	return statuses[0].Status, statuses[0].err
}

// Statuses is [Ref.Status] for each webhook that matches, in the order of their names,
// in far fewer reads. A corrupt one has its name, and an error that matches
// [store.ErrCorrupt]. Any other error ends the listing.
func (r *Registry) Statuses(ctx context.Context, f Filter) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		var names []string
		for h, err := range r.hooks(ctx, f) {
			if err != nil && !errors.Is(err, kv.ErrCorrupt) {
				yield(Status{}, err)
				return
			}
			names = append(names, h.Name)
			if len(names) < schema.TopicsPerRead {
				continue
			}
			if !r.yieldStatuses(ctx, names, yield) {
				return
			}
			names = nil
		}
		r.yieldStatuses(ctx, names, yield)
	}
}

// StatusesOf is [Registry.Statuses] for the named webhooks, in that order. It leaves out those that do not exist.
func (r *Registry) StatusesOf(ctx context.Context, names ...string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) { r.yieldStatuses(ctx, names, yield) }
}

// yieldStatuses reports whether the listing goes on.
func (r *Registry) yieldStatuses(ctx context.Context, names []string, yield func(Status, error) bool) bool {
	for names := range slices.Chunk(names, schema.TopicsPerRead) { // whose own keys fit one read too
		refs := make([]Ref, len(names))
		for i, name := range names {
			refs[i] = r.Webhook(name)
		}
		statuses, err := r.readStatuses(ctx, refs)
		if err != nil {
			yield(Status{}, fmt.Errorf("list the statuses of webhooks: %w", err))
			return false
		}
		for _, s := range statuses {
			if !errors.Is(s.err, kv.ErrNotFound) && !yield(s.Status, s.err) {
				return false
			}
		}
	}
	return true
}
