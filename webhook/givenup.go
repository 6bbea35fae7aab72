package webhook

import (
	"context"
	"iter"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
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
	// Expired is for events that the topic no longer retains.
	Expired Reason = "expired"
)

// GivenUp is a run of events that a webhook will not be sent, unless they are
// replayed. A run can include types that the webhook does not take.
type GivenUp struct {
	First  int64     `json:"first"`
	Last   int64     `json:"last"`
	Reason Reason    `json:"reason"`
	Time   time.Time `json:"time"`
	// The rest is set for [Exhausted], whose runs are of one event. Error is what
	// its last attempt came to.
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

// maxLosses is how many runs are kept for each webhook.
const maxLosses = 10_000

// A loss is a GivenUp as it is stored.
type loss struct {
	First    int64      `json:"first"`
	Last     int64      `json:"last"`
	Reason   Reason     `json:"reason"`
	Time     stamp.Time `json:"time"`
	ID       string     `json:"id,omitempty"`
	Type     string     `json:"type,omitempty"`
	Attempts int        `json:"attempts,omitempty"`
	Error    string     `json:"error,omitempty"`
}

func (l loss) public() GivenUp {
	return GivenUp{l.First, l.Last, l.Reason, l.Time.Time(), l.ID, l.Type, l.Attempts, l.Error}
}

// continues reports whether l can be recorded by extending an earlier run.
func (l loss) continues(earlier loss) bool {
	return earlier.Last+1 == l.First && earlier.Reason == l.Reason && l.Reason != Exhausted
}

func appendLoss(runs []loss, l loss) []loss {
	if n := len(runs); n > 0 && l.continues(runs[n-1]) {
		runs[n-1].Last = l.Last
		return runs
	}
	return append(runs, l)
}

func because(reason Reason, runs []loss) []loss {
	for i := range runs {
		runs[i].Reason = reason
	}
	return runs
}

// giveUp counts runs in a cursor, and returns the writes that record and announce
// them. They must be committed with that cursor.
func (w Ref) giveUp(h hook, c *cursor, runs []loss) []kv.Write {
	if len(runs) == 0 {
		return nil
	}
	record, notice, now := kv.Write{Verb: "record what was given up"}, Notice{}, w.r.now()
	for _, l := range runs {
		l.Time, c.GivenUp, c.Losses = now, c.GivenUp+l.Last-l.First+1, c.Losses+1
		record.Ops = append(record.Ops, kv.Encode(numbered(w.givenUpDir(), c.Losses), l, nil))
		notice.GivenUp = append(notice.GivenUp, l.public())
	}
	if c.Losses > maxLosses {
		record.Ops = append(record.Ops, kv.DeleteSpan(kv.Span{Key: w.givenUpDir(), End: numbered(w.givenUpDir(), c.Losses-maxLosses+1)}))
	}
	return append([]kv.Write{record}, w.announce(h, TypeGaveUp, notice)...)
}

// report logs and counts runs that a leader has committed.
func (w Ref) report(ctx context.Context, runs []loss) {
	for _, l := range runs {
		w.r.db.Process().Telemetry.GaveUp(ctx, w.name, string(l.Reason), l.Last-l.First+1)
		w.r.db.Process().Log.Warn("events given up", zap.String("webhook", w.name), zap.String("reason", string(l.Reason)),
			zap.Int64("first", l.First), zap.Int64("last", l.Last))
	}
}

// announce returns the write of a notice, if the webhook has an alert topic.
func (w Ref) announce(h hook, eventType string, n Notice) []kv.Write {
	if h.AlertTopic == "" {
		return nil
	}
	n.Webhook, n.Topic = h.name, h.Topic
	event := Event{Topic: h.AlertTopic, Type: eventType, Payload: kv.Encode("", n, nil).Value}
	return []kv.Write{w.r.write(event, w.r.Topic(h.AlertTopic).gate().Ensure())}
}

// lastLoss finds [cursor.Losses] again.
func (w Ref) lastLoss(ctx context.Context) (last int64, err error) {
	for e, err := range w.r.db.Reader().Scan(ctx, kv.Prefix(w.givenUpDir())) {
		if err != nil {
			return 0, err
		}
		n, _ := strconv.ParseInt(e.Key[len(w.givenUpDir()):], 10, 64)
		last = max(last, n)
	}
	return last, nil
}

// GivenUp yields the runs that the webhook has given up and that have not been
// retried, oldest first. The latest 10,000 are kept. An error ends it.
func (w Ref) GivenUp(ctx context.Context) iter.Seq2[GivenUp, error] {
	return func(yield func(GivenUp, error) bool) {
		const verb = "list what was given up by"
		if _, err := w.read(ctx); err != nil {
			yield(GivenUp{}, w.wrap(verb, err))
			return
		}
		for e, err := range w.r.db.Reader().Scan(ctx, kv.Prefix(w.givenUpDir())) {
			var l loss
			if err == nil {
				l, _, err = kv.Decode[loss](e)
			}
			if !yield(l.public(), w.wrap(verb, err)) || err != nil {
				return
			}
		}
	}
}
