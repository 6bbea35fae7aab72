package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/webhook"
)

// A Duration is written as "1m30s". It is also read as "14d", "1d12h" or "2w".
type Duration time.Duration

func (d Duration) String() string {
	text := time.Duration(d).String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := stamp.ParseDuration(string(text))
	if err == nil {
		*d = Duration(parsed)
	}
	return err
}

// An Expiry is written as a duration from the job's enqueuing, or as a time.
type Expiry struct {
	After Duration  `go:"ExpiresAfter"`
	At    time.Time `go:"ExpiresAt"`
}

func (e Expiry) String() string {
	if e.At.IsZero() {
		return e.After.String()
	}
	return e.At.UTC().Format(time.RFC3339Nano)
}

// MarshalText implements [encoding.TextMarshaler].
func (e Expiry) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (e *Expiry) UnmarshalText(text []byte) error {
	*e = Expiry{}
	if e.After.UnmarshalText(text) == nil {
		if e.After <= 0 {
			return fmt.Errorf("%.40q must be more than zero", text)
		}
		return nil
	}
	at, err := ParseTime(string(text))
	if err != nil {
		return fmt.Errorf("%.40q must be a duration such as 10m, or a time with a zone such as 2027-01-04T12:00:00Z", text)
	}
	if year := at.UTC().Year(); year < 1970 || year > 9999 {
		return fmt.Errorf("%.40q must be in the years 1970 to 9999", text)
	}
	e.At = at
	return nil
}

// ParseTime reads a time with a zone, as people write one.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
			return t.Truncate(time.Microsecond), nil // as finely as times are stored
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time with a zone, such as 2027-01-04T12:00:00Z", text)
}

// A Position is read from "now", "oldest", a number or a time.
type Position webhook.Position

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

// MarshalText implements [encoding.TextMarshaler].
func (p Position) MarshalText() ([]byte, error) {
	switch {
	case p.Oldest:
		return []byte("oldest"), nil
	case p.Number != 0:
		return strconv.AppendInt(nil, p.Number, 10), nil
	case !p.Time.IsZero():
		return p.Time.MarshalText()
	}
	return []byte("now"), nil
}

// A Past is a time. It is also read from a duration before now, such as "2h".
type Past time.Time

// MarshalText implements [encoding.TextMarshaler].
func (p Past) MarshalText() ([]byte, error) { return time.Time(p).MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Past) UnmarshalText(text []byte) error {
	var ago Duration
	if ago.UnmarshalText(text) == nil && ago >= 0 {
		*p = Past(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	at, err := ParseTime(string(text))
	if err != nil {
		return fmt.Errorf("%.40q must be a duration before now such as 2h, or a time with a zone such as 2027-01-04T12:00:00Z", text)
	}
	*p = Past(at)
	return nil
}

// Labels are names with values, as in {"order": "1234"}. In a query and a flag each is written order=1234.
type Labels map[string]string

// UnmarshalJSON implements [json.Unmarshaler]. A number needs no quotes, and keeps its digits.
func (l *Labels) UnmarshalJSON(data []byte) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(data, &values); err != nil || values == nil {
		return err
	}
	*l = Labels{}
	for name, value := range values {
		text := string(value)
		if strings.ContainsAny(text[:1], "{[n") {
			return fmt.Errorf("the value of label %.80q must be a string or a number", name)
		}
		_ = json.Unmarshal(value, &text) // anything but a string stays as it is written
		(*l)[name] = text
	}
	return nil
}
