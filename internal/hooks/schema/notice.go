package schema

import (
	"time"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// The types of the events on an alert topic.
const (
	TypeGaveUp   = "tenure.webhook.gave_up"
	TypeDisabled = "tenure.webhook.disabled"
)

// A notice is the payload of such an event. Users decode it as a webhook.Notice.
type notice struct {
	Webhook  string       `json:"webhook"`
	Topic    string       `json:"topic"`
	GivenUp  []noticeLoss `json:"given_up,omitempty"`
	Disabled string       `json:"disabled,omitempty"`
}

// A noticeLoss is a [Loss] whose time is text.
type noticeLoss struct {
	First    int64     `json:"first"`
	Last     int64     `json:"last"`
	Reason   Reason    `json:"reason"`
	Time     time.Time `json:"time"`
	ID       string    `json:"id,omitempty"`
	Type     string    `json:"type,omitempty"`
	Attempts int       `json:"attempts,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// maxNoticeRuns keeps a notice small. A loss with more runs is announced as one, from its first event to its last.
const maxNoticeRuns = 16

func newNoticeLosses(l Loss) (announced []noticeLoss) {
	runs := l.Runs()
	if len(runs) > maxNoticeRuns {
		runs = []Loss{l}
	}
	for _, run := range runs {
		announced = append(announced, newNoticeLoss(run))
	}
	return announced
}

func newNoticeLoss(l Loss) noticeLoss {
	return noticeLoss{
		First:    l.First,
		Last:     l.Last,
		Reason:   l.Reason,
		Time:     l.Time.Time(),
		ID:       l.ID,
		Type:     l.Type,
		Attempts: l.Attempts,
		Error:    payload.Redact(l.Error),
	}
}

// announce returns the write that publishes a notice, if the webhook has an alert topic. That
// takes the notice even if it is full.
func (w Webhook) announce(h *Hook, eventType string, n notice) []kv.Write {
	if h.AlertTopic == "" {
		return nil
	}
	n.Webhook = h.Name
	n.Topic = h.Topic
	alerts := NewTopic(w.root, h.AlertTopic)
	event := NewEvent{Type: eventType, Payload: kv.Encode("", n, nil).Value}
	return []kv.Write{alerts.Publish(event, alerts.Gate().Ensure())}
}
