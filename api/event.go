package api

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/webhook"
)

// The operations on events.
var (
	EventsPublish     = write[NewEvent, Receipt]("events/publish", "Publish an event").large()
	EventsPublishMany = write[ManyEvents, []Receipt]("events/publish-many", "Check many events, and publish them in order").large()
	EventsList        = list[EventQuery, Event]("events/list", "List the retained events of a topic").after(afterEvent)
	EventsGet         = read[EventName, Event]("events/get", "Show an event")
	EventsFates       = list[FateQuery, Fate]("events/fates", "Say what has become of an event at each webhook")
	EventsDelete      = write[EventName, Nothing]("events/delete", "Delete an event, which webhooks then pass over")
	EventsResend      = write[Resend, Nothing]("events/resend", "Send one event to a webhook again")
)

func afterEvent(q *EventQuery, last Event) { q.After = last.Number }

// A NewEvent is an event to publish. Its payload is Data if it is JSON, and otherwise Bytes.
type NewEvent struct {
	Topic       string          `json:"topic" required:"true" doc:"its topic"`
	Type        string          `json:"type" required:"true" doc:"the event's type, such as order.paid"`
	ID          string          `json:"id" doc:"an id, which deduplicates (default: generated)"`
	OrderingKey string          `json:"ordering_key,omitempty" doc:"what the event is about; a webhook that orders by key keeps such events in order"`
	Labels      Labels          `json:"labels,omitempty" as:"label" doc:"a label to find the event by"`
	ContentType string          `json:"content_type,omitempty" doc:"the payload's media type, if it is not JSON"`
	Data        json.RawMessage `json:"data,omitempty" private:"true" doc:"the payload, as JSON"`
	Bytes       []byte          `json:"data_base64,omitzero" private:"true" doc:"the payload, byte for byte"`
}

// Event converts it.
func (e NewEvent) Event() (webhook.Event, error) {
	event := bind.In[webhook.Event](e)
	switch {
	case e.Data != nil && e.Bytes != nil:
		return event, check.Refuse("the event has both data and data_base64")
	case e.Data != nil:
		event.Payload = e.Data
	case e.Bytes != nil:
		event.Payload = e.Bytes
	default:
		event.Payload = []byte("{}")
	}
	return event, nil
}

// ManyEvents is events to publish.
type ManyEvents struct {
	Events []NewEvent `json:"events" required:"true" doc:"the events"`
}

// An EventQuery lists events.
type EventQuery struct {
	Paging
	Topic  string `json:"topic" doc:"the topic"`
	After  int64  `json:"after,omitempty" doc:"start after the event of this number"`
	Labels Labels `json:"labels,omitempty" as:"label" doc:"only events with this label, as order=1234"`
	Since  Past   `json:"since,omitzero" doc:"only events from this time on, or of this last duration, such as 2h"`
	Until  Past   `json:"until,omitzero" doc:"only events up to this time, or this long ago"`
}

// An EventName names one.
type EventName struct {
	ID    string `json:"id" required:"true" doc:"its id"`
	Topic string `json:"topic,omitempty" doc:"the event's topic, if several have the id"`
}

// A FateQuery lists its fates.
type FateQuery struct {
	EventName
	Paging
	Webhook string `json:"webhook,omitempty" doc:"only this webhook"`
}

// A Resend sends it again.
type Resend struct {
	ID      string `json:"id" required:"true" doc:"its id"`
	Webhook string `json:"webhook" required:"true" doc:"the webhook"`
	Seen
}

// An Event is a retained one. Until it has a number, that is zero, and it has no time.
type Event struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time,omitzero"`
	NewEvent
	// Omitted says why some of its content is left out. Lists leave out what is large.
	Omitted string `json:"omitted,omitempty" go:"-"`
}

// A Fate is what has become of an event at one webhook.
type Fate struct {
	Webhook  string            `json:"webhook"`
	State    webhook.FateState `json:"state"`
	Reason   webhook.Reason    `json:"reason,omitempty"`
	Attempts []LogEntry        `json:"attempts"`
	// Incarnation is the webhook's.
	Incarnation int64 `json:"incarnation"`
	// Partial says that the archive could not be read, so that older calls may be missing.
	Partial bool `json:"partial,omitempty"`
}
