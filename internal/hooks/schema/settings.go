package schema

import (
	"cmp"
	"net/url"
	"time"
)

// The bounds on [Settings].
const (
	MaxParallel   = 64
	MaxCallEvents = 1000
	MaxCallBytes  = 4 << 20
	MaxCallWait   = time.Hour
	MaxLogCount   = 100_000
	MinLogBytes   = 8 << 10
	MaxLogBytes   = 32 << 20
)

// Settings is the part of a webhook that is no secret. webhook.Spec describes the fields.
type Settings struct {
	Topic        string        `json:"topic"`
	URL          string        `json:"url"`
	Types        Patterns      `json:"types,omitempty"`
	Headers      []string      `json:"headers,omitempty"` // their names
	Parallel     int           `json:"parallel,omitempty"`
	Timeout      time.Duration `json:"timeout,omitempty"`
	Rate         float64       `json:"rate,omitempty"`
	Window       int           `json:"window,omitempty"`
	MaxAttempts  int           `json:"max_attempts,omitempty"`
	MaxAge       time.Duration `json:"max_age,omitempty"`
	Backoff      time.Duration `json:"backoff,omitempty"`
	MaxBackoff   time.Duration `json:"max_backoff,omitempty"`
	DisableAfter time.Duration `json:"disable_after,omitempty"`
	MaxBacklog   int64         `json:"max_backlog,omitempty"`
	AlertTopic   string        `json:"alert_topic,omitempty"`
	OrderedByKey bool          `json:"ordered_by_key,omitempty"`
	CallEvents   int           `json:"call_events,omitempty"`
	CallBytes    int64         `json:"call_bytes,omitempty"`
	CallWait     time.Duration `json:"call_wait,omitempty"`
	NoLog        bool          `json:"no_log,omitempty"`
	LogCount     int           `json:"log_count,omitempty"`
	LogBytes     int64         `json:"log_bytes,omitempty"`
	OAuth        OAuth         `json:"oauth,omitzero"`
}

// OAuth says how to get a bearer token, but for the client's secret.
type OAuth struct {
	TokenURL string   `json:"token_url"`
	ClientID string   `json:"client_id"`
	Scopes   []string `json:"scopes,omitempty"`
	Audience string   `json:"audience,omitempty"`
}

// SendsEnvelopes reports whether each call is an envelope, even one that has a single event.
func (s *Settings) SendsEnvelopes() bool { return s.CallEvents > 1 }

// EventsPerCall is the most events in one call. The settings must have their defaults.
func (s *Settings) EventsPerCall() int { return min(s.CallEvents, s.Window) }

// WithDefaults fills in what is zero.
func (s Settings) WithDefaults() Settings {
	s.Parallel = min(max(s.Parallel, 1), MaxParallel)
	s.CallEvents = min(max(s.CallEvents, 1), MaxCallEvents)
	s.CallBytes = cmp.Or(s.CallBytes, 1<<20)
	s.LogCount = cmp.Or(max(s.LogCount, 0), 1000)
	s.LogBytes = cmp.Or(max(s.LogBytes, 0), max(256<<10, 256*int64(s.LogCount)))
	s.Window = cmp.Or(max(s.Window, 0), max(256, 4*s.Parallel*s.CallEvents))
	if s.MaxBacklog > 0 {
		// The backlog is counted from the saved cursor, which must not trail so far that
		// events which were sent are given up.
		s.Window = int(min(int64(s.Window), max(s.MaxBacklog/2, 1)))
	}
	s.Timeout = cmp.Or(s.Timeout, 15*time.Second)
	s.Backoff = cmp.Or(s.Backoff, time.Second)
	s.MaxBackoff = cmp.Or(s.MaxBackoff, max(s.Backoff, 10*time.Minute))
	s.MaxAge = cmp.Or(s.MaxAge, 24*time.Hour)
	s.DisableAfter = cmp.Or(s.DisableAfter, 72*time.Hour)
	return s
}

// LowestFloor is the lowest [Progress.Floor] that MaxBacklog allows, in a topic that ends at last.
func (s *Settings) LowestFloor(last int64) int64 {
	if s.MaxBacklog == 0 {
		return 0
	}
	return last - s.MaxBacklog
}

// ParsedURL returns an empty URL for one that is malformed.
func (s *Settings) ParsedURL() *url.URL {
	u, _ := url.Parse(s.URL)
	return cmp.Or(u, &url.URL{})
}
