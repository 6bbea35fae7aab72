package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// WebhookSpec is a webhook to create or put.
type WebhookSpec struct {
	Name         string   `json:"name"`
	Topic        string   `json:"topic"`
	URL          string   `json:"url"`
	Types        []string `json:"types,omitempty"`
	Secret       string   `json:"secret,omitempty"`
	Headers      Headers  `json:"headers,omitempty"`
	Start        Position `json:"start,omitzero"`
	Parallel     int      `json:"parallel,omitempty"`
	Timeout      Duration `json:"timeout,omitempty"`
	Rate         float64  `json:"rate,omitempty"`
	Window       int      `json:"window,omitempty"`
	MaxAttempts  int      `json:"max_attempts,omitempty"`
	MaxAge       Duration `json:"max_age,omitempty"`
	Backoff      Duration `json:"backoff,omitempty"`
	MaxBackoff   Duration `json:"max_backoff,omitempty"`
	DisableAfter Duration `json:"disable_after,omitempty"`
	MaxBacklog   int64    `json:"max_backlog,omitempty"`
	AlertTopic   string   `json:"alert_topic,omitempty"`

	Signing      string   `json:"signing,omitempty"`
	OrderedByKey bool     `json:"ordered_by_key,omitempty"`
	CallEvents   int      `json:"call_events,omitempty"`
	CallBytes    int64    `json:"call_bytes,omitempty"`
	CallWait     Duration `json:"call_wait,omitempty"`
	LogCount     int      `json:"log_count,omitempty"`
	LogBytes     int64    `json:"log_bytes,omitempty"`
	NoLog        bool     `json:"no_log,omitempty"`
	OAuth
}

// OAuth is webhook.OAuth.
type OAuth struct {
	TokenURL     string   `json:"oauth_token_url,omitempty"`
	ClientID     string   `json:"oauth_client_id,omitempty"`
	ClientSecret string   `json:"oauth_client_secret,omitempty"`
	Scopes       []string `json:"oauth_scopes,omitempty"`
	Audience     string   `json:"oauth_audience,omitempty"`
}

// Headers is lines of "Name: value". A name alone keeps the value that is stored.
type Headers []string

// Spec converts it.
func (w WebhookSpec) Spec() webhook.Spec {
	headers := http.Header{}
	for _, line := range w.Headers {
		name, value, _ := strings.Cut(line, ":")
		headers[name] = append(headers[name], strings.Trim(value, " \t"))
	}
	return webhook.Spec{
		Name:         w.Name,
		Topic:        w.Topic,
		URL:          w.URL,
		Types:        w.Types,
		Secret:       w.Secret,
		Headers:      headers,
		Start:        webhook.Position(w.Start),
		Parallel:     w.Parallel,
		Timeout:      time.Duration(w.Timeout),
		Rate:         w.Rate,
		Window:       w.Window,
		MaxAttempts:  w.MaxAttempts,
		MaxAge:       time.Duration(w.MaxAge),
		Backoff:      time.Duration(w.Backoff),
		MaxBackoff:   time.Duration(w.MaxBackoff),
		DisableAfter: time.Duration(w.DisableAfter),
		MaxBacklog:   w.MaxBacklog,
		AlertTopic:   w.AlertTopic,
		Signing:      webhook.Signing(w.Signing),
		OrderedByKey: w.OrderedByKey,
		CallEvents:   w.CallEvents,
		CallBytes:    w.CallBytes,
		CallWait:     time.Duration(w.CallWait),
		LogCount:     w.LogCount,
		LogBytes:     w.LogBytes,
		NoLog:        w.NoLog,
		OAuth:        webhook.OAuth(w.OAuth),
	}
}

// WebhookSpecOf is the inverse of [WebhookSpec.Spec], without the secrets, the
// headers' values and the start.
func WebhookSpecOf(s webhook.Spec) WebhookSpec {
	s.OAuth.ClientSecret = ""
	return WebhookSpec{
		Name:         s.Name,
		Topic:        s.Topic,
		URL:          s.URL,
		Types:        s.Types,
		Secret:       "",
		Headers:      slices.Sorted(maps.Keys(s.Headers)),
		Start:        Position{},
		Parallel:     s.Parallel,
		Timeout:      Duration(s.Timeout),
		Rate:         s.Rate,
		Window:       s.Window,
		MaxAttempts:  s.MaxAttempts,
		MaxAge:       Duration(s.MaxAge),
		Backoff:      Duration(s.Backoff),
		MaxBackoff:   Duration(s.MaxBackoff),
		DisableAfter: Duration(s.DisableAfter),
		MaxBacklog:   s.MaxBacklog,
		AlertTopic:   s.AlertTopic,
		Signing:      string(s.Signing),
		OrderedByKey: s.OrderedByKey,
		CallEvents:   s.CallEvents,
		CallBytes:    s.CallBytes,
		CallWait:     Duration(s.CallWait),
		LogCount:     s.LogCount,
		LogBytes:     s.LogBytes,
		NoLog:        s.NoLog,
		OAuth:        OAuth(s.OAuth),
	}
}

