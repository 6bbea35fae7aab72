package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"net/http"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/runner/builtin"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/store"
)

// A serving is the flags of "serve".
type serving struct {
	process
	own              server.Config
	backupEvery      api.Duration
	keepBlobs        api.Duration
	archiving        archiving
	outboxURL        string
	keepRows         api.Duration
	archive          *archive.Archive // or nil
	member           *server.Member   // nil with --endpoints
	access           access
	credentialsFile  string
	totalCapacity    int
	uiOnly, readOnly bool
	compact          bool
}

func (a *app) serveCommand() *cobra.Command {
	s := &serving{process: process{app: a}}
	ownEtcd := s.ownEtcdFlags()
	cmd := command("serve", "Run a node with the dashboard, and without --endpoints a member of etcd too", func(ctx context.Context, _ api.Nothing) (err error) {
		ownEtcd.VisitAll(func(f *pflag.Flag) {
			if f.Changed && len(a.endpoints) > 0 {
				err = fmt.Errorf("--%s is for the embedded etcd, which --endpoints turns off", f.Name)
			}
		})
		if err != nil {
			return err
		}
		return s.serve(ctx)
	})
	cmd.Long = cmd.Short + `.

It delivers webhooks and, in every queue, works two kinds of job. SIGTERM drains.

  publish      {"topic": …, "type": …, "data": any JSON} publishes an event with its success
  tenure.http  {"url": …, "method": …, "headers": {…}, "body": …, "credential": …} makes a call`
	flags := cmd.Flags()
	flags.AddFlagSet(ownEtcd)
	flags.StringVar(&s.listen, "listen", defaultDashboard, "the address of the dashboard and its API")
	s.access.declare(flags)
	s.archiving.declare(flags)
	flags.TextVar(&s.keepBlobs, "blob-keep", api.Duration(0), "the `duration` for which a large payload is kept once nothing names it, and so the age up to which a backup is whole (0: as it is stored, at first 48h)")
	flags.StringVar(&s.outboxURL, "outbox", "", "relay the outbox of the PostgreSQL database at this `URL`")
	flags.TextVar(&s.keepRows, "outbox-keep", api.Duration(0), "the `duration` for which it keeps the rows that are relayed, and so the age up to which a backup loses none (0: 48h, or as long as --backup-dir needs)")
	flags.IntVar(&s.totalCapacity, "total-capacity", 0, "how many jobs this node runs at once, in all queues together (0: no limit)")
	a.declareAllowNet(flags)
	flags.BoolVar(&s.uiOnly, "ui-only", false, "lead no queue or topic, and work nothing")
	flags.BoolVar(&s.compact, "compact", false, "compact the history of the etcd at --endpoints, all of it; the embedded one does that itself")
	flags.BoolVar(&s.readOnly, "read-only", false, "let the dashboard and its API change nothing")
	flags.StringVar(&s.credentialsFile, "credentials-file", "", "credentials that jobs of the kind tenure.http can name, one a line: NAME ORIGIN Header: value")
	s.declare(local(cmd))
	nameVariables(flags)
	return cmd
}

func (s *serving) ownEtcdFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&s.own.Dir, "data-dir", "tenure-data", "the embedded etcd's folder")
	flags.StringVar(&s.own.Listen, "etcd-listen", tenure.DefaultEndpoint, "its address for clients")
	flags.StringVar(&s.own.PeerListen, "peer-listen", "", "its address for the other members, which must be among --peers")
	flags.StringSliceVar(&s.own.Peers, "peers", nil, "the --peer-listen of every member, the same on each; it needs --cluster-secret-file")
	flags.StringVar(&s.own.Advertise, "advertise", "", "the `HOST` by which the others reach this member, if it listens on another, such as 0.0.0.0")
	flags.Int64Var(&s.own.QuotaBytes, "quota", 2<<30, "the `BYTES` within which the embedded etcd keeps its database, by trimming finished work if need be")
	flags.StringVar(&s.own.Backups.Dir, "backup-dir", "", "a folder in which the member that leads makes backups")
	flags.TextVar(&s.backupEvery, "backup-every", api.Duration(time.Hour), "the `duration` between two of those")
	flags.IntVar(&s.own.Backups.Keep, "backup-keep", 24, "how many of them stay")
	return flags
}

