package webhook

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// health is what a webhook's leaders have seen of its receiver.
type health struct {
	// Generation is that of the spec under which FailingSince was counted.
	Generation   int64      `json:"generation"`
	LastSuccess  stamp.Time `json:"last_success,omitempty"`
	FailingSince stamp.Time `json:"failing_since,omitempty"`
	Attempts     []attempt  `json:"attempts,omitempty"`
	// GivenUpInARow counts the events that have used up their attempts since the last success.
	GivenUpInARow int64   `json:"given_up_in_a_row,omitempty"`
	Blocked       blocked `json:"blocked,omitzero"`
}

// blocked is why one term could not call one generation of the webhook.
type blocked struct {
	Token      int64  `json:"token"`
	Generation int64  `json:"generation"`
	Reason     string `json:"reason"`
}

// An attempt is an Attempt as it is stored.
type attempt struct {
	Number   int64         `json:"number"`
	Time     stamp.Time    `json:"time"`
	Duration time.Duration `json:"duration"`
	Code     int           `json:"code,omitempty"`
	Excerpt  string        `json:"excerpt,omitempty"`
}

func (a attempt) public() Attempt {
	return Attempt{a.Number, a.Time.Time(), a.Duration, a.Code, a.Excerpt}
}

// summary is what a failed attempt came to.
func (a attempt) summary() string {
	switch {
	case a.Code == 0:
		return a.Excerpt
	case a.Excerpt == "":
		return fmt.Sprintf("status %d", a.Code)
	}
	return fmt.Sprintf("status %d: %s", a.Code, a.Excerpt)
}

// note takes in an attempt. A silence before it ends a run of failures.
func (h *health) note(a attempt, silence time.Duration) {
	if n := len(h.Attempts); n > 0 && a.Time.Sub(h.Attempts[n-1].Time) > silence || h.FailingSince.FarAfter(a.Time) {
		h.FailingSince = 0
	}
	if h.Attempts = append(h.Attempts, a); len(h.Attempts) > 10 {
		h.Attempts = slices.Delete(h.Attempts, 0, len(h.Attempts)-10)
	}
	if a.public().Succeeded() {
		h.LastSuccess, h.FailingSince, h.GivenUpInARow = a.Time, 0, 0
	}
}
