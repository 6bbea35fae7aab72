package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/signature"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/telemetry"
)

// TypeTest is the type of the event that [Ref.Test] sends.
const TypeTest = "tenure.test"

// An endpoint is one generation of a webhook, ready to be called.
type endpoint struct {
	r *Registry
	settings
	name          string
	target        string // the URL without its user info
	headers       http.Header
	keys          []signature.Key // the current one first
	previousUntil stamp.Time
	secrets       []string // what no excerpt may show
}

func (r *Registry) endpoint(h hook) (*endpoint, error) {
	s, _, err := r.open(h)
	if err != nil {
		return nil, err
	}
	target := parsed(h.URL)
	target.User = nil
	e := &endpoint{r: r, settings: h.withDefaults(), name: h.name, target: target.String(), previousUntil: s.PreviousUntil}
	if e.headers = s.Headers.Clone(); s.User != "" {
		e.headers = orEmpty(e.headers)
		e.headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(s.User)))
	}
	for i, secret := range []string{s.Secret, s.Previous} {
		key, err := signature.Parse(secret)
		if err == nil {
			e.keys = append(e.keys, key)
		} else if i == 0 {
			return nil, kv.Corrupt(r.Webhook(h.name).key(specKey), err)
		}
	}
	e.secrets = []string{s.Secret, s.Previous, s.User, target.EscapedPath(), target.Path, target.RawQuery}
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

// A verdict is what a call came to.
type verdict struct {
	attempt
	retryAfter time.Duration
	unmade     bool // this process could not make it: see [block]
}

// maxRetryAfter bounds the wait that a receiver can ask for.
const maxRetryAfter = time.Hour

// call posts one event. A token of zero is for a call that no leader makes.
func (e *endpoint) call(ctx context.Context, m message, token int64) (v verdict) {
	now, began, metrics := e.r.clock.Now(), time.Now(), e.r.db.Process().Telemetry
	v.Number, v.Time = m.number, stamp.Of(now)
	ctx, endSpan := metrics.StartCall(ctx, m.Trace, e.name, m.ID, m.number)
	defer func() {
		if v.unmade {
			metrics.CallBlocked(ctx, e.name)
		} else {
			metrics.Called(ctx, e.name, v.public().Succeeded(), v.Duration)
		}
		endSpan(!v.public().Succeeded())
	}()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.target, bytes.NewReader(m.payload))
	if err != nil {
		v.Excerpt = "the URL is malformed"
		return v
	}
	req.Close = token == 0 // no Run may be there to close the connection
	req.Header = orEmpty(e.headers.Clone())
	req.Header.Set("Content-Type", cmp.Or(m.ContentType, defaultContentType))
	req.Header.Set("User-Agent", cmp.Or(req.Header.Get("User-Agent"), "Tenure"))
	telemetry.Inject(ctx, req.Header)
	keys := e.keys
	if v.Time >= e.previousUntil {
		keys = keys[:1]
	}
	signature.Sign(req.Header, signature.Facts{
		ID: m.ID, Time: now, Type: m.Type, Webhook: e.name, Topic: e.Topic, Number: m.number, Token: token,
	}, m.payload, keys...)

	reply, err := e.r.client.Do(req, e.Timeout)
	v.Duration, v.Code = time.Since(began), reply.Code
	if err != nil {
		v.Excerpt, v.unmade = excerpt(err.Error(), e.secrets), egress.Unable(err)
	} else if !v.public().Succeeded() {
		v.Excerpt, v.retryAfter = excerpt(string(reply.Body), e.secrets), retryAfter(reply.Header.Get("Retry-After"), now)
	}
	return v
}

// retryAfter reads seconds or a date, and returns zero for anything else.
func retryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(strings.TrimSpace(value), 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}

// Test sends the webhook one event of [TypeTest] from this process, now, even if it
// is paused or disabled. The event has no number and no token, is not retried, and
// is not recorded. That the call failed is not an error.
func (w Ref) Test(ctx context.Context) (Attempt, error) {
	h, err := w.read(ctx)
	if err != nil {
		return Attempt{}, w.wrap("test", err)
	}
	e, err := w.r.endpoint(h)
	if err != nil {
		return Attempt{}, w.wrap("test", err)
	}
	m := message{logged: logged{envelope: envelope{ID: newID(), Type: TypeTest, Trace: telemetry.Carry(ctx)}}, payload: []byte(`{"type":"` + TypeTest + `"}`)}
	return e.call(ctx, m, 0).public(), nil
}
