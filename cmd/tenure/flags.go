package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/manifest"
)

func facts(fields []manifest.Field) (all []fact) {
	for _, f := range fields {
		all = append(all, fact{name: f.Key, value: f.Get()})
	}
	return all
}

// A flagValue keeps what its flag was given, until there is something to set.
type flagValue struct {
	shape manifest.Shape
	given []string
}

func (f *flagValue) Type() string { return string(f.shape) }

func (f *flagValue) String() string { return "" }

func (f *flagValue) Set(value string) (err error) {
	switch path, isFile := strings.CutPrefix(value, "@"); {
	case f.shape == manifest.TakesList:
		for item := range strings.SplitSeq(value, ",") {
			f.given = append(f.given, strings.TrimSpace(item))
		}
		return nil
	case f.shape == manifest.TakesJob && !isFile && manifest.IsKind(value):
	case f.shape == manifest.TakesJSON, f.shape == manifest.TakesJob:
		value, err = jsonOrFile(value)
	case f.shape == manifest.TakesSecret && isFile:
		value, err = textfile.ReadSecret(path)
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
	fields func(*T) []manifest.Field
	flags  map[string]*flagValue
}

func flagName(f manifest.Field) string {
	if f.Shape == manifest.TakesHeaders {
		return "header"
	}
	return strings.ReplaceAll(f.Key, "_", "-")
}

// declare gives a command a flag for each field, but those named. They are checked
// before the command runs.
func (s *settings[T]) declare(cmd *cobra.Command, fields func(*T) []manifest.Field, but ...string) *cobra.Command {
	s.fields = fields
	s.flags = map[string]*flagValue{}
	for _, f := range fields(new(T)) {
		if !slices.Contains(but, f.Key) {
			s.flags[f.Key] = &flagValue{shape: f.Shape}
			cmd.Flags().Var(s.flags[f.Key], flagName(f), f.Help)
			if f.Shape == manifest.TakesNothing {
				cmd.Flags().Lookup(flagName(f)).NoOptDefVal = "true"
			}
		}
	}
	cmd.Flags().SortFlags = false
	cmd.PreRunE = func(*cobra.Command, []string) error { return s.apply(new(T)) }
	return cmd
}

// apply sets the fields whose flags were given.
func (s *settings[T]) apply(to *T) (err error) {
	for _, f := range s.fields(to) {
		for _, value := range cmp.Or(s.flags[f.Key], &flagValue{}).given {
			if bad := f.Set(value); bad != nil {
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

// jsonOrFile returns a flag's JSON, which "@" takes from a file.
func jsonOrFile(value string) (text string, err error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile {
		return value, textfile.CheckJSON(value)
	}
	text, err = textfile.Read(path, 4<<20)
	if err != nil {
		return "", err
	}
	if err := textfile.CheckJSON(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
