package wire

import (
	"fmt"
	"strings"
	"time"
)

// An Expiry is written as a duration from the job's enqueuing, or as a time.
type Expiry struct {
	After Duration
	At    time.Time
}

func (e Expiry) String() string {
	if e.At.IsZero() {
		return e.After.String()
	}
	return e.At.UTC().Format(time.RFC3339Nano)
}

// Syntax describes it in the OpenAPI document.
func (Expiry) Syntax() string {
	return "a duration from the enqueuing, such as 10m, or a time in RFC 3339"
}

// MarshalText implements [encoding.TextMarshaler].
func (e Expiry) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (e *Expiry) UnmarshalText(text []byte) error {
	*e = Expiry{}
	if e.After.UnmarshalText(text) == nil {
		if e.After <= 0 {
			return fmt.Errorf("expires is %.40q, and must be more than zero", text)
		}
		return nil
	}
	at, err := ParseTime(string(text))
	if err != nil {
		return fmt.Errorf("expires is %.40q, and must be a duration such as 10m, or a time with a zone such as 2027-01-04T12:00:00Z", text)
	}
	if year := at.UTC().Year(); year < 1970 || year > 9999 {
		return fmt.Errorf("expires is %.40q, and must be in the years 1970 to 9999", text)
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
