package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/wire"
)

// A Field is one setting of something, as text. The same field is a flag, a key in
// the file of "apply", and a line of "get" and of a diff.
type Field struct {
	Key   string // with "-" for "_", the flag's name too
	Shape Shape
	Help  string
	Set   func(text string) error
	Get   func() string // empty for the default
}

// A Shape is what a field takes, as its flag's help names it.
type Shape string

// The shapes that are not read as one plain value.
const (
	TakesJSON    Shape = "JSON"
	TakesJob     Shape = "KIND|JSON"
	TakesList    Shape = "list"
	TakesHeaders Shape = "'Name: value'"
	TakesSecret  Shape = "secret"
	TakesNothing Shape = "bool"
)

func scalar[T comparable](key string, s Shape, at *T, help string, parse func(string) (T, error), format func(T) string) Field {
	return Field{
		Key:   key,
		Shape: s,
		Help:  help,
		Set: func(text string) (err error) {
			*at, err = parse(text)
			return err
		},
		Get: func() string {
			if *at == *new(T) {
				return ""
			}
			return format(*at)
		},
	}
}

// Text is a field that takes any text.
func Text(key string, at *string, help string) Field {
	return scalar(key, "string", at, help, func(s string) (string, error) { return s, nil }, func(s string) string { return s })
}

// Other spellings of numbers mean different things to different readers: 010, 1,000.
var (
	plainWhole   = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	plainDecimal = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

// Whole is a field that takes a whole number.
func Whole[T int | int64](key string, at *T, help string) Field {
	return scalar(key, "int", at, help, func(s string) (T, error) {
		digits := strings.TrimSuffix(s, ".0")
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || !plainWhole.MatchString(digits) || int64(T(n)) != n {
			return 0, fmt.Errorf("%.40q is not a whole number in plain digits, such as 1000", s)
		}
		return T(n), nil
	}, func(n T) string { return strconv.FormatInt(int64(n), 10) })
}

// Decimal is a field that takes a number.
func Decimal(key string, at *float64, help string) Field {
	return scalar(key, "number", at, help, func(s string) (float64, error) {
		n, err := strconv.ParseFloat(s, 64)
		if err != nil || !plainDecimal.MatchString(s) {
			return 0, fmt.Errorf("%.40q is not a number in plain digits, such as 10 or 0.5", s)
		}
		return n, nil
	}, func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) })
}

// Duration is a field that takes a duration with a unit.
func Duration(key string, at *wire.Duration, help string) Field {
	return scalar(key, "duration", at, help, func(s string) (d wire.Duration, err error) {
		err = d.UnmarshalText([]byte(s))
		return d, err
	}, wire.Duration.String)
}

// Instant is a field that takes a time with a zone.
func Instant(key string, at *time.Time, help string) Field {
	return scalar(key, "time", at, help, wire.ParseTime, func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) })
}

func expiry(key string, at *wire.Expiry, help string) Field {
	return scalar(key, "duration|time", at, help, func(s string) (e wire.Expiry, err error) {
		err = e.UnmarshalText([]byte(s))
		return e, err
	}, wire.Expiry.String)
}

func weight(key string, at *wire.Weight, help string) Field {
	f := Whole(key, (*int)(at), help)
	setNumber := f.Set
	f.Set = func(text string) error {
		if err := setNumber(text); err != nil {
			return err
		}
		return at.Check()
	}
	return f
}

// Switch is a field that is on or off. Its flag needs no value.
func Switch(key string, at *bool, help string) Field {
	return scalar(key, TakesNothing, at, help, func(s string) (bool, error) {
		on, err := strconv.ParseBool(s)
		if err != nil {
			return false, fmt.Errorf("%.40q is neither true nor false", s)
		}
		return on, nil
	}, strconv.FormatBool)
}

// Position is a field that takes a place in a topic.
func Position(key string, at *wire.Position, help string) Field {
	return Field{
		Key:   key,
		Shape: "position",
		Help:  help + ": now, oldest, a number or a time",
		Set:   func(s string) error { return at.UnmarshalText([]byte(s)) },
		Get:   func() string { return "" },
	}
}

// JSON is a field that takes any JSON.
func JSON(key string, at *json.RawMessage, help string) Field {
	return Field{
		Key:   key,
		Shape: TakesJSON,
		Help:  help,
		Set: func(s string) error {
			var compact bytes.Buffer
			err := json.Compact(&compact, []byte(s))
			*at = compact.Bytes()
			return err
		},
		Get: func() string { return string(*at) },
	}
}

// IsKind reports whether the text of a [KindOrJob] field is a bare kind, and not meant as JSON.
func IsKind(text string) bool {
	text = strings.TrimSpace(text)
	return text != "null" && !strings.ContainsAny(text, `{}[]"`)
}

// KindOrJob takes the kind of a job, or a whole job as the API's jobs/enqueue does.
func KindOrJob(key string, at **wire.NewJob, help string) Field {
	set := func(s string) error {
		*at = nil
		text := strings.TrimSpace(s)
		switch {
		case strings.HasPrefix(text, `"`): // as a YAML file's word arrives
			*at = &wire.NewJob{}
			return json.Unmarshal([]byte(text), &(*at).Kind)
		case !IsKind(text):
			return lossless.UnmarshalStrict([]byte(s), at)
		}
		*at = &wire.NewJob{Work: wire.Work{Kind: s}}
		return nil
	}
	get := func() string {
		if *at == nil {
			return ""
		}
		data, _ := wire.Marshal(*at, "") // it was read from JSON
		return strings.TrimSpace(string(data))
	}
	return Field{Key: key, Shape: TakesJob, Help: help, Set: set, Get: get}
}

// List is set an item at a time. The first replaces those that were there.
func List(key string, at *[]string, help string) Field {
	var items []string
	return Field{
		Key:   key,
		Shape: TakesList,
		Help:  help,
		Set: func(s string) error {
			if s != "" {
				items = append(items, s)
			}
			*at = items
			return nil
		},
		Get: func() string { return strings.Join(*at, ", ") },
	}
}

// keepValue stands for a header's stored value, as it does for a URL's user.
const keepValue = schema.Hidden

// headers is set a line at a time. It replaces a header that was read, which is a
// name alone, and removes it if there is no value.
func headers(key string, at *wire.Headers, help string) Field {
	return Field{
		Key:   key,
		Shape: TakesHeaders,
		Help:  help,
		Set: func(line string) error {
			name, value, ok := strings.Cut(line, ":")
			if !ok {
				return errors.New("a header is written 'Name: value'")
			}
			*at = slices.DeleteFunc(*at, func(read string) bool { return strings.EqualFold(read, name) })
			switch strings.TrimSpace(value) {
			case "":
			case keepValue:
				*at = append(*at, name)
			default:
				*at = append(*at, line)
			}
			return nil
		},
		Get: func() string { return strings.Join(*at, ", ") },
	}
}

// Secret is a field whose flag can name a file instead.
func Secret(key string, at *string, help string) Field {
	f := Text(key, at, help)
	f.Shape = TakesSecret
	return f
}
