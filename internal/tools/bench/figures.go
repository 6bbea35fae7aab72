//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// A series is one figure's value in each round.
type series struct {
	name   string
	detail bool // it only explains a figure
	values []float64
}

func (l *lab) wants(figure string) bool {
	return l.only == "" || slices.Contains(strings.Split(l.only, ","), figure)
}

// figure records this round's value of a figure, if it was asked for.
func (l *lab) figure(name string, value float64) {
	if l.wants(name) {
		l.add(name, false, value)
	}
}

// detail records a value that explains the figure just recorded.
func (l *lab) detail(figure, what string, value float64) {
	if l.wants(figure) {
		l.add(figure+": "+what, true, value)
	}
}

func (l *lab) add(name string, detail bool, value float64) {
	fmt.Fprintf(os.Stderr, "round %d: %s = %.5g\n", l.round+1, name, value)
	i := slices.IndexFunc(l.series, func(s series) bool { return s.name == name })
	if i < 0 {
		i = len(l.series)
		l.series = append(l.series, series{name: name, detail: detail})
	}
	l.series[i].values = append(l.series[i].values, value)
}

// A side is one half of a comparison.
type side struct {
	name    string
	measure func() (float64, error)
}

// compare records ours over theirs. They take turns to go first.
func (l *lab) compare(figure, unit string, ours, theirs side) (err error) {
	sides := [2]side{ours, theirs}
	values := [2]float64{}
	for n := range sides {
		i := (n + l.round) % 2
		values[i], err = sides[i].measure()
		if err != nil {
			return fmt.Errorf("%s: %w", sides[i].name, err)
		}
	}
	l.figure(figure, values[0]/values[1])
	for i, s := range sides {
		l.detail(figure, s.name+", "+unit, values[i])
	}
	return nil
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (l *lab) medians() map[string]float64 {
	medians := map[string]float64{}
	for _, s := range l.series {
		if !s.detail {
			medians[s.name] = median(s.values)
		}
	}
	return medians
}

func (l *lab) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FIGURE\tMEDIAN\tRANGE")
	for _, s := range l.series {
		if s.detail {
			fmt.Fprint(table, "  ")
		}
		fmt.Fprintf(table, "%s\t%.5g\t%.5g to %.5g\n", s.name, median(s.values), slices.Min(s.values), slices.Max(s.values))
	}
	return table.Flush()
}
