// Tenure runs a node with a dashboard, and inspects and changes jobs, schedules and
// webhooks. Run "tenure help", or see docs/cli.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func main() {
	for i, arg := range os.Args {
		os.Args[i] = strings.Clone(arg) // "work" blanks out the memory that they came in
	}
	ctx, stop := context.WithCancel(context.Background())
	a := &app{printer: printer{out: os.Stdout}, stop: stop}
	err := a.root().ExecuteContext(ctx)
	stop()
	a.close()
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error() + a.hint(err)) {
		fmt.Fprintln(os.Stderr, "tenure:", wire.Printable(strings.TrimSuffix(line, "\n")))
	}
	os.Exit(1)
}

// trapSignals has the first signal from now on end the command's context. Before that,
// as when waiting for input, and after that first, a signal ends the process.
func (a *app) trapSignals(ctx context.Context) {
	trapped, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(trapped, func() {
		release()
		a.stop()
	})
}

func (a *app) hint(err error) string {
	switch {
	case errors.Is(err, store.ErrUnavailable):
		return fmt.Sprintf("\nis etcd at %s? Start one with \"tenure serve\", or set --endpoints and the TLS flags", strings.Join(a.etcdEndpoints(), ","))
	case errors.Is(err, webhook.ErrNoKey):
		return "\npass the key with --secret-key-file; if it is lost, give the webhook all its secrets anew with \"tenure webhooks update\""
	}
	return ""
}

func (a *app) root() *cobra.Command {
	root := group("tenure", "Jobs, cron schedules, workflows and webhooks on etcd",
		a.serveCommand(), a.workCommand(), reapCommand(),
		a.seen.on(a.jobsCommand(), true, "cancel", "retry", "delete"),
		a.seen.on(a.queuesCommand(), false, "delete"),
		a.tenantsCommand(),
		a.seen.on(a.batchesCommand(), true, "close", "cancel", "retry", "delete"),
		a.seen.on(a.workflowsCommand(), true, "cancel", "retry"),
		a.seen.on(a.schedulesCommand(), false, "pause", "resume", "trigger", "backfill", "delete"),
		a.seen.on(a.calendarsCommand(), false, "delete"),
		a.seen.on(a.webhooksCommand(), false, "update", "pause", "resume", "replay", "skip", "seek", "rotate", "delete"),
		a.seen.on(a.topicsCommand(), false, "delete"),
		a.cronCommand(), a.exportCommand(), a.importCommand(), a.eventsCommand(), a.applyCommand(),
		a.leadersCommand(), a.doctorCommand(), a.recoverSpaceCommand(), a.upgradeCommand(), a.versionCommand())
	root.Example = `  tenure serve --allow-net 127.0.0.0/8
  tenure webhooks create demo --topic demo --url http://127.0.0.1:9000/
  tenure schedules put pulse --cron '@every 5s' --kind publish --args '{"topic":"demo","type":"pulse"}'`
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nsee \"%s --help\"", err, cmd.CommandPath())
	})
	a.declare(root.PersistentFlags())
	nameVariables(root.PersistentFlags())
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset variable in a script must not widen what a command touches.
		for _, name := range []string{"prefix", "queue", "kind", "schedule", "tenant", "batch", "from", "owner", "calendar", "id", "unique-key", "debounce-key", "lines"} {
			if f := cmd.Flags().Lookup(name); f != nil && f.Changed && isEmpty(f.Value) {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		if err := readVariables(cmd.Flags()); err != nil {
			return err
		}
		return trimLists(cmd.Flags())
	}
	return root
}

const variableNote = "variable"

// nameVariables lets the environment stand in for each of the flags.
func nameVariables(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TENURE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		f.Usage = f.Usage + " [$" + name + "]"
		f.Annotations = map[string][]string{variableNote: {name}}
	})
}

func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, name := range f.Annotations[variableNote] {
			if value := os.Getenv(name); value != "" && !f.Changed {
				if bad := flags.Set(f.Name, value); bad != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
				}
			}
		}
	})
	return err
}

// trimLists lets a list be typed as "a, b". An item that kept its space would be wrong unnoticed,
// as an endpoint that is never reached.
func trimLists(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		list, isList := f.Value.(pflag.SliceValue)
		if !isList {
			return
		}
		var items []string
		for _, item := range list.GetSlice() {
			if item := strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		if len(items) == 0 && len(list.GetSlice()) > 0 {
			err = errors.Join(err, fmt.Errorf("--%s is empty", f.Name))
		}
		err = errors.Join(err, list.Replace(items))
	})
	return err
}

// group is a command that only has others. Unlike cobra's own, it fails on a word
// that it does not know.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		advice := fmt.Sprintf("see \"%s --help\"", cmd.CommandPath())
		if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
			advice = "did you mean " + strings.Join(similar, ", or ") + "?"
		}
		return fmt.Errorf("unknown command %q: %s", args[0], advice)
	}
	cmd.AddCommand(commands...)
	return cmd
}

// offline is a command that needs no etcd. It takes one argument if use names one, which
// it may do in brackets.
func offline(use, short string, run func(ctx context.Context, arg string) error) *cobra.Command {
	return &cobra.Command{
		Use:               use,
		Short:             short,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, args []string) error {
			most := strings.Count(use, " ")
			least := most - strings.Count(use, " [")
			if len(args) < least || len(args) > most || slices.Contains(args, "") {
				return fmt.Errorf("usage: %s (an argument cannot be empty, and one with spaces needs quotes)", cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), strings.Join(args, "")) },
	}
}

// online is a command that first connects.
func (a *app) online(use, short string, run func(ctx context.Context, arg string) error) *cobra.Command {
	return offline(use, short, func(ctx context.Context, arg string) error {
		if err := a.connect(ctx); err != nil {
			return err
		}
		return run(ctx, arg)
	})
}

// act is a command that does one thing to what its argument names, and says so.
func act[Ref any](a *app, use, short, done string, find func(string) Ref, do func(Ref, context.Context) error) *cobra.Command {
	return a.online(use, short, func(ctx context.Context, name string) error {
		if err := do(find(name), ctx); err != nil {
			return err
		}
		return a.done(name, done)
	})
}

func needs(cmd *cobra.Command, flags ...string) *cobra.Command {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

func (a *app) versionCommand() *cobra.Command {
	return offline("version", "Print the version", func(context.Context, string) error {
		type version struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}
		info, _ := debug.ReadBuildInfo()
		info = cmp.Or(info, &debug.BuildInfo{})
		v := version{Version: cmp.Or(info.Main.Version, "(devel)"), Go: info.GoVersion}
		return show(a.printer, v, "tenure %s, built with %s", v.Version, v.Go)
	})
}
