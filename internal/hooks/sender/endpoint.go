package sender

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/signature"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/telemetry"
)

// A Caller is what a process needs to call webhooks.
type Caller struct {
	Client    *egress.Client
	Ring      schema.Ring
	Clock     clock.Clock
	Telemetry *telemetry.Recorder
}

// An Endpoint is one generation of a webhook, ready to be called. It is safe for concurrent use.
type Endpoint struct {
	caller        Caller
	name          string
	topic         string
	timeout       time.Duration
	target        string // the URL without its user info
	headers       http.Header
	keys          []signature.Key // the current one first
	previousUntil stamp.Time
	secrets       []string // what no excerpt may show
}

// Endpoint opens a webhook's secrets. It fails with [schema.ErrNoKey] or [kv.ErrCorrupt].
func (c Caller) Endpoint(h *schema.Hook) (*Endpoint, error) {
	s, _, err := c.Ring.Secrets(h)
	if err != nil {
		return nil, err
	}
	key, err := signature.Parse(s.Secret)
	if err != nil {
		return nil, fmt.Errorf("its secret is %w: %w", kv.ErrCorrupt, err)
	}
	target := h.ParsedURL()
	target.User = nil
	e := &Endpoint{
		caller:        c,
		name:          h.Name,
		topic:         h.Topic,
		timeout:       h.WithDefaults().Timeout,
		target:        target.String(),
		headers:       s.Headers.Clone(),
		keys:          []signature.Key{key},
		previousUntil: s.PreviousUntil,
		secrets:       []string{s.Secret, s.Previous, s.User, target.EscapedPath(), target.Path, target.RawQuery},
	}
	if previous, err := signature.Parse(s.Previous); err == nil {
		e.keys = append(e.keys, previous)
	}
	if s.User != "" {
		e.headers = orEmpty(e.headers)
		e.headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(s.User)))
	}
	if query, err := url.QueryUnescape(target.RawQuery); err == nil {
		e.secrets = append(e.secrets, query)
	}
	for _, values := range e.headers {
		e.secrets = append(e.secrets, values...)
	}
	return e, nil
}

func orEmpty(h http.Header) http.Header {
	if h == nil {
		return make(http.Header, 16)
	}
	return h
}

// Call posts one event. A token of zero is for a call that no leader makes.
func (e *Endpoint) Call(ctx context.Context, m schema.Message, token int64) deliver.Verdict {
	metrics := e.caller.Telemetry
	ctx, endSpan := metrics.StartCall(ctx, m.Trace, e.name, m.ID, m.Number)
	v := e.post(ctx, m, token)
	if v.Blocked {
		metrics.CallBlocked(ctx, e.name)
	} else {
		metrics.Called(ctx, e.name, v.Succeeded(), v.Duration)
	}
	endSpan(!v.Succeeded())
	return v
}

func (e *Endpoint) post(ctx context.Context, m schema.Message, token int64) deliver.Verdict {
	now := e.caller.Clock.Now()
	began := time.Now()
	v := deliver.Verdict{Attempt: schema.Attempt{Number: m.Number, Time: stamp.Of(now)}}
	req, err := e.newRequest(ctx, m, token, now)
	if err != nil {
		v.Excerpt = "the URL is malformed"
		return v
	}
	reply, err := e.caller.Client.Do(req, e.timeout)
	v.Duration = time.Since(began)
	v.Code = reply.Code
	switch {
	case err != nil:
		v.Excerpt = excerpt(err.Error(), e.secrets)
		v.Blocked = egress.Unable(err)
	case !v.Succeeded():
		v.Excerpt = excerpt(string(reply.Body), e.secrets)
		v.RetryAfter = egress.RetryAfter(reply.Header.Get("Retry-After"), now, deliver.MaxRetryAfter)
	}
	return v
}

func (e *Endpoint) newRequest(ctx context.Context, m schema.Message, token int64, now time.Time) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.target, bytes.NewReader(m.Payload))
	if err != nil {
		return nil, err
	}
	req.Close = token == 0 // no Run may be there to close the connection
	req.Header = orEmpty(e.headers.Clone())
	req.Header.Set("Content-Type", cmp.Or(m.ContentType, schema.DefaultContentType))
	req.Header.Set("User-Agent", cmp.Or(req.Header.Get("User-Agent"), "Tenure"))
	telemetry.Inject(ctx, req.Header)
	keys := e.keys
	if stamp.Of(now) >= e.previousUntil {
		keys = keys[:1]
	}
	facts := signature.Facts{ID: m.ID, Time: now, Type: m.Type, Webhook: e.name, Topic: e.topic, Number: m.Number, Token: token}
	signature.Sign(req.Header, facts, m.Payload, keys...)
	return req, nil
}
