package wire

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A LogEntry is one line of a delivery log.
type LogEntry struct {
	Attempt
	ID     string `json:"id"`
	Type   string `json:"type"`
	CallID string `json:"call_id,omitempty"`
	Replay bool   `json:"replay,omitempty"`
}

// LogEntryOf converts one.
func LogEntryOf(e webhook.LogEntry, _ error) LogEntry {
	return LogEntry{Attempt: AttemptOf(e.Attempt), ID: e.ID, Type: e.Type, CallID: e.CallID, Replay: e.Replay}
}

// ParsePast reads a time with a zone, or a duration before now. It returns zero for no text.
func ParsePast(name, text string, now time.Time) (time.Time, error) {
	var ago Duration
	if text == "" {
		return time.Time{}, nil
	}
	if ago.UnmarshalText([]byte(text)) == nil && ago >= 0 {
		return now.Add(-time.Duration(ago)), nil
	}
	at, err := ParseTime(text)
	if err != nil {
		return at, check.Invalid(fmt.Errorf("%s is %.40q, and must be a duration before now such as 2h, or a time with a zone such as 2027-01-04T12:00:00Z", name, text))
	}
	return at, nil
}

// A Fate is what has become of an event at one webhook.
type Fate struct {
	Webhook  string            `json:"webhook"`
	State    webhook.FateState `json:"state"`
	Reason   webhook.Reason    `json:"reason,omitempty"`
	Attempts []LogEntry        `json:"attempts"`
}

// FateOf converts one.
func FateOf(f webhook.Fate, _ error) Fate {
	fate := Fate{Webhook: f.Webhook, State: f.State, Reason: f.Reason, Attempts: []LogEntry{}}
	for _, attempt := range f.Attempts {
		fate.Attempts = append(fate.Attempts, LogEntryOf(attempt, nil))
	}
	return fate
}

// FindEvent reads an event by its id. Without a topic, the id must be in only one.
func FindEvent(ctx context.Context, r *webhook.Registry, topic, id string) (Event, error) {
	if topic != "" {
		event, err := r.Topic(topic).Event(ctx, id)
		return EventOf(event, nil), err
	}
	events, err := r.FindEvents(ctx, id)
	switch {
	case err != nil:
		return Event{}, err
	case len(events) == 0:
		return Event{}, fmt.Errorf("event %.300q: %w: it was never published, or its topic no longer retains it", id, store.ErrNotFound)
	case len(events) > 1:
		return Event{}, check.Invalid(fmt.Errorf("%d topics have an event %q, such as %q and %q: name the topic", len(events), id, events[0].Topic, events[1].Topic))
	}
	return EventOf(events[0], nil), nil
}

// Fates yields an event's fate at the named webhook, or at each of its topic's.
func Fates(ctx context.Context, r *webhook.Registry, e Event, name string) iter.Seq2[Fate, error] {
	if name == "" {
		return Map(r.Topic(e.Topic).Fates(ctx, e.ID), FateOf)
	}
	return func(yield func(Fate, error) bool) {
		w := r.Webhook(name)
		info, err := w.Get(ctx)
		if err == nil && info.Topic != e.Topic {
			err = check.Invalid(fmt.Errorf("webhook %q is sent topic %q, and the event is of %q", name, info.Topic, e.Topic))
		}
		var fate webhook.Fate
		if err == nil {
			fate, err = w.Fate(ctx, e.ID)
		}
		yield(FateOf(fate, nil), err)
	}
}

// A Rotation asks for a webhook's next secret.
type Rotation struct {
	Secret  string    `json:"secret"`
	Signing string    `json:"signing"`
	Overlap *Duration `json:"overlap"`
}

// DefaultOverlap is how long both secrets sign after a rotation that names no time.
const DefaultOverlap = Duration(24 * time.Hour)

// Do returns what the receiver needs, as [webhook.Ref.Rotate] does.
func (r Rotation) Do(ctx context.Context, w webhook.Ref) (_ string, err error) {
	if r.Signing != "" && r.Secret != "" {
		return "", check.Refuse("a rotation takes a secret, or the signing for which to generate one, and not both")
	}
	if r.Signing != "" {
		r.Secret, err = webhook.NewSecret(webhook.Signing(r.Signing))
		if err != nil {
			return "", err
		}
	}
	overlap := DefaultOverlap
	if r.Overlap != nil {
		overlap = *r.Overlap
	}
	return w.Rotate(ctx, r.Secret, time.Duration(overlap))
}
