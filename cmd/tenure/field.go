package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/wire"
)

// A field is one setting of something, as text. The same field is a flag, a key in
// the file of "apply", and a line of "get" and of a diff.
type field struct {
	key   string // with "-" for "_", the flag's name too
	shape shape
	help  string
	set   func(text string) error
	get   func() string // empty for the default
}

// A shape is what a field takes, as its flag's help names it.
type shape string

const (
	aJSON   shape = "JSON"
	aList   shape = "list"
	aHeader shape = "'Name: value'"
	aSecret shape = "secret"
)

func scalar[T comparable](key string, s shape, at *T, help string, parse func(string) (T, error), format func(T) string) field {
	return field{key, s, help, func(text string) (err error) {
		*at, err = parse(text)
		return err
	}, func() string {
		if *at == *new(T) {
			return ""
		}
		return format(*at)
	}}
}

func text(key string, at *string, help string) field {
	return scalar(key, "string", at, help, func(s string) (string, error) { return s, nil }, func(s string) string { return s })
}

// Other spellings of numbers mean different things to different readers: 010, 1,000.
var (
	plainWhole   = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	plainDecimal = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

func whole[T int | int64](key string, at *T, help string) field {
	return scalar(key, "int", at, help, func(s string) (T, error) {
		digits := strings.TrimSuffix(s, ".0")
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || !plainWhole.MatchString(digits) || int64(T(n)) != n {
			return 0, fmt.Errorf("%.40q is not a whole number in plain digits, such as 1000", s)
		}
		return T(n), nil
	}, number)
}

func decimal(key string, at *float64, help string) field {
	return scalar(key, "number", at, help, func(s string) (float64, error) {
		n, err := strconv.ParseFloat(s, 64)
		if err != nil || !plainDecimal.MatchString(s) {
			return 0, fmt.Errorf("%.40q is not a number in plain digits, such as 10 or 0.5", s)
		}
		return n, nil
	}, func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) })
}

func duration(key string, at *wire.Duration, help string) field {
	return scalar(key, "duration", at, help, func(s string) (d wire.Duration, err error) {
		err = d.UnmarshalText([]byte(s))
		return d, err
	}, wire.Duration.String)
}

func instant(key string, at *time.Time, help string) field {
	return scalar(key, "time", at, help, func(s string) (time.Time, error) {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
			if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(s, " ", "T", 1))); err == nil {
				return t.Truncate(time.Microsecond), nil // as finely as times are stored
			}
		}
		return time.Time{}, fmt.Errorf("%.40q is not a time with a zone, such as 2027-01-04T12:00:00Z", s)
	}, func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) })
}

func position(key string, at *wire.Position, help string) field {
	return field{key, "position", help + ": now, oldest, a number or a time", func(s string) error { return at.UnmarshalText([]byte(s)) }, func() string { return "" }}
}

func jsonValue(key string, at *json.RawMessage, help string) field {
	return field{key, aJSON, help, func(s string) error {
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(s))
		*at = compact.Bytes()
		return err
	}, func() string { return string(*at) }}
}

// followUp takes a job as the API's jobs/enqueue does.
func followUp(key string, at **wire.NewJob, help string) field {
	set := func(s string) error {
		decoder := json.NewDecoder(strings.NewReader(s))
		decoder.DisallowUnknownFields()
		*at = nil
		return decoder.Decode(at)
	}
	get := func() string {
		if *at == nil {
			return ""
		}
		data, _ := wire.Marshal(*at, "") // it was read from JSON
		return strings.TrimSpace(string(data))
	}
	return field{key: key, shape: aJSON, help: help, set: set, get: get}
}

// list is set an item at a time. The first replaces those that were there.
func list(key string, at *[]string, help string) field {
	var items []string
	return field{key, aList, help, func(s string) error {
		if s != "" {
			items = append(items, s)
		}
		*at = items
		return nil
	}, func() string { return strings.Join(*at, ", ") }}
}

// headers is set a line at a time. It replaces a header that was read, which is a
// name alone, and removes it if there is no value.
func headers(key string, at *wire.Headers, help string) field {
	return field{key, aHeader, help, func(line string) error {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return errors.New("a header is written 'Name: value'")
		}
		if *at = slices.DeleteFunc(*at, func(read string) bool { return strings.EqualFold(read, name) }); strings.TrimSpace(value) != "" {
			*at = append(*at, line)
		}
		return nil
	}, func() string { return strings.Join(*at, ", ") }}
}

func secret(key string, at *string, help string) field {
	f := text(key, at, help)
	f.shape = aSecret
	return f
}

func facts(fields []field) (all []fact) {
	for _, f := range fields {
		all = append(all, fact{f.key, f.get()})
	}
	return all
}

// A flagValue keeps what its flag was given, until there is something to set.
type flagValue struct {
	shape shape
	given []string
}

func (f *flagValue) Type() string   { return string(f.shape) }
func (f *flagValue) String() string { return "" }

func (f *flagValue) Set(value string) (err error) {
	switch path, isFile := strings.CutPrefix(value, "@"); {
	case f.shape == aList:
		for item := range strings.SplitSeq(value, ",") {
			f.given = append(f.given, strings.TrimSpace(item))
		}
		return nil
	case f.shape == aJSON:
		value, err = jsonOrFile(value)
	case f.shape == aSecret && isFile:
		value, err = readSecret(path)
	}
	f.given = append(f.given, value)
	return err
}

func isEmpty(value pflag.Value) bool {
	if f, ok := value.(*flagValue); ok {
		return slices.Contains(f.given, "")
	}
	return value.String() == ""
}

// settings is the flags for the fields of a T.
type settings[T any] struct {
	fields func(*T) []field
	flags  map[string]*flagValue
}

func flagName(f field) string {
	if f.shape == aHeader {
		return "header"
	}
	return strings.ReplaceAll(f.key, "_", "-")
}

// declare gives a command a flag for each field, but those named. They are checked
// before the command runs.
func (s *settings[T]) declare(cmd *cobra.Command, fields func(*T) []field, but ...string) *cobra.Command {
	s.fields, s.flags = fields, map[string]*flagValue{}
	for _, f := range fields(new(T)) {
		if !slices.Contains(but, f.key) {
			s.flags[f.key] = &flagValue{shape: f.shape}
			cmd.Flags().Var(s.flags[f.key], flagName(f), f.help)
		}
	}
	cmd.Flags().SortFlags = false
	cmd.PreRunE = func(*cobra.Command, []string) error { return s.apply(new(T)) }
	return cmd
}

// apply sets the fields whose flags were given.
func (s *settings[T]) apply(to *T) (err error) {
	for _, f := range s.fields(to) {
		for _, value := range cmp.Or(s.flags[f.key], &flagValue{}).given {
			if bad := f.set(value); bad != nil {
				err = errors.Join(err, fmt.Errorf("--%s: %w", flagName(f), bad))
			}
		}
	}
	return err
}

// over returns base with the flags that were given, which have been checked.
func (s *settings[T]) over(base T) T {
	_ = s.apply(&base)
	return base
}