func (s *serving) serve(ctx context.Context) error {
	hooks, badHooks := s.webhookConfig()
	credentials, badCredentials := readCredentials(s.credentialsFile)
	badCapacity := check.AtLeast("--total-capacity", s.totalCapacity, 0)
	if err := errors.Join(badHooks, badCredentials, s.checkFlags(), badCapacity, s.archiving.check(), s.openDatabase()); err != nil {
		return err
	}
	listener, token, err := s.bind(ctx, !s.access.noAuth)
	if err != nil {
		return err
	}
	defer listener.Close()
	cfg := tenure.Config{Jobs: scheduler.Config{TotalCapacity: s.totalCapacity}, Webhooks: hooks}
	cfg.Store.Payloads.KeepBlobs = s.keepForBackups(s.keepBlobs)
	cfg.Outbox, err = s.outboxConfig()
	if err != nil {
		return err
	}
	if cfg.Outbox.DB != nil {
		defer cfg.Outbox.DB.Close()
	}
	cfg.Admin, err = s.adminConfig(listener.Addr(), token)
	if err != nil {
		return err
	}
	if len(s.endpoints) == 0 {
		if err := s.startMember(ctx); err != nil && s.interrupted.Load() {
			return nil // it was told to stop while it waited for its peers
		} else if err != nil {
			return err
		}
		defer s.member.Close()
		cfg.Client = s.member.Client()
	}

	defer s.close() // before the embedded etcd, so that the leases are revoked
	if err := s.join(ctx, cfg); err != nil {
		return err
	}
	s.archive, err = s.openArchive(ctx)
	if err != nil {
		return err
	}
	key := s.firstKey(ctx)
	defer s.leaveKey(key, listener.Addr())()
	err = errors.Join(
		httpjob.Handle(s.node.Jobs, httpjob.Config{AllowNets: hooks.AllowNets, Credentials: credentials}),
		builtin.HandlePublish(s.node.Jobs, s.node.Webhooks),
		s.announce(listener.Addr(), key))
	if err != nil {
		return err
	}
	return s.run(ctx, listener)
}

// keepForBackups is by default as long as the oldest of the member's own backups needs.
func (s *serving) keepForBackups(given api.Duration) time.Duration {
	backups := time.Duration(s.backupEvery) * time.Duration(s.own.Backups.Keep+1)
	if given == 0 && s.own.Backups.Dir != "" && backups > payload.DefaultKeep {
		return backups
	}
	return time.Duration(given)
}

func (s *serving) outboxConfig() (tenure.OutboxConfig, error) {
	switch {
	case s.outboxURL == "":
		return tenure.OutboxConfig{}, nil
	case s.uiOnly:
		return tenure.OutboxConfig{}, errors.New("a node with --ui-only relays nothing: leave out that, or --outbox")
	case s.keepRows != 0 && s.keepRows < api.Duration(time.Second):
		return tenure.OutboxConfig{}, errors.New("--outbox-keep must be at least 1s")
	}
	db, err := openOutbox("--outbox", s.outboxURL)
	return tenure.OutboxConfig{DB: db, Keep: s.keepForBackups(s.keepRows)}, err
}

// flagsOfFields words the errors of package server for the command.
var flagsOfFields = strings.NewReplacer("QuotaBytes", "--quota", "Backups.Every", "--backup-every", "Backups.Keep", "--backup-keep", "Name ", "--name ")

