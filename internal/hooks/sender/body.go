package sender

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/tenure/tenure/internal/hooks/envelope"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// A body is what a call carries: one event, or an envelope of many.
type body struct {
	id          string
	eventType   string
	number      int64
	orderingKey string
	trace       string
	contentType string
	payload     []byte
}

func (e *Endpoint) newBody(messages []schema.Message) body {
	first := &messages[0]
	if !e.envelopes {
		return body{
			id:          first.ID,
			eventType:   first.Type,
			number:      first.Number,
			orderingKey: first.OrderingKey,
			trace:       first.Trace,
			contentType: cmp.Or(first.ContentType, schema.DefaultContentType),
			payload:     first.Payload,
		}
	}
	events := make([]envelope.Event, len(messages))
	for i := range messages {
		events[i] = envelope.Event{Head: messages[i].Head(), Payload: messages[i].Payload}
	}
	return body{
		id:          envelope.ID(e.topic, events),
		eventType:   envelope.Type,
		number:      first.Number,
		contentType: schema.DefaultContentType,
		payload:     envelope.Encode(events),
	}
}

// newRequest returns a POST without headers. Unlike [http.NewRequestWithContext], it does not parse the URL for each call.
func (b *body) newRequest(ctx context.Context, target *url.URL) *http.Request {
	req := http.Request{Method: http.MethodPost, URL: target, ContentLength: int64(len(b.payload))}
	if len(b.payload) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b.payload)), nil }
		req.Body, _ = req.GetBody()
	}
	return req.WithContext(ctx)
}
