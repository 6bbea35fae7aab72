// Package wire is the JSON that the command prints and the HTTP API speaks. Its
// field names are as permanent as the library's API.
package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/store"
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

// Syntax describes it in the OpenAPI document.
func (Duration) Syntax() string { return "a duration with a unit, such as 90s, 2h or 7d" }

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

// maxIndented bounds what indenting adds to each value.
const maxIndented = 32

// Marshal writes JSON as it is to be read: with no more escapes than JSON needs, and indented
// if that is asked for and it is not nested too deep.
func Marshal[T any](value T, indent string) ([]byte, error) {
	var compact, indented bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err != nil || indent == "" || check.DepthOf(compact.Bytes()) > maxIndented {
		return compact.Bytes(), err
	}
	err = json.Indent(&indented, compact.Bytes(), "", indent)
	return indented.Bytes(), err
}

// Printable spells out, as Go does, what a terminal would act on or hide.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) || c == unicode.ReplacementChar }) {
		return text
	}
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(strings.TrimSuffix(strconv.Quote(text)[1:], `"`))
}

// Map converts the values of a listing. It keeps one that is only corrupt.
func Map[From, To any](values iter.Seq2[From, error], convert func(From, error) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for value, err := range values {
			to := convert(value, err)
			if errors.Is(err, store.ErrCorrupt) {
				err = nil
			}
			if !yield(to, err) {
				return
			}
		}
	}
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// A Receipt says what became of a job or an event.
type Receipt struct {
	ID      string `json:"id"`
	Outcome string `json:"outcome"`
}

// A Leader is the holder of an election.
type Leader struct {
	// Kind is "queue", "topic", "webhook" or, for a user's own, "election".
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Owner   string `json:"owner,omitempty"`
	Node    string `json:"node"`
	Token   int64  `json:"token"`
	Waiting int    `json:"waiting"`
}

// Leaders lists the elections that have a holder.
func Leaders(ctx context.Context, st *store.Store) ([]Leader, error) {
	seats, err := election.Seats(ctx, st)
	leaders := make([]Leader, len(seats))
	for i, s := range seats {
		l := Leader{Kind: "election", Name: s.Election, Owner: s.Owner, Node: s.Leader, Token: s.Token, Waiting: s.Waiting}
		for _, kind := range []string{"queue", "topic", "webhook"} {
			if escaped, ok := strings.CutPrefix(s.Owner, "tenure."+kind+"s/"); ok {
				name, _ := url.PathUnescape(escaped)
				l.Kind = kind
				l.Name = cmp.Or(name, escaped)
				l.Owner = ""
			}
		}
		leaders[i] = l
	}
	slices.SortStableFunc(leaders, func(a, b Leader) int { return cmp.Compare(a.Kind, b.Kind) })
	return leaders, err
}
