package webhook

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// A LogEntry is what one call came to, for one of its events.
type LogEntry struct {
	// Attempt has the event's number.
	Attempt
	// ID and Type are the event's.
	ID, Type string
	// CallID is the webhook-id of a call of many events. A call of one has that event's id.
	CallID string
	// Replay says that the event was being sent again on request.
	Replay bool
}

// A CallOutcome is how a call ended.
type CallOutcome string

// The outcomes.
const (
	CallSucceeded CallOutcome = "succeeded"
	CallFailed    CallOutcome = "failed"
)

// A LogFilter selects entries of a delivery log. The zero value selects all.
type LogFilter struct {
	// ID is that of an event, or of a call of many.
	ID string
	// Type is a pattern, as in [Spec.Types].
	Type    string
	Outcome CallOutcome
	// Since and Until bound when the call began, both included.
	Since, Until time.Time
}

func (f LogFilter) check() (err error) {
	if f.Outcome != "" && f.Outcome != CallSucceeded && f.Outcome != CallFailed {
		err = fmt.Errorf("the outcome is %.40q, and must be %s or %s", f.Outcome, CallSucceeded, CallFailed)
	}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		err = errors.Join(err, errors.New("the times run backwards: Until is before Since"))
	}
	return check.Invalid(errors.Join(err, check.OptionalName("the id", f.ID), check.OptionalName("the type", f.Type)))
}

func (f LogFilter) matches(e *LogEntry) bool {
	return (f.ID == "" || f.ID == e.ID || f.ID == e.CallID) &&
		(f.Type == "" || schema.Patterns{f.Type}.Matches(e.Type)) &&
		(f.Outcome == "" || e.Succeeded() == (f.Outcome == CallSucceeded)) &&
		!e.Time.Before(f.Since) &&
		(f.Until.IsZero() || !e.Time.After(f.Until))
}

// Log yields the webhook's delivery log, the call that ended last first. An error ends it.
//
// The log is saved with the cursor, so it trails the calls by up to half a second. A leader
// that crashes leaves out the calls since its last save, whose events are then sent
// again. [Spec.LogCount] and [Spec.LogBytes] bound it.
func (w Ref) Log(ctx context.Context, f LogFilter) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		const verb = "read the log of"
		err := f.check()
		if err == nil {
			_, err = w.read(ctx)
		}
		if err != nil {
			yield(LogEntry{}, w.wrap(verb, err))
			return
		}
		for line, err := range w.stored().ScanLog(ctx, w.r.db.Reader(), 0) {
			entry := newLogEntry(line)
			if (err != nil || f.matches(&entry)) && !yield(entry, w.wrap(verb, err)) {
				return
			}
		}
	}
}

func newLogEntry(l schema.LogLine) LogEntry {
	return LogEntry{
		Attempt: Attempt{
			Number:   l.Number,
			Time:     l.Time.Time(),
			Duration: time.Duration(l.Duration),
			Code:     l.Code,
			Excerpt:  l.Excerpt,
			Events:   l.Events,
		},
		ID:     l.ID,
		Type:   l.Type,
		CallID: l.CallID,
		Replay: l.Replay,
	}
}
