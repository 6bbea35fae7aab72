package portal

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tenure/tenure/api"
)

const deliveriesPerPage = 25

// A delivery is one call to an endpoint.
type delivery struct {
	ID        string    `json:"id,omitempty"`
	Type      string    `json:"type,omitempty"`
	Time      time.Time `json:"time"`
	Succeeded bool      `json:"succeeded"`
	Answer    string    `json:"answer"`
}

func deliveryOf(e api.LogEntry) delivery {
	return delivery{ID: e.ID, Type: e.Type, Time: e.Time, Succeeded: e.Succeeded, Answer: answerOf(e.Attempt)}
}

func (c customer) test(ctx context.Context, ref api.WebhookRef) (delivery, error) {
	attempt, err := call(ctx, c, api.WebhooksTest, ref)
	return deliveryOf(api.LogEntry{Attempt: attempt}), err
}

type deliveryQuery struct {
	api.Named
	Outcome string `json:"outcome"`
	Offset  int    `json:"offset"`
}

func (c customer) deliveries(ctx context.Context, q deliveryQuery) (api.Page[delivery], error) {
	query := api.LogQuery{Named: q.Named, Outcome: q.Outcome, Paging: api.Paging{Limit: deliveriesPerPage, Offset: q.Offset}}
	log, err := call(ctx, c, api.WebhooksLog.Operation, query)
	if api.CodeOf(err) == api.NoArchive {
		query.SkipArchive = true
		log, err = call(ctx, c, api.WebhooksLog.Operation, query)
	}
	page := api.Page[delivery]{Items: []delivery{}, More: log.More}
	for _, entry := range log.Items {
		page.Items = append(page.Items, deliveryOf(entry))
	}
	return page, err
}

type eventName struct {
	ID string `json:"id"`
}

type event struct {
	ID    string          `json:"id"`
	Type  string          `json:"type"`
	Time  time.Time       `json:"time,omitzero"`
	Data  json.RawMessage `json:"data,omitempty"`
	Bytes []byte          `json:"data_base64,omitempty"`
}

func (c customer) event(ctx context.Context, n eventName) (event, error) {
	e, err := call(ctx, c, api.EventsGet, api.EventName{ID: n.ID, Topic: c.topic()})
	return event{ID: e.ID, Type: e.Type, Time: e.Time, Data: e.Data, Bytes: e.Bytes}, err
}

func (c customer) resend(ctx context.Context, r api.Resend) (api.Nothing, error) {
	_, err := call(ctx, c, api.EventsResend, r)
	if api.CodeOf(err) == api.Invalid {
		err = mistake{text: "the event is still on its way, or is of a type that this endpoint no longer gets"}
	}
	return api.Nothing{}, err
}
