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
	}
}

// WebhookSpecOf is the inverse of [WebhookSpec.Spec], without the secret, the
// headers' values and the start.
func WebhookSpecOf(s webhook.Spec) WebhookSpec {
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
	Incarnation int64         `json:"incarnation"`
	Generation  int64         `json:"generation"`
	Status      WebhookStatus `json:"status"`
	Corrupt     string        `json:"corrupt,omitempty"`
}

// WebhookStatus is webhook.Status.
type WebhookStatus struct {
	State        WebhookState `json:"state"`
	Fresh        bool         `json:"fresh"`
	Generation   int64        `json:"generation"`
	Leader       string       `json:"leader,omitempty"`
	Token        int64        `json:"token,omitempty"`
	Cursor       int64        `json:"cursor"`
	Lag          int64        `json:"lag"`
	NextAttempt  time.Time    `json:"next_attempt,omitzero"`
	Replays      int64        `json:"replays"`
	GivenUp      int64        `json:"given_up"`
	LastSuccess  time.Time    `json:"last_success,omitzero"`
	FailingSince time.Time    `json:"failing_since,omitzero"`
	Attempts     []Attempt    `json:"attempts"`

	GivenUpInARow int64     `json:"given_up_in_a_row,omitempty"`
	WaitingSince  time.Time `json:"waiting_since,omitzero"`
	Blocked       string    `json:"blocked,omitempty"`
}

// A WebhookState sums up a status.
type WebhookState string

// A webhook's state is the first of these that applies.
const (
	WebhookCorrupt    WebhookState = "corrupt"
	WebhookDisabled   WebhookState = "disabled"
	WebhookPaused     WebhookState = "paused"
	WebhookLeaderless WebhookState = "leaderless"
	WebhookBlocked    WebhookState = "blocked" // its leader cannot make a call
	WebhookFailing    WebhookState = "failing"
	WebhookStalled    WebhookState = "stalled" // an event waits, and nothing has failed or succeeded
	WebhookActive     WebhookState = "active"
)

// stallPatience is how long an event may wait without any call succeeding.
const stallPatience = 10 * time.Second

func stateOf(s webhook.Status, corrupt error, now time.Time) WebhookState {
	patience := stallPatience
	if s.Info.Rate > 0 {
		patience += time.Duration(float64(time.Second) / s.Info.Rate)
	}
	switch {
	case corrupt != nil:
		return WebhookCorrupt
	case s.Info.Disabled != "":
		return WebhookDisabled
	case s.Info.Paused:
		return WebhookPaused
	case s.Token == 0:
		return WebhookLeaderless
	case s.Blocked != "":
		return WebhookBlocked
	case !s.FailingSince.IsZero() && s.Lag+s.Replays+s.GivenUpInARow > 0:
		return WebhookFailing
	case !s.WaitingSince.IsZero() && now.Sub(s.WaitingSince) > patience && now.Sub(s.LastSuccess) > patience:
		return WebhookStalled
	}
	return WebhookActive
}

// An Attempt is one call.
type Attempt struct {
	Number    int64     `json:"number"`
	Time      time.Time `json:"time"`
	Duration  Duration  `json:"duration"`
	Succeeded bool      `json:"succeeded"`
	Code      int       `json:"code,omitempty"`
	Excerpt   string    `json:"excerpt,omitempty"`
}

// Answer is what the call came to, in a few words.
func (a Attempt) Answer() string {
	if a.Code == 0 {
		return a.Excerpt
	}
	return strings.TrimSpace(fmt.Sprintf("%d in %v %s", a.Code, a.Duration, a.Excerpt))
}

// AttemptOf converts an attempt.
func AttemptOf(a webhook.Attempt) Attempt {
	return Attempt{
		Number:    a.Number,
		Time:      a.Time,
		Duration:  Duration(a.Duration.Round(100 * time.Microsecond)),
		Succeeded: a.Succeeded(),
		Code:      a.Code,
		Excerpt:   a.Excerpt,
	}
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
	}
	for _, a := range s.Attempts {
		status.Attempts = append(status.Attempts, AttemptOf(a))
	}
	return Webhook{
		WebhookSpec: WebhookSpecOf(s.Info.Spec),
		Paused:      s.Info.Paused,
		Disabled:    s.Info.Disabled,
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

// A Secret is shown once.
type Secret struct {
	Name   string `json:"name"`
	Secret string `json:"secret,omitempty"`
}

// A Count is how many things an operation touched.
type Count struct {
	Count int64 `json:"count"`
}

// DefaultOverlap is how long both secrets sign after a rotation that names no time.
const DefaultOverlap = Duration(24 * time.Hour)
