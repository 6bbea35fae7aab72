// Package cli is the command "tenure". Apart from "serve" and "work", it is a client of the service: of a server's with --server,
// and otherwise of one in its own process. The flags of a command are the fields of its request.
package cli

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

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// Execute runs the command that the process was given, and returns its exit status.
func Execute() int {
	for i, arg := range os.Args {
		os.Args[i] = strings.Clone(arg) // "work" blanks out the memory that they came in
	}
	ctx, stop := context.WithCancel(context.Background())
	a := &app{printer: printer{out: os.Stdout}, stop: stop}
	err := a.root().ExecuteContext(ctx)
	stop()
	a.close()
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error() + a.hint(err)) {
		fmt.Fprintln(os.Stderr, "tenure:", show.Printable(strings.TrimSuffix(line, "\n")))
	}
	return 1
}

// trapSignals has the first signal from now on end the command's context. Before that,
// as when waiting for input, and after that first, a signal ends the process.
func (a *app) trapSignals(ctx context.Context) {
	trapped, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(trapped, func() {
		a.interrupted.Store(ctx.Err() == nil)
		release()
		a.stop()
	})
}

func (a *app) hint(err error) string {
	switch {
	case api.CodeOf(err) == api.Unauthenticated:
		return "\npass a key with --api-key, or in TENURE_API_KEY"
	case api.CodeOf(err) == api.NoArchive && slices.Contains(a.flagNames, "skip-archive"):
		return "\nto go on with what etcd has, give --skip-archive"
	case a.server != "", strings.Contains(err.Error(), "tenure doctor"): // which is its own remedy
	case errors.Is(err, store.ErrUnavailable) && a.secretIsRefused():
		return "\nthe cluster has another secret than " + a.secretFile + ": give the file that its members have"
	case errors.Is(err, store.ErrUnavailable) && !a.interrupted.Load():
		return fmt.Sprintf("\nis etcd at %s? Start one with \"tenure serve\", or set --endpoints and the TLS flags. "+
			"A cluster, or another user's \"tenure serve\", needs its --cluster-secret-file", strings.Join(a.etcdEndpoints(), ","))
	case errors.Is(err, webhook.ErrNoKey) && !strings.Contains(err.Error(), "master key"): // which has its own remedy
		return "\npass the key with --secret-key-file; if it is lost, give the webhook all its secrets anew with \"tenure webhooks update\""
	}
	return ""
}

func (a *app) root() *cobra.Command {
	root := group("tenure", "Jobs, cron schedules, workflows and webhooks on etcd",
		a.serveCommand(), a.workCommand(), reapCommand(),
		a.jobsCommand(), a.queuesCommand(), a.tenantsCommand(), a.batchesCommand(), a.workflowsCommand(), a.actionsCommand(),
		a.schedulesCommand(), a.calendarsCommand(), a.webhooksCommand(), a.topicsCommand(), a.portalCommand(),
		a.cronCommand(), a.exportCommand(), a.importCommand(), a.eventsCommand(), a.applyCommand(),
		a.keysCommand(), a.auditCommand(), a.archiveCommand(), a.payloadsCommand(), a.postgresCommand(), a.outboxCommand(),
		a.clusterCommand(), a.backupCommand(), a.restoreCommand(),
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
		for _, name := range []string{"server", "prefix", "queue", "topic", "credential", "kind", "schedule", "tenant", "batch", "from", "owner", "calendar", "id", "unique-key", "debounce-key", "lines", "label", "archive", "outbox", "since", "until"} {
			if f := cmd.Flags().Lookup(name); f != nil && f.Changed && isEmpty(f.Value) {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		typed := map[string]bool{}
		cmd.Flags().Visit(func(f *pflag.Flag) { typed[f.Name] = true })
		if err := readVariables(cmd.Flags()); err != nil {
			return err
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) { a.flagNames = append(a.flagNames, f.Name) })
		return errors.Join(a.chooseDoor(cmd, typed), trimLists(cmd.Flags()))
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

// checkArgs takes as many arguments as a command's usage names. Those in brackets may be left out.
func checkArgs(cmd *cobra.Command, args []string) error {
	most := strings.Count(cmd.Use, " ")
	least := most - strings.Count(cmd.Use, " [")
	if len(args) < least || len(args) > most || slices.Contains(args, "") {
		return fmt.Errorf("usage: %s (an argument cannot be empty, and one with spaces needs quotes)", cmd.UseLine())
	}
	return nil
}

func needs(cmd *cobra.Command, flags ...string) *cobra.Command {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

func (a *app) versionCommand() *cobra.Command {
	return command("version", "Print the version", func(context.Context, api.Nothing) error {
		type version struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}
		info, _ := debug.ReadBuildInfo()
		info = cmp.Or(info, &debug.BuildInfo{})
		v := version{Version: cmp.Or(info.Main.Version, "(devel)"), Go: info.GoVersion}
		return say(a.printer, v, "tenure %s, built with %s", v.Version, v.Go)
	})
}
