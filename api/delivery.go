package api

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/webhook"
)

// A Webhook is a stored one.
type Webhook struct {
	WebhookSpec
	Paused      bool          `json:"paused"`
	Disabled    string        `json:"disabled,omitempty"`
	PublicKey   string        `json:"public_key,omitempty"`
	Incarnation int64         `json:"incarnation"`
	Generation  int64         `json:"generation"`
	Status      WebhookStatus `json:"status"`
	LastAct     *Act          `json:"last_act,omitempty"`
	// OverlapEnds is when the last of its earlier secrets stops signing. Lists leave it out.
	OverlapEnds time.Time `json:"overlap_ends,omitzero"`
	Corrupt     string    `json:"corrupt,omitempty"`
}

// WebhookStatus is how a webhook is doing.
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
	Failing       string    `json:"failing,omitempty" private:"true"`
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

// An Attempt is one call.
type Attempt struct {
	Number    int64     `json:"number"`
	Time      time.Time `json:"time"`
	Duration  Duration  `json:"duration"`
	Succeeded bool      `json:"succeeded"`
	Code      int       `json:"code,omitempty"`
	Excerpt   string    `json:"excerpt,omitempty" private:"true"`
	Events    int       `json:"events,omitempty"`
}

// Answer is what the call came to, in a few words.
func (a Attempt) Answer() string {
	if a.Code == 0 {
		return a.Excerpt
	}
	return strings.TrimSpace(fmt.Sprintf("%d in %v %s", a.Code, a.Duration, a.Excerpt))
}

// A LogEntry is one line of a delivery log.
type LogEntry struct {
	Attempt
	ID     string `json:"id"`
	Type   string `json:"type"`
	CallID string `json:"call_id,omitempty"`
	Replay bool   `json:"replay,omitempty"`
}

// A Secret is what a receiver needs: a secret, which is shown once, or a public key.
type Secret struct {
	Name      string `json:"name"`
	Secret    string `json:"secret,omitempty"`
	PublicKey string `json:"public_key,omitempty"`
}

// GivenUp is events in a row that a webhook gave up for one reason.
type GivenUp struct {
	First    int64          `json:"first"`
	Last     int64          `json:"last"`
	Reason   webhook.Reason `json:"reason"`
	Time     time.Time      `json:"time"`
	ID       string         `json:"id,omitempty"`
	Type     string         `json:"type,omitempty"`
	Attempts int            `json:"attempts,omitempty"`
	Error    string         `json:"error,omitempty" private:"true"`
}
