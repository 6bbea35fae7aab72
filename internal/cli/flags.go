package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/field"
)

// argumentKeys is the field that each argument in a command's usage sets, where that is not the argument's own name.
var argumentKeys = map[string]string{"WORKFLOW": "kind", "EXPR": "cron", "REQUEST": "request_id"}

// A flagValue keeps what its flag was given, until there is a request to set.
type flagValue struct {
	shape field.Shape
	given []string
}

func (f *flagValue) Type() string { return string(f.shape) }

func (f *flagValue) String() string { return "" }

func (f *flagValue) Set(value string) (err error) {
	switch path, isFile := strings.CutPrefix(value, "@"); {
	case f.shape == field.TakesList:
		return f.setList(value)
	case f.shape == field.TakesJob && !isFile && field.IsKind(value):
	case f.shape == field.TakesJSON, f.shape == field.TakesJob:
		value, err = jsonOrFile(value)
	case f.shape == field.TakesSecret && isFile:
		value, err = textfile.ReadSecret(path)
	}
	f.given = append(f.given, value)
	return err
}

// setList passes over empty items. A list that has no other is cleared.
func (f *flagValue) setList(value string) error {
	before := len(f.given)
	for item := range strings.SplitSeq(value, ",") {
		if item := strings.TrimSpace(item); item != "" {
			f.given = append(f.given, item)
		}
	}
	if len(f.given) == before {
		f.given = append(f.given, "")
	}
	return nil
}

func isEmpty(value pflag.Value) bool {
	if f, ok := value.(*flagValue); ok {
		return slices.Contains(f.given, "")
	}
	return value.String() == ""
}

// A form is the arguments and the flags of a command, by the keys of the fields of an In.
type form[In any] struct {
	arguments map[string]string
	flags     map[string]*flagValue
}

// fill sets the fields that were given.
func (fm form[In]) fill(request *In) error {
	for _, f := range field.Of(request) {
		if value, given := fm.arguments[f.Key]; given {
			if bad := f.Set(value); bad != nil {
				return fmt.Errorf("the %s: %w", f.Key, bad)
			}
		}
		for _, value := range cmp.Or(fm.flags[f.Key], &flagValue{}).given {
			if bad := f.Set(value); bad != nil {
				return fmt.Errorf("--%s: %w", f.Flag(), bad)
			}
		}
	}
	return nil
}

// over returns base with what was given, which has been checked.
func (fm form[In]) over(base In) In {
	_ = fm.fill(&base)
	return base
}

// command makes a command of a request. The arguments in use set the fields of their names, and every other field is a flag,
// but for those whose keys are given.
func command[In any](use, short string, run func(context.Context, In) error, but ...string) *cobra.Command {
	return formCommand(use, short, func(ctx context.Context, in In, _ form[In]) error { return run(ctx, in) }, but...)
}

// formCommand is [command] for one that must know which flags were given.
func formCommand[In any](use, short string, run func(context.Context, In, form[In]) error, but ...string) *cobra.Command {
	var keys []string
	for _, word := range strings.Fields(use)[1:] {
		word = strings.Trim(word, "[]")
		keys = append(keys, cmp.Or(argumentKeys[word], strings.ToLower(word)))
	}

	fm := form[In]{arguments: map[string]string{}, flags: map[string]*flagValue{}}
	cmd := &cobra.Command{Use: use, Short: short, Args: checkArgs, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.Flags().SortFlags = false
	for _, f := range field.Of(new(In)) {
		if fm.flags[f.Key] == nil && !slices.Contains(keys, f.Key) && !slices.Contains(but, f.Key) {
			fm.flags[f.Key] = declareFlag(cmd, f)
		}
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			fm.arguments[keys[i]] = arg
		}
		var in In
		if err := fm.fill(&in); err != nil {
			return err
		}
		return run(cmd.Context(), in, fm)
	}
	return cmd
}

func declareFlag(cmd *cobra.Command, f *field.Field) *flagValue {
	value := &flagValue{shape: f.Shape}
	help := f.Help
	if f.Shape == field.TakesJSON || f.Shape == field.TakesJob || f.Shape == field.TakesSecret {
		help += "; or @FILE"
	}
	if len(f.Choices) > 0 {
		help += ": " + strings.Join(f.Choices, ", ")
	}
	flag := cmd.Flags().VarPF(value, f.Flag(), f.Declared.Tag.Get("short"), help)
	if f.Shape == field.TakesNothing {
		flag.NoOptDefVal = "true"
	}
	if f.Required {
		needs(cmd, f.Flag())
	}
	if len(f.Choices) > 0 {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(f.Flag(), cobra.FixedCompletions(f.Choices, cobra.ShellCompDirectiveNoFileComp)))
	}
	return value
}

// optional lets a command go without flags that its request needs.
func optional(cmd *cobra.Command, flags ...string) *cobra.Command {
	for _, name := range flags {
		delete(cmd.Flags().Lookup(name).Annotations, cobra.BashCompOneRequiredFlag)
	}
	return cmd
}

// jsonOrFile returns a flag's JSON, which "@" takes from a file.
func jsonOrFile(value string) (text string, err error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile {
		return value, textfile.CheckJSON(value)
	}
	text, err = textfile.Read(path, 2*payload.MaxSize) // it may be in UTF-16
	if err != nil {
		return "", err
	}
	if err := textfile.CheckJSON(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
