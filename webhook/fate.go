package webhook

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Fate is what has become of an event at one webhook.
type Fate struct {
	Webhook string
	// Incarnation is the webhook's.
	Incarnation int64
	State       FateState
	// Reason is set if the event was given up.
	Reason Reason
	// Attempts is the calls that the delivery log still has for the event, newest first.
	Attempts []LogEntry
	// Partial says that the archive could not be read, so that older calls may be missing.
	Partial bool
}

// A FateState sums up a [Fate].
type FateState string

// The states.
const (
	// FateDelivered is for an event that the receiver has accepted.
	FateDelivered FateState = "delivered"
	// FateWaiting is for one that is still to be sent, or sent again.
	FateWaiting FateState = "waiting"
	// FateFiltered is for one whose type the webhook does not take.
	FateFiltered FateState = "filtered"
	// FateGivenUp is for one that is listed by [Ref.GivenUp].
	FateGivenUp FateState = "given_up"
	// FateBeforeStart is for one that is earlier than the webhook's first event.
	FateBeforeStart FateState = "before_start"
	// FateUnknown is for one that the cursor has passed and the log no longer has, if what is
	// stored cannot tell: Types has been edited since, the oldest records of what was given up
	// have been dropped, or the webhook's state is corrupt.
	FateUnknown FateState = "unknown"
)

// Fates yields what has become of an event at each webhook of the topic, in the order of their names,
// as far as their leaders have saved it. It fails with [store.ErrNotFound] as [TopicRef.Event] does. An error ends it.
func (t TopicRef) Fates(ctx context.Context, id string) iter.Seq2[Fate, error] {
	return func(yield func(Fate, error) bool) {
		event, err := t.findEvent(ctx, id)
		if err != nil {
			yield(Fate{}, err)
			return
		}
		for h, err := range t.r.hooks(ctx, Filter{Topic: t.name}) {
			w := t.r.Webhook(h.Name)
			var fate Fate
			if err == nil || errors.Is(err, kv.ErrCorrupt) {
				fate, err = w.fate(ctx, &h, &event)
			}
			if !yield(fate, w.wrap("get an event's fate at", err)) || err != nil {
				return
			}
		}
	}
}

// Fate is [TopicRef.Fates] for this webhook alone.
func (w Ref) Fate(ctx context.Context, id string) (Fate, error) {
	h, event, err := w.readWithEvent(ctx, id)
	var fate Fate
	if err == nil {
		fate, err = w.fate(ctx, &h, &event)
	}
	return fate, w.wrap("get an event's fate at", err)
}

func (w Ref) readWithEvent(ctx context.Context, id string) (schema.Hook, schema.Located, error) {
	h, err := w.read(ctx)
	if err != nil {
		return h, schema.Located{}, err
	}
	event, err := w.r.Topic(h.Topic).findEvent(ctx, id)
	return h, event, err
}

// fatePatience is how long a fate waits for the archive, which it can do without.
const fatePatience = 2 * time.Second

// fate reads the log last: by then it has every call that the rest reflects.
func (w Ref) fate(ctx context.Context, h *schema.Hook, event *schema.Located) (Fate, error) {
	fate := Fate{Webhook: w.name, Incarnation: h.Incarnation}
	reader := w.r.db.Reader()
	dues, err := w.stored().ReadDues(ctx, reader)
	if err != nil {
		return fate, err
	}
	standing := dues.Standing(event.Number)
	isLogWhole := true
	for line, err := range w.wholeLog(history.WithPatience(ctx, fatePatience), h, LogFilter{ID: event.ID}, event.Revision) {
		switch {
		case errors.Is(err, history.ErrUnreadable):
			isLogWhole = false
		case err != nil:
			return fate, err
		case line.Number == event.Number && line.ID == event.ID:
			fate.Attempts = append(fate.Attempts, w.newLogEntry(ctx, line))
		}
	}
	fate.Partial = !isLogWhole
	fate.State = fateOf(h, event, &standing, slices.ContainsFunc(fate.Attempts, LogEntry.Succeeded))
	if fate.State == FateGivenUp {
		fate.Reason = Reason(standing.Loss.Reason)
	}
	return fate, nil
}

func fateOf(h *schema.Hook, event *schema.Located, s *schema.Standing, loggedSuccess bool) FateState {
	wanted := h.Types.Matches(event.Type)
	sameFilter := h.TypesEdited < event.TimeAt(h.TypesEdited)
	waits := event.Number == 0 || s.Waits
	switch {
	case event.Displaced && !loggedSuccess:
		return FateUnknown
	case waits && wanted && !event.Displaced:
		return FateWaiting
	case loggedSuccess:
		return FateDelivered
	case !wanted && (waits || sameFilter):
		return FateFiltered
	case s.Record.Exists():
		return FateGivenUp
	case s.Cursor.Err != nil:
		return FateUnknown
	case event.Number < s.Cursor.Start:
		return FateBeforeStart
	case !sameFilter, s.MayBeDropped, s.Cursor.Start == 0 && event.Revision < h.Incarnation:
		return FateUnknown
	}
	return FateDelivered
}
