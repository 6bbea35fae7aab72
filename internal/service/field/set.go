package field

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/mask"
)

// Other spellings of numbers mean different things to different readers: 010, 1,000.
var (
	plainWhole = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	// PlainNumber matches a number that all read alike.
	PlainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

// Set reads its value from text. A list is set an item at a time, and the first replaces those that were there.
func (f *Field) Set(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not valid UTF-8")
	}
	if text != "" && len(f.Choices) > 0 && !slices.Contains(f.Choices, text) {
		return fmt.Errorf("%.40q must be one of %q", text, f.Choices)
	}
	if f.value.Kind() == reflect.Pointer {
		f.value.Set(reflect.New(f.value.Type().Elem()))
	}
	value := reflect.Indirect(f.value)
	first := !f.isSet
	f.isSet = true
	switch at := value.Addr().Interface().(type) {
	case *time.Time:
		parsed, err := api.ParseTime(text)
		*at = parsed.UTC()
		return err
	case encoding.TextUnmarshaler:
		return at.UnmarshalText([]byte(text))
	case *json.RawMessage:
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(text))
		*at = compact.Bytes()
		return err
	case *api.NewJob:
		return f.setJob(at, text)
	case *api.Headers:
		return setHeader(at, text)
	case *api.Labels:
		return setLabel(at, text, first)
	}
	switch f.Shape {
	case TakesList:
		if first {
			value.SetZero()
		}
		if text != "" {
			value.Set(reflect.Append(value, reflect.ValueOf(text).Convert(value.Type().Elem())))
		}
		return nil
	case TakesText, TakesSecret:
		value.SetString(text)
		return nil
	case TakesNothing:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%.40q is neither true nor false", text)
		}
		value.SetBool(on)
		return nil
	case TakesWhole:
		return f.setWhole(value, text)
	case TakesNumber:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !PlainNumber.MatchString(text) {
			return fmt.Errorf("%.40q is not a number in plain digits, such as 10 or 0.5", text)
		}
		value.SetFloat(n)
		return nil
	}
	return Decode([]byte(text), value)
}

func (f *Field) setWhole(value reflect.Value, text string) error {
	digits := strings.TrimSuffix(text, ".0")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || !plainWhole.MatchString(digits) || value.OverflowInt(n) {
		return fmt.Errorf("%.40q is not a whole number in plain digits, such as 1000", text)
	}
	if least, unbounded := strconv.ParseInt(f.Declared.Tag.Get("minimum"), 10, 64); unbounded == nil && n < least {
		return fmt.Errorf("it must be at least %d", least)
	}
	if most, unbounded := strconv.ParseInt(f.Declared.Tag.Get("maximum"), 10, 64); unbounded == nil && n > most {
		return fmt.Errorf("it must be at most %d", most)
	}
	return json.Unmarshal([]byte(digits), value.Addr().Interface()) // its type may have a rule of its own
}

// IsKind reports whether the text of a job is a bare kind, and not meant as JSON.
func IsKind(text string) bool {
	text = strings.TrimSpace(text)
	return text != "null" && !strings.ContainsAny(text, `{}[]"`)
}

// setJob takes the kind of a job, or a whole job.
func (f *Field) setJob(job *api.NewJob, text string) error {
	switch {
	case IsKind(text):
		job.Kind = text
		return nil
	case strings.HasPrefix(strings.TrimSpace(text), `"`): // as a YAML file's word arrives
		return json.Unmarshal([]byte(text), &job.Kind)
	}
	return Decode([]byte(text), f.value)
}

// setHeader replaces a header that was read, which is a name alone, and removes it if there is no value.
func setHeader(headers *api.Headers, line string) error {
	name, value, ok := strings.Cut(line, ":")
	if !ok {
		return errors.New("a header is written 'Name: value'")
	}
	*headers = slices.DeleteFunc(*headers, func(read string) bool { return strings.EqualFold(read, name) })
	switch strings.TrimSpace(value) {
	case "":
	case mask.Hidden:
		*headers = append(*headers, name)
	default:
		*headers = append(*headers, line)
	}
	return nil
}

// setLabel adds one to those that the same request has set. Empty text sets none.
func setLabel(labels *api.Labels, text string, first bool) error {
	if first {
		*labels = nil
	}
	name, value, ok := strings.Cut(text, "=")
	switch earlier, twice := (*labels)[name]; {
	case text == "":
		return nil
	case !ok:
		return fmt.Errorf("%.80q must be a name and a value, such as order=1234", text)
	case twice && earlier != value:
		return fmt.Errorf("label %.80q is given twice", name)
	case *labels == nil:
		*labels = api.Labels{}
	}
	(*labels)[name] = value
	return label.CheckOne(name, value)
}