// A Position is read from "now", "oldest", a number or a time.
type Position webhook.Position

// Syntax describes it in the OpenAPI document.
func (Position) Syntax() string { return "now, oldest, an event's number, or a time in RFC 3339" }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Position) UnmarshalText(text []byte) error {
	number, notNumber := strconv.ParseUint(string(text), 10, 63)
	at, notTime := time.Parse(time.RFC3339, string(text))
	switch {
	case string(text) == "now", string(text) == "oldest":
		*p = Position{Oldest: string(text) == "oldest"}
	case notNumber == nil && number > 0:
		*p = Position{Number: int64(number)}
	case notTime == nil:
		*p = Position{Time: at}
	default:
		return fmt.Errorf("%.40q is not now, oldest, an event's number, or a time such as 2027-01-04T12:00:00Z", text)
	}
	return nil
}

// UnmarshalJSON implements [json.Unmarshaler]. A number needs no quotes.
func (p *Position) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var text string
	if json.Unmarshal(data, &text) == nil {
		data = []byte(text)
	}
	return p.UnmarshalText(data)
}

// A Webhook is a stored one.
type Webhook struct {
	WebhookSpec
	Paused      bool          `json:"paused"`
	Disabled    string        `json:"disabled,omitempty"`
	PublicKey   string        `json:"public_key,omitempty"`
	Incarnation int64         `json:"incarnation"`
	Generation  int64         `json:"generation"`
	Status      WebhookStatus `json:"status"`
	Corrupt     string        `json:"corrupt,omitempty"`
}

// WebhookOf converts a status, and the error of a webhook that is corrupt.
func WebhookOf(s webhook.Status, corrupt error) Webhook {
	status := WebhookStatus{
		State:         stateOf(s, corrupt, time.Now()),
		Fresh:         s.Fresh,
		Generation:    s.Generation,
		Leader:        s.Leader,
		Token:         s.Token,
		Cursor:        s.Cursor,
		Lag:           s.Lag,
		NextAttempt:   s.NextAttempt,
		Replays:       s.Replays,
		GivenUp:       s.GivenUp,
		LastSuccess:   s.LastSuccess,
		FailingSince:  s.FailingSince,
		Attempts:      []Attempt{},
		GivenUpInARow: s.GivenUpInARow,
		WaitingSince:  s.WaitingSince,
		Blocked:       s.Blocked,
		Failing:       s.Failing,
		Held:          s.Held,
		HeldFull:      s.HeldFull,
		Recovered:     s.Recovered,
	}
	for _, a := range s.Attempts {
		status.Attempts = append(status.Attempts, AttemptOf(a))
	}
	return Webhook{
		WebhookSpec: WebhookSpecOf(s.Info.Spec).Masked(mask.ForScreen),
		Paused:      s.Info.Paused,
		Disabled:    s.Info.Disabled,
		PublicKey:   s.Info.PublicKey,
		Incarnation: s.Info.Incarnation,
		Generation:  s.Info.Generation,
		Status:      status,
		Corrupt:     problem(corrupt),
	}
}

// GetWebhook reads one webhook, even a corrupt one.
func GetWebhook(ctx context.Context, w webhook.Ref) (Webhook, error) {
	status, err := w.Status(ctx)
	if errors.Is(err, store.ErrCorrupt) {
		return WebhookOf(status, err), nil
	}
	return WebhookOf(status, nil), err
}

// A Secret is what a receiver needs: a secret, which is shown once, or a public key.
type Secret struct {
	Name      string `json:"name"`
	Secret    string `json:"secret,omitempty"`
	PublicKey string `json:"public_key,omitempty"`
}

// SecretOf takes what the library returns for a webhook's receiver.
func SecretOf(name, forReceiver string) Secret {
	if strings.HasPrefix(forReceiver, "whpk_") {
		return Secret{Name: name, PublicKey: forReceiver}
	}
	return Secret{Name: name, Secret: forReceiver}
}

// A Count is how many things an operation touched.
type Count struct {
	Count int64 `json:"count"`
}
