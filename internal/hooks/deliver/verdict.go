package deliver

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/stamp"
)

// statusGone is the answer by which a receiver asks for no more calls.
const statusGone = 410

// MaxRetryAfter bounds the wait that a receiver can ask for.
const MaxRetryAfter = time.Hour

// A Verdict is what a call came to.
type Verdict struct {
	schema.Attempt
	// RetryAfter is the wait that the receiver asked for, or zero.
	RetryAfter time.Duration
	// Blocked says that this process could not make the call at all. Excerpt says why.
	Blocked bool
	// Aborted says that this process ended the call, because its term or grace period was over.
	Aborted bool
}

// An Effect is what a verdict led to, for the log.
type Effect struct {
	// Failures is how often the event has now failed, or zero if this call does not count.
	Failures int
	// NewlyBlocked says that this was the first call in a row that could not be made.
	NewlyBlocked bool
}

// Answered takes in the verdict on a call. A failure is not held against the event if this
// process ended the call, or the webhook has been edited since the call began.
func (d *Deliverer) Answered(call *Call, v Verdict, now Time) Effect {
	t := call.track
	number := call.Message.Number
	d.calling--
	if t.calls[number] != call {
		return Effect{} // it was cut off
	}
	delete(t.calls, number)
	edited := call.generation != d.hook.Generation
	if v.Aborted && !v.Succeeded() || v.Blocked && edited {
		return Effect{}
	}
	if v.Blocked {
		return Effect{NewlyBlocked: d.callBlocked(v.Excerpt, now)}
	}

	d.block = block{reached: true}
	d.health.record(v.Attempt, d.hook.Generation, &d.settings)
	t.changed = true
	switch {
	case v.Succeeded():
		t.finish(number)
		t.delivered++
	case !edited:
		return Effect{Failures: d.fail(call, v, now.Wall)}
	}
	return Effect{}
}

// fail decides what follows a failed attempt, and returns how many the event has had. That is
// saved before the next call, so that limits hold across handovers.
func (d *Deliverer) fail(call *Call, v Verdict, now stamp.Time) (failures int) {
	t := call.track
	event := call.Message.Event
	settings := &d.settings
	open := t.Find(event.Number)
	givenUp := open == nil // by someone else, during the call
	if givenUp {
		open = &schema.OpenEvent{}
	}
	open.Failures++
	open.Since = cmp.Or(open.Since, now)
	failures = open.Failures
	d.health.FailingSince = cmp.Or(d.health.FailingSince, now)
	d.unsaved.urgent = true

	outOfAttempts := settings.MaxAttempts > 0 && failures >= settings.MaxAttempts
	switch {
	case v.Code == statusGone:
		d.unsaved.disable = "the receiver answered 410 Gone"
	case d.reached(d.health.FailingSince.Add(settings.DisableAfter), now):
		failingFor := now.Sub(d.health.FailingSince).Round(time.Second)
		d.unsaved.disable = fmt.Sprintf("every call has failed for %v; the last: %s", failingFor, v.Summary())
	case !givenUp && (outOfAttempts || d.reached(open.Since.Add(settings.MaxAge), now)):
		d.health.GivenUpInARow++
		d.lose(t, schema.Loss{
			First:    event.Number,
			Last:     event.Number,
			Reason:   schema.Exhausted,
			ID:       event.ID,
			Type:     event.Type,
			Attempts: failures,
			Error:    v.Summary(),
		})
		t.finish(event.Number)
		return failures
	case v.RetryAfter > 0:
		open.Due = now.Add(max(v.RetryAfter, settings.Backoff))
	default:
		open.Due = now.Add(d.cfg.Backoff(failures, settings.Backoff, settings.MaxBackoff))
	}
	if givenUp {
		d.pace.nextCall = max(d.pace.nextCall, open.Due)
	}
	if len(t.Open) >= settings.Parallel {
		t.fetched = nil // the track may be stuck for hours, and should hold no payloads
	}
	return failures
}

// reached reports whether a limit on failing has been reached. One that was long past when the
// term began counts only after [stamp.Probation].
func (d *Deliverer) reached(limit, now stamp.Time) bool {
	d.cfg.Began = min(d.cfg.Began, now) // the clock may have been set back
	if d.cfg.Began.FarAfter(limit) {
		limit = d.cfg.Began.Add(stamp.Probation)
	}
	return limit <= now
}

func (d *Deliverer) lose(t *track, losses ...schema.Loss) {
	if len(losses) == 0 {
		return
	}
	t.losses = append(t.losses, losses...)
	t.changed = true
	d.unsaved.urgent = true
}
