package wire

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/webhook"
)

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
	Failing       string    `json:"failing,omitempty"`
	Held          int64     `json:"held,omitempty"`
	HeldFull      bool      `json:"held_full,omitempty"`
	Recovered     int64     `json:"recovered,omitempty"`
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

// IsHealthy reports whether the webhook does what it was told to.
func (s WebhookState) IsHealthy() bool { return s == WebhookActive || s == WebhookPaused }

// stallPatience is how long an event may wait without any call succeeding.
const stallPatience = 10 * time.Second

func stateOf(s webhook.Status, corrupt error, now time.Time) WebhookState {
	patience := stallPatience + s.Info.CallWait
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
	case s.Failing != "":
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
	Events    int       `json:"events,omitempty"`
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
		Events:    a.Events,
	}
}