func (s *serving) startMember(ctx context.Context) (err error) {
	cfg := s.own
	cfg.Backups.Every = time.Duration(s.backupEvery)
	cfg.SecretFile = s.secretFile
	cfg.Name = s.name
	cfg.Logger = s.log
	cfg.EtcdLogger = s.etcdLogger()
	cfg.MeterProvider = s.meters
	if cfg.QuotaBytes == 0 || cfg.Backups.Every == 0 || cfg.Backups.Keep == 0 {
		return errors.New("--quota, --backup-every and --backup-keep must be more than zero")
	}

	s.trapSignals(ctx)
	s.member, err = server.Start(ctx, cfg)
	if errors.Is(err, store.ErrInvalid) {
		return errors.New(flagsOfFields.Replace(err.Error()))
	}
	if err != nil {
		return err
	}
	// An upgrade waits for the leases of an older process that crashed. They run out only while this etcd is up.
	s.openTimeout = time.Hour
	s.endpoints = []string{s.member.Endpoint()}
	s.metrics = append(s.metrics, prometheus.GathererFunc(gatherEtcdMetrics))
	return nil
}

// gatherEtcdMetrics takes them from where etcd registers them.
func gatherEtcdMetrics() ([]*dto.MetricFamily, error) {
	all, err := prometheus.DefaultGatherer.Gather()
	return slices.DeleteFunc(all, func(family *dto.MetricFamily) bool { return !strings.HasPrefix(family.GetName(), "etcd_") }), err
}

// etcdLogger shows only what the embedded etcd dies of, and then ends the process.
func (s *serving) etcdLogger() *zap.Logger {
	exit := etcdFailure{dir: s.own.Dir}
	return s.logger(zapcore.PanicLevel).Named("etcd").WithOptions(zap.WithPanicHook(exit), zap.WithFatalHook(exit))
}

type etcdFailure struct{ dir string }

func (f etcdFailure) OnWrite(*zapcore.CheckedEntry, []zapcore.Field) {
	fmt.Fprintf(os.Stderr, "tenure: the embedded etcd has failed, for the reason above. If the disk of %q is full, free some space and start again: nothing that was acknowledged is lost. "+
		"If the folder is damaged or an old copy, and other members have the data, empty it and start again\n", f.dir)
	os.Exit(1)
}

func (s *serving) announce(addr net.Addr, key string) error {
	type ready struct {
		Node      string   `json:"node"`
		Dashboard string   `json:"dashboard"`
		Endpoints []string `json:"endpoints"`
		SignIn    string   `json:"sign_in,omitempty"`
	}
	r := ready{Node: s.node.Store.Node(), Dashboard: s.urlAt(addr), Endpoints: s.endpoints}
	format := "node %s is up: etcd at %s, dashboard at %s%s"
	if key != "" {
		r.SignIn = s.publicURL(addr) + s.node.Dashboard().SignInLink(key)
		format = "node %s is up: etcd at %s, dashboard at %s\nto sign in, open this within 15 minutes: %s"
	}
	return say(s.printer, r, format, r.Node, strings.Join(r.Endpoints, ","), r.Dashboard, r.SignIn)
}

func (s *serving) run(ctx context.Context, listener net.Listener) error {
	history, err := compactor.New(s.node.Store, compactor.Config{})
	if err != nil {
		return err
	}
	dashboard := s.node.Dashboard()
	parts := []func(context.Context) error{s.node.Run}
	if s.uiOnly {
		parts[0] = dashboard.Run
	}
	if s.member != nil {
		parts = append(parts, func(ctx context.Context) error { return s.member.Run(ctx, s.node.Store) })
	}
	if s.archive != nil {
		parts = append(parts, s.archive.Run)
	}
	if s.compact {
		parts = append(parts, history.Run)
	}
	pages := http.NewServeMux()
	pages.Handle("/", dashboard)
	pages.Handle("/portal/", http.StripPrefix("/portal", dashboard.Portal()))
	return s.runBehind(ctx, listener, s.routes(ctx, pages, dashboard.Guard, s.checkEtcd), parts...)
}
