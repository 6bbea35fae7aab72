package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
)

// applyFlags is the flags of "apply".
type applyFlags struct {
	path, owner           string
	dryRun, strict, prune bool
}

func (a *app) applyCommand() *cobra.Command {
	var flags applyFlags
	cmd := offline("apply", "Create or update queues, tenants, topics, webhooks, calendars and schedules from YAML or JSON", func(ctx context.Context, _ string) error {
		return a.apply(ctx, flags)
	})
	cmd.Long = cmd.Short + `.

It checks the whole file before it changes anything, and warns of likely slips. Each entry
replaces the settings of what it names, but undoes no pause, and keeps a retention that it does not name. Without --prune, what the file
leaves out is left alone. The keys of an entry are the flags of "queues set", "tenants set",
"topics set", "webhooks create", "calendars put" and "schedules put", with "_" for "-".`
	cmd.Flags().StringVarP(&flags.path, "file", "f", "", "the `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show what would change")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "fail, and change nothing, if there is a warning")
	cmd.Flags().StringVar(&flags.owner, "owner", "", "record that what the file lists belongs to this `NAME`")
	cmd.Flags().BoolVar(&flags.prune, "prune", false, "remove what belongs to --owner and is no longer listed; queues and tenants only lose their limits, and topics stay")
	return needs(cmd, "file")
}

func (a *app) planner() manifest.Planner {
	return manifest.Planner{Store: a.store, Jobs: a.jobs, Hooks: a.hooks}
}

func (a *app) apply(ctx context.Context, flags applyFlags) error {
	if flags.prune && flags.owner == "" {
		return errors.New("--prune needs an --owner, so that it removes only what this file has listed")
	}
	m, err := manifest.Read(flags.path)
	if err := errors.Join(err, check.OptionalName("--owner", flags.owner)); err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	planner := a.planner()
	steps, err := planner.Plan(ctx, m)
	if err != nil {
		return err
	}
	warnings, err := planner.Slips(ctx, m)
	if err != nil {
		return err
	}
	warn(warnings...)
	if flags.strict && len(warnings) > 0 {
		return errors.New("nothing was changed, since --strict allows no warning")
	}
	var removals []manifest.Step
	if flags.prune {
		removals, err = planner.Prune(ctx, flags.owner, m, steps)
	}
	if err == nil && flags.owner != "" && !flags.dryRun {
		err = planner.Own(ctx, flags.owner, steps)
	}
	if err != nil {
		return err
	}
	all := slices.Concat(steps, removals)
	if flags.dryRun {
		return a.printSteps(all, true)
	}
	if err := a.applySteps(all); err != nil || flags.owner == "" {
		return err
	}
	return planner.Identify(ctx, steps)
}

// applySteps prints what was done even if a step fails, since that may include generated secrets.
func (a *app) applySteps(steps []manifest.Step) error {
	for i := range steps {
		err := steps[i].Apply()
		if err == nil {
			continue
		}
		done := steps[:i]
		if steps[i].Secret != "" {
			done = steps[:i+1] // it may have been stored
		}
		advice := errors.New("the rest was not applied; it is safe to apply the file again")
		return errors.Join(a.printSteps(done, false), err, advice)
	}
	return a.printSteps(steps, false)
}

func (a *app) printSteps(steps []manifest.Step, dryRun bool) error {
	if a.json {
		return printJSON(a.printer, append([]manifest.Step{}, steps...))
	}
	var out strings.Builder
	actions := map[manifest.Action]int{}
	for _, s := range steps {
		actions[s.Action]++
		fmt.Fprintf(&out, "%-9s  %s %s\n", s.Action, s.Kind, wire.Printable(s.Name))
		for _, c := range s.Changes {
			from := cmp.Or(c.From, "(default)") + " -> "
			if s.Action == manifest.Create {
				from = ""
			}
			fmt.Fprintf(&out, "             %s: %s\n", c.Field, wire.Printable(from+cmp.Or(c.To, "(default)")))
		}
		if s.PublicKey != "" {
			fmt.Fprintf(&out, "             its public key: %s\n", s.PublicKey)
		}
		if s.Secret != "" {
			fmt.Fprintf(&out, "             its secret, shown only now: %s\n", s.Secret)
		}
	}
	format := "%d created, %d updated, %d unchanged"
	removed := " removed"
	end := "\n"
	if dryRun {
		format = "%d to create, %d to update, %d unchanged"
		removed = " to remove"
		end = "; this was a dry run\n"
	}
	if n := actions[manifest.Delete] + actions[manifest.Reset]; n > 0 {
		format += ", " + number(n) + removed
	}
	format += end
	_, err := fmt.Fprintf(a.out, "%s"+format, &out, actions[manifest.Create], actions[manifest.Update], actions[manifest.Unchanged])
	return err
}
