package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
)

func (a *app) applyCommand() *cobra.Command {
	var path string
	var dryRun bool
	cmd := offline("apply", "Create or update queues, tenants, topics, webhooks and schedules from YAML or JSON", func(ctx context.Context, _ string) error {
		m, err := manifest.Read(path)
		if err != nil {
			return err
		}
		if err := a.connect(ctx); err != nil {
			return err
		}
		steps, err := manifest.Planner{Jobs: a.jobs, Hooks: a.hooks}.Plan(ctx, m)
		if err != nil {
			return err
		}
		if dryRun {
			return a.printSteps(steps, true)
		}
		return a.applySteps(steps)
	})
	cmd.Long = cmd.Short + `.

It checks the whole file before it changes anything. Each entry replaces the settings
of what it names, but undoes no pause. What the file leaves out is left alone. The keys
of an entry are the flags of "queues set", "tenants set", "topics set",
"webhooks create" and "schedules put", with "_" for "-".`
	cmd.Flags().StringVarP(&path, "file", "f", "", "the `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	return needs(cmd, "file")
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
		if s.Secret != "" {
			fmt.Fprintf(&out, "             its secret, shown only now: %s\n", s.Secret)
		}
	}
	format := "%d created, %d updated, %d unchanged\n"
	if dryRun {
		format = "%d to create, %d to update, %d unchanged; this was a dry run\n"
	}
	_, err := fmt.Fprintf(a.out, "%s"+format, &out, actions[manifest.Create], actions[manifest.Update], actions[manifest.Unchanged])
	return err
}
