package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/tenure/tenure/internal/base/show"
)

// A printer writes results for people, or as JSON. Neither lets stored text steer a
// terminal.
type printer struct {
	out  io.Writer
	json bool
}

// An escaper does the same for JSON, in which such characters are only in strings.
type escaper struct{ to io.Writer }

func (e escaper) Write(text []byte) (int, error) {
	out := bufio.NewWriter(e.to)
	for _, c := range string(text) {
		if unicode.IsPrint(c) || c == '\n' || c == '\t' {
			_, _ = out.WriteRune(c) // Flush reports it
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return len(text), out.Flush()
}

func printJSON[T any](p printer, value T) error { return printIndented(p, value, "  ") }

// printLine prints a value as one line of JSON.
func printLine[T any](p printer, value T) error { return printIndented(p, value, "") }

func printIndented[T any](p printer, value T, indent string) error {
	data, err := show.JSON(value, indent)
	if err == nil {
		_, err = escaper{to: p.out}.Write(data)
	}
	return err
}

// say prints a value, or for people one line in which each %s is one of the words.
func say[T any](p printer, value T, format string, words ...string) error {
	if p.json {
		return printJSON(p, value)
	}
	line := ""
	rest := format
	for _, word := range words {
		before, after, _ := strings.Cut(rest, "%s")
		line = line + before + show.Printable(word)
		rest = after
	}
	_, err := fmt.Fprintln(p.out, line+rest)
	return err
}

// warn prints on standard error, so that it spoils no JSON.
func warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "tenure: warning:", show.Printable(warning))
	}
}

func (p printer) done(name, what string) error {
	type result struct {
		Name   string `json:"name"`
		Result string `json:"result"`
	}
	return say(p, result{Name: name, Result: what}, "%s: %s", name, strings.ReplaceAll(what, "_", " "))
}

// table prints values as one array, or as rows under tab-separated headings.
func table[T any](p printer, values []T, headings string, row func(T) []string) error {
	if p.json {
		return printJSON(p, append([]T{}, values...))
	}
	w := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, headings)
	for _, value := range values {
		cells := row(value)
		for i, cell := range cells {
			cells[i] = cmp.Or(show.Printable(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// A fact is one line about something. One without a value is left out.
type fact struct{ name, value string }

func describe[T any](p printer, value T, facts []fact) error {
	if p.json {
		return printJSON(p, value)
	}
	w := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	for _, f := range facts {
		name := strings.ReplaceAll(f.name, "_", " ") + ":"
		for line := range strings.Lines(f.value) {
			fmt.Fprintf(w, "%s\t%s\n", name, show.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
			name = ""
		}
	}
	return w.Flush()
}

func relative(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	d := time.Until(t)
	size := time.Second
	unit := "s"
	for i, larger := range []time.Duration{time.Minute, time.Hour, 24 * time.Hour} {
		if d.Abs() >= larger*3/2 {
			size = larger
			unit = "mhd"[i : i+1]
		}
	}
	switch n := int64(d.Round(size) / size); {
	case n > 0:
		return fmt.Sprint("in ", n, unit)
	case n < 0:
		return fmt.Sprint(-n, unit, " ago")
	}
	return "now"
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339) + " (" + relative(t) + ")"
}

func number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// shorten keeps a cell to the start of its first line.
func shorten(text string) string {
	line, _, more := strings.Cut(text, "\n")
	if runes := []rune(line); len(runes) > 60 {
		line = string(runes[:59])
		more = true
	}
	if more {
		line += "…"
	}
	return line
}

func marked(state string, fresh bool) string {
	if fresh {
		return state
	}
	return state + " (stale)"
}
