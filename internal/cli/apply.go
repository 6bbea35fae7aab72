package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/service/manifest"
)

func (a *app) applyCommand() *cobra.Command {
	var path string
	cmd := command("apply", api.Apply.Summary, func(ctx context.Context, file api.Manifest) error {
		file.File = path
		return a.apply(ctx, file)
	}, "text", "file")
	cmd.Long = cmd.Short + `.

It checks the whole file before it changes anything, and warns of likely slips. Each entry
replaces the settings of what it names, but undoes no pause, and keeps a retention that it does not name. Without --prune, what the file
leaves out is left alone. The keys of an entry are the flags of "queues set", "tenants set",
"topics set", "webhooks create", "calendars put" and "schedules put", with "_" for "-".`
	cmd.Flags().StringVarP(&path, "file", "f", "", "the `FILE`, or - for standard input")
	return needs(cmd, "file")
}

// apply prints what was done even if a step fails, since that may include generated secrets.
func (a *app) apply(ctx context.Context, file api.Manifest) (err error) {
	file.Text, err = textfile.Read(file.File, manifest.MaxBytes)
	if err != nil {
		return err
	}
	if _, err := manifest.Parse(file.File, file.Text); err != nil { // which needs no etcd
		return err
	}
	applied, err := ask(ctx, a, api.Apply, file)
	warn(applied.Warnings.Warnings...)
	if applied.Steps == nil {
		return err
	}
	return errors.Join(a.printSteps(applied.Steps, file.DryRun), err)
}

func (a *app) printSteps(steps []api.AppliedStep, dryRun bool) error {
	if a.json {
		return printJSON(a.printer, append([]api.AppliedStep{}, steps...))
	}
	var out strings.Builder
	actions := map[api.Effect]int{}
	for _, s := range steps {
		actions[s.Action]++
		fmt.Fprintf(&out, "%-9s  %s %s\n", s.Action, s.Kind, show.Printable(s.Name))
		for _, c := range s.Changes {
			from := cmp.Or(c.From, "(default)") + " -> "
			if s.Action == api.Create {
				from = ""
			}
			fmt.Fprintf(&out, "             %s: %s\n", c.Field, show.Printable(from+cmp.Or(c.To, "(default)")))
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
	if n := actions[api.Delete] + actions[api.Reset]; n > 0 {
		format += ", " + number(n) + removed
	}
	format += end
	_, err := fmt.Fprintf(a.out, "%s"+format, &out, actions[api.Create], actions[api.Update], actions[api.Unchanged])
	return err
}
