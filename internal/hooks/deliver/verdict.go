package deliver

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/payload"
)

// The answers by which a receiver asks for no more calls, or for smaller ones.
const (
	statusGone     = 410
	statusTooLarge = 413
)

// MaxRetryAfter bounds the wait that a receiver can ask for.
const MaxRetryAfter = time.Hour

// A Verdict is what a call came to.
type Verdict struct {
	schema.Attempt
	// CallID is the id of an envelope.
	CallID string
	// RetryAfter is the wait that the receiver asked for, or zero.
	RetryAfter time.Duration
	// Blocked says that this process could not make the call at all. Excerpt says why.
	Blocked bool
	// Aborted says that this process ended the call, because its term or grace period was over.
	Aborted bool
}

// An Effect is what a verdict led to, for the log.
type Effect struct {
	// Failures is how often the call has now failed, or zero if this call does not count.
	Failures int
	// NewlyBlocked says that this was the first call in a row that could not be made.
	NewlyBlocked bool
}

// Answered takes in the verdict on a call. A failure is not held against its events if this
// process ended the call, or the webhook has been edited since the call began.
func (d *Deliverer) Answered(call *Call, v Verdict, now Time) Effect {
	if !v.Blocked {
		d.addToLog(call, &v)
	}
	edited := call.generation != d.hook.Generation
	if !d.ended(call) || v.Aborted && !v.Succeeded() || v.Blocked && edited {
		return Effect{}
	}
	if v.Blocked {
		return Effect{NewlyBlocked: d.callBlocked(v.Excerpt, now)}
	}

	t := call.track
	d.block = block{reached: true}
	d.health.record(v.Attempt, d.hook.Generation, &d.settings)
	t.changed = true
	switch {
	case v.Succeeded():
		d.succeed(call)
		return Effect{}
	case edited:
		return Effect{}
	}
	if v.RetryAfter > 0 {
		// That is about the receiver, so it holds for every event, and even if these are given up.
		d.pace.notBefore = max(d.pace.notBefore, now.Wall.Add(v.RetryAfter))
		d.unsaved.urgent = true
	}
	if v.Code == statusTooLarge && len(call.Messages) > 1 {
		d.tooLarge(call)
		return Effect{}
	}
	return Effect{Failures: d.fail(call, v, now.Wall)}
}

// open returns what is left of a call: nothing, if someone else gave all its events up meanwhile.
func (c *Call) open() (_ *schema.OpenCall, left []schema.Message) {
	open := c.track.Find(c.last())
	if open == nil {
		return nil, nil
	}
	return open, c.Messages[len(c.Messages)-open.Size():]
}

func (d *Deliverer) succeed(call *Call) {
	t := call.track
	if open, left := call.open(); open != nil {
		t.finish(open)
		t.recover(len(left))
	}
}

// tooLarge splits a call, which uses up no attempt. The calls that follow are no larger than its halves.
func (d *Deliverer) tooLarge(call *Call) {
	d.callBytes = min(d.callBytes, callSize(call.Messages)/2)
	open, left := call.open()
	for _, m := range left {
		call.track.buffer.add(m)
	}
	if len(left) > 1 {
		call.track.splitInHalf(open, left)
	}
}

// fail decides what follows a failed attempt, and returns how many the call has had. That is
// saved before the next call, so that limits hold across handovers. If order is by key, hundreds of
// calls can be failing, and the cursor is large: a failure then waits for the next save, or its own retry.
func (d *Deliverer) fail(call *Call, v Verdict, now stamp.Time) (failures int) {
	t := call.track
	settings := &d.settings
	open, left := call.open()
	givenUp := open == nil
	if givenUp {
		open = &schema.OpenCall{}
	}
	open.Failures++
	open.Since = cmp.Or(open.Since, now)
	failures = open.Failures
	othersSucceed := d.health.FailingSince == 0 || d.health.LastSuccess > open.Since
	d.health.FailingSince = cmp.Or(d.health.FailingSince, now)

	outOfAttempts := settings.MaxAttempts > 0 && failures >= settings.MaxAttempts
	// One key must not cost the others their events, so only a call with one key is given up.
	mixed := settings.OrderedByKey && !givenUp && mixesKeys(left)
	splits := mixed && t.maySplit(open, othersSucceed, settings)
	switch {
	case v.Code == statusGone:
		d.unsaved.disable = "the receiver answered 410 Gone"
	case d.reached(d.health.FailingSince.Add(settings.DisableAfter), now):
		failingFor := now.Sub(d.health.FailingSince).Round(time.Second)
		d.unsaved.disable = fmt.Sprintf("every call has failed for %v; the last: %s", failingFor, payload.Redact(v.Summary()))
	case !givenUp && !mixed && (outOfAttempts || d.reached(open.Since.Add(settings.MaxAge), now)):
		d.exhaust(t, open, left, v)
		return failures
	case splits && othersSucceed: // most of its events have nothing to wait for
		open.Due = now.Add(max(v.RetryAfter, d.cfg.Backoff(1, settings.Backoff, settings.MaxBackoff)))
	default:
		open.Due = now.Add(max(v.RetryAfter, d.cfg.Backoff(failures, settings.Backoff, settings.MaxBackoff)))
	}
	d.unsaved.urgent = d.unsaved.urgent || !settings.OrderedByKey || d.unsaved.disable != ""
	d.unsaved.before = stamp.Earliest(d.unsaved.before, open.Due)
	if givenUp {
		d.inheritBackOff(open.Due)
		return failures
	}
	for _, key := range open.Keys {
		for _, number := range t.Held[key] {
			t.buffer.drop(number) // it may now wait for hours
		}
	}
	if splits {
		t.splitByKey(open, left)
	}
	return failures
}

// exhaust gives up the events of a call that has had its last attempt.
func (d *Deliverer) exhaust(t *track, open *schema.OpenCall, messages []schema.Message, v Verdict) {
	loss := schema.LossOf(open.Events(), schema.Exhausted)
	loss.Attempts = open.Failures
	loss.Error = v.Summary()
	if len(messages) == 1 {
		loss.ID = messages[0].ID
		loss.Type = messages[0].Type
	}
	d.health.GivenUpInARow += loss.Count()
	d.lose(t, loss)
	t.finish(open)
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
	for _, l := range losses {
		l.Again = t.isRetry
		t.losses = append(t.losses, l)
	}
	t.changed = true
	d.unsaved.urgent = true
}
