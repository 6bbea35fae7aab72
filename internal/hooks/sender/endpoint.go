package sender

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/telemetry"
)

// A Caller is what a process needs to call webhooks.
type Caller struct {
	Client    *egress.Client
	Ring      schema.Ring
	Clock     clock.Clock
	Telemetry *telemetry.Recorder
	Link      *history.Link
	Payloads  *payload.Keeper
	// PayloadReach is [payload.Keeper.Reach], as of the start of the run.
	PayloadReach string
}

// An Endpoint is one generation of a webhook, ready to be called. It is safe for concurrent use.
type Endpoint struct {
	caller    Caller
	name      string
	topic     string
	timeout   time.Duration
	envelopes bool
	target    *url.URL // without its user info
	headers   http.Header
	key       signature.Key
	retired   []retiredKey
	tokens    *tokenSource // nil without OAuth

	secrets  []string // what no excerpt may show
	redactor func() *strings.Replacer
}

// A retiredKey signs until a rotation's overlap ends.
type retiredKey struct {
	signature.Key
	until stamp.Time
}

// Endpoint opens a webhook's secrets. It fails with [keyring.ErrNoKey] or [kv.ErrCorrupt].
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
		caller:    c,
		name:      h.Name,
		topic:     h.Topic,
		timeout:   h.WithDefaults().Timeout,
		envelopes: h.SendsEnvelopes(),
		target:    target,
		headers:   s.Headers.Clone(),
		key:       key,
		secrets:   append(urlSecrets(target), s.Secret, s.User),
	}
	for _, r := range s.Retired() {
		e.secrets = append(e.secrets, r.Secret)
		if key, err := signature.Parse(r.Secret); err == nil {
			e.retired = append(e.retired, retiredKey{Key: key, until: r.Until})
		}
	}
	if s.User != "" {
		e.headers = orEmpty(e.headers)
		e.headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(s.User)))
	}
	if h.OAuth.TokenURL != "" {
		e.tokens = newTokenSource(h.OAuth, s.ClientSecret, c.Client)
		e.secrets = append(e.secrets, e.tokens.secrets()...)
	}
	for _, values := range e.headers {
		e.secrets = append(e.secrets, values...)
	}
	e.redactor = sync.OnceValue(func() *strings.Replacer { return egress.Redactor(e.secrets, schema.Hidden) })
	return e, nil
}

// urlSecrets is a URL's path and query, as they are sent and as they are read.
func urlSecrets(u *url.URL) []string {
	query, _ := url.QueryUnescape(u.RawQuery) // one that is malformed has only its raw form
	return []string{u.EscapedPath(), u.Path, u.RawQuery, query}
}

func orEmpty(h http.Header) http.Header {
	if h == nil {
		return make(http.Header, 14) // a call has 11, and a map for 15 is twice as large
	}
	return h
}

// Call posts some events. A token of zero is for a call that no leader makes.
func (e *Endpoint) Call(ctx context.Context, messages []schema.Message, token int64) deliver.Verdict {
	metrics := e.caller.Telemetry
	b := e.newBody(messages)
	ctx, endSpan := metrics.StartCall(ctx, b.trace, e.name, b.id, b.number)
	v := e.post(ctx, &b, token)
	if e.envelopes {
		v.CallID = b.id
		v.Events = len(messages)
	}
	if v.Blocked {
		metrics.CallBlocked(ctx, e.name)
	} else {
		v.Excerpt = keyOf(messages).Quote(v.Excerpt)
		metrics.Called(ctx, e.name, len(messages), v.Succeeded(), v.Duration)
	}
	endSpan(!v.Succeeded())
	return v
}

// keyOf is the key of some of the events, or nil. A receiver's answer can repeat what it was sent.
func keyOf(messages []schema.Message) (key *payload.DataKey) {
	for i := range messages {
		key = cmp.Or(messages[i].EncryptedBy, key)
	}
	return key
}

func (e *Endpoint) post(ctx context.Context, b *body, token int64) deliver.Verdict {
	now := e.caller.Clock.Now()
	began := time.Now()
	send := func(bearer *oauth2.Token) (egress.Reply, error) {
		return e.caller.Client.Do(e.newRequest(ctx, b, token, bearer, now), e.timeout)
	}
	var reply egress.Reply
	var bearers []string
	var err error
	if e.tokens == nil {
		reply, err = send(nil)
	} else {
		reply, bearers, err = e.sendWithToken(ctx, send)
	}

	v := deliver.Verdict{Attempt: schema.Attempt{Number: b.number, Time: stamp.Of(now), Duration: time.Since(began), Code: reply.Code}}
	switch {
	case err != nil && ctx.Err() != nil:
		v.Excerpt = "the call was cut off"
	case err != nil:
		v.Excerpt = e.excerpt(err.Error(), bearers)
		v.Blocked = egress.Unable(err)
	default:
		v.Excerpt = e.excerpt(string(reply.Body), bearers)
	}
	if noToken, ok := errors.AsType[*tokenError](err); ok {
		reply.Header = noToken.header
		v.Excerpt = "no OAuth token: " + v.Excerpt // after the masking, since a token URL tends to have these words
	}
	if !v.Succeeded() {
		v.RetryAfter = egress.RetryAfter(reply.Header.Get("Retry-After"), now, deliver.MaxRetryAfter)
	}
	return v
}

// sendWithToken sends once more, with a new token, if one that it had kept is answered with 401.
// It also returns the tokens that it has sent.
func (e *Endpoint) sendWithToken(ctx context.Context, send func(*oauth2.Token) (egress.Reply, error)) (_ egress.Reply, sent []string, _ error) {
	var refused *oauth2.Token
	for {
		getting, cancel := context.WithTimeout(ctx, e.timeout)
		bearer, isNew, err := e.tokens.get(getting, refused)
		cancel()
		if err != nil {
			return egress.Reply{}, sent, newTokenError(err)
		}
		sent = append(sent, bearer.AccessToken)
		reply, err := send(bearer)
		if reply.Code != http.StatusUnauthorized || isNew || refused != nil {
			return reply, sent, err
		}
		refused = bearer
	}
}

func (e *Endpoint) excerpt(text string, bearers []string) string {
	switch {
	case text == "":
		return ""
	case len(bearers) > 0:
		return excerpt(text, egress.Redactor(slices.Concat(e.secrets, bearers), schema.Hidden))
	}
	return excerpt(text, e.redactor())
}

func (e *Endpoint) newRequest(ctx context.Context, b *body, token int64, bearer *oauth2.Token, now time.Time) *http.Request {
	req := b.newRequest(ctx, e.target)
	req.Close = token == 0 // no Run may be there to close the connection
	req.Header = orEmpty(e.headers.Clone())
	req.Header["Content-Type"] = []string{b.contentType}
	req.Header["User-Agent"] = []string{cmp.Or(req.Header.Get("User-Agent"), "Tenure")}
	if bearer != nil {
		bearer.SetAuthHeader(req)
	}
	telemetry.Inject(ctx, req.Header)
	keys := []signature.Key{e.key}
	for _, r := range e.retired {
		if stamp.Of(now) < r.until {
			keys = append(keys, r.Key)
		}
	}
	facts := signature.Facts{
		ID:          b.id,
		Time:        now,
		Type:        b.eventType,
		Webhook:     e.name,
		Topic:       e.topic,
		OrderingKey: b.orderingKey,
		Number:      b.number,
		Token:       token,
	}
	signature.Sign(req.Header, facts, b.payload, keys...)
	return req
}
