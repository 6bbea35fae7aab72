package webhook

import (
	"context"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
)

// A Reason says why events were given up.
type Reason string

// The reasons.
const (
	// Exhausted is for an event that reached [Spec.MaxAttempts] or [Spec.MaxAge].
	Exhausted Reason = "exhausted"
	// Skipped is for events passed by [Ref.Skip] or [Ref.Seek], or whose retry was
	// cancelled.
	Skipped Reason = "skipped"
	// Overflowed is for events beyond [Spec.MaxBacklog].
	Overflowed Reason = "overflowed"
	// Expired is for events that the topic no longer retains, since it has reached its cap.
	Expired Reason = "expired"
	// Filtered is for events that were given up, and whose retry met [Spec.Types] that have been narrowed since.
	Filtered Reason = "filtered"
	// Unreadable is for an event whose blob is missing or altered, or whose key has been destroyed.
	Unreadable Reason = "unreadable"
)

// GivenUp is a run of events that a webhook will not be sent, unless they are
// replayed. A run can include types that the webhook does not take.
type GivenUp struct {
	First  int64     `json:"first"`
	Last   int64     `json:"last"`
	Reason Reason    `json:"reason"`
	Time   time.Time `json:"time"`
	// The rest is set for [Exhausted]. Error is what the last attempt came to. ID and
	// Type are set if that call had one event.
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	Error    string `json:"error,omitempty"`
}

// The types of the events on an alert topic. The payload of each is a [Notice].
const (
	TypeGaveUp   = "tenure.webhook.gave_up"
	TypeDisabled = "tenure.webhook.disabled"
)

// A Notice tells [Spec.AlertTopic], as JSON, that a webhook gave events up or was
// disabled.
type Notice struct {
	Webhook  string    `json:"webhook"`
	Topic    string    `json:"topic"`
	GivenUp  []GivenUp `json:"given_up,omitempty"`
	Disabled string    `json:"disabled,omitempty"`
}

// GivenUp yields the runs that the webhook has given up and that have not been
// retried, oldest first. The latest 10,000 records are kept, each of one or more runs.
// An error ends it.
func (w Ref) GivenUp(ctx context.Context) iter.Seq2[GivenUp, error] {
	return func(yield func(GivenUp, error) bool) {
		const verb = "list what was given up by"
		if _, err := w.read(ctx); err != nil {
			yield(GivenUp{}, w.wrap(verb, err))
			return
		}
		for e, err := range w.r.db.Reader().Scan(ctx, w.stored().LossesSpan()) {
			var loss schema.Loss
			if err == nil {
				loss, err = schema.DecodeLoss(e)
			}
			loss.Error = w.r.unquote(ctx, loss.Error)
			for _, run := range loss.Runs() {
				if !yield(newGivenUp(run), w.wrap(verb, err)) || err != nil {
					return
				}
			}
		}
	}
}

func newGivenUp(l schema.Loss) GivenUp {
	return GivenUp{
		First:    l.First,
		Last:     l.Last,
		Reason:   Reason(l.Reason),
		Time:     l.Time.Time(),
		ID:       l.ID,
		Type:     l.Type,
		Attempts: l.Attempts,
		Error:    l.Error,
	}
}
