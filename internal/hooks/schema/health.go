package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// Health is what a webhook's leaders have seen of its receiver.
type Health struct {
	// Generation is that of the spec under which FailingSince was counted.
	Generation   int64      `json:"generation"`
	LastSuccess  stamp.Time `json:"last_success,omitempty"`
	FailingSince stamp.Time `json:"failing_since,omitempty"`
	Attempts     []Attempt  `json:"attempts,omitempty"`
	// GivenUpInARow counts the events that have used up their attempts since the last success.
	GivenUpInARow int64   `json:"given_up_in_a_row,omitempty"`
	Blocked       Blocked `json:"blocked,omitzero"`
}

// Blocked is why one term could not call one generation of the webhook.
type Blocked struct {
	Token      int64  `json:"token"`
	Generation int64  `json:"generation"`
	Reason     string `json:"reason"`
}

// An Attempt is one call. webhook.Attempt describes the fields.
type Attempt struct {
	Number   int64         `json:"number"`
	Time     stamp.Time    `json:"time"`
	Duration time.Duration `json:"duration"`
	Code     int           `json:"code,omitempty"`
	Excerpt  string        `json:"excerpt,omitempty"`
	Events   int           `json:"events,omitempty"`
}

// Succeeded reports whether the answer was a 2xx.
func (a Attempt) Succeeded() bool { return a.Code/100 == 2 }

// Summary is what a failed attempt came to.
func (a Attempt) Summary() string {
	switch {
	case a.Code == 0:
		return a.Excerpt
	case a.Excerpt == "":
		return fmt.Sprintf("status %d", a.Code)
	}
	return fmt.Sprintf("status %d: %s", a.Code, a.Excerpt)
}

// A StoredHealth is a webhook's health as it was read.
type StoredHealth struct {
	Health
	unknown lossless.Unknown
}

// ReadHealth reads the webhook's health, and the end of its delivery log. What is absent or
// corrupt starts afresh.
func (w Webhook) ReadHealth(ctx context.Context, reader *kv.Reader, s Settings) (StoredHealth, LogTail, error) {
	found, err := reader.FirstPages(ctx, 1, kv.Span{Key: w.healthKey()}, w.logSpan())
	if err != nil {
		return StoredHealth{}, LogTail{}, err
	}
	health, unknown, _ := kv.Decode[Health](found[0].First())
	return StoredHealth{Health: health, unknown: unknown}, w.decodeTail(found[1].First(), new(s.WithDefaults())), nil
}
