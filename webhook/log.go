package webhook

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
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
	// SkipArchive selects only among the entries that are in etcd, and so works while the archive does not.
	SkipArchive bool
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
// again. [Spec.LogCount] and [Spec.LogBytes] bound the part that is in etcd. An archive has the rest.
func (w Ref) Log(ctx context.Context, f LogFilter) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		const verb = "read the log of"
		err := f.check()
		var h schema.Hook
		if err == nil {
			h, err = w.read(ctx)
		}
		if err != nil {
			yield(LogEntry{}, w.wrap(verb, err))
			return
		}
		for line, err := range w.wholeLog(ctx, &h, f, 0) {
			entry := w.newLogEntry(ctx, line)
			if (err != nil || f.matches(&entry)) && !yield(entry, w.wrap(verb, err)) {
				return
			}
		}
	}
}

// wholeLog yields the pages in etcd that were written after a revision, and then what else the archive has that may match.
func (w Ref) wholeLog(ctx context.Context, h *schema.Hook, f LogFilter, after int64) iter.Seq2[schema.LogLine, error] {
	type identity struct {
		time   stamp.Time
		number int64
	}
	return func(yield func(schema.LogLine, error) bool) {
		yielded := map[identity]bool{}
		for line, err := range w.stored().ScanLog(ctx, w.r.db.Reader(), after) {
			yielded[identity{time: line.Time, number: line.Number}] = true
			if !yield(line, err) || err != nil {
				return
			}
		}
		if f.SkipArchive {
			return
		}
		archive, err := history.Find(ctx, w.r.db)
		calls := seq.Of[history.Call](nil, err)
		if archive != nil {
			query := history.CallQuery{Webhook: w.name, Since: h.Incarnation, ID: f.ID, OnlyFailed: f.Outcome == CallFailed, From: stamp.Of(f.Since), To: stamp.Of(f.Until)}
			calls = archive.Calls(ctx, query)
		}
		for call, err := range calls {
			line, _, corrupt := lossless.Decode[schema.LogLine](call.Line)
			isNew := corrupt == nil && !yielded[identity{time: call.Time, number: call.Number}]
			if (err != nil || isNew) && !yield(line, err) {
				return
			}
		}
	}
}

func (w Ref) newLogEntry(ctx context.Context, l schema.LogLine) LogEntry {
	return LogEntry{
		Attempt: Attempt{
			Number:   l.Number,
			Time:     l.Time.Time(),
			Duration: time.Duration(l.Duration),
			Code:     l.Code,
			Excerpt:  w.r.unquote(ctx, l.Excerpt),
			Events:   l.Events,
		},
		ID:     l.ID,
		Type:   l.Type,
		CallID: l.CallID,
		Replay: l.Replay,
	}
}

// unquote opens the receivers' answers in a text. Without the key it has "[encrypted]" for each.
func (r *Registry) unquote(ctx context.Context, text string) string {
	return r.payloads().AnyOpener(ctx).Quotes(text)
}
