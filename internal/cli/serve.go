package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/runner/builtin"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

// leastQuota leaves room for the largest writes, and for the time that it takes to free space.
const leastQuota = 32 << 20

// A server is the flags of "serve".
type server struct {
	process
	embedded         embedded.Config
	quota            int64
	ownEtcd          *embedded.Etcd // nil with --endpoints
	credentialsFile  string
	totalCapacity    int
	uiOnly, readOnly bool
	compact          bool
}

func (a *app) serveCommand() *cobra.Command {
	s := &server{process: process{app: a}}
	var cmd *cobra.Command
	cmd = command("serve", "Run a node with the dashboard, and without --endpoints an etcd too", func(ctx context.Context, _ api.Nothing) error {
		if len(a.endpoints) > 0 && (cmd.Flags().Changed("data-dir") || cmd.Flags().Changed("etcd-listen") || cmd.Flags().Changed("quota")) {
			return errors.New("--data-dir, --etcd-listen and --quota are for the embedded etcd, which --endpoints turns off")
		}
		return s.serve(ctx)
	})
	cmd.Long = cmd.Short + `.

It delivers webhooks and, in every queue, works two kinds of job. SIGTERM drains.

  publish      {"topic": …, "type": …, "data": any JSON} publishes an event with its success
  tenure.http  {"url": …, "method": …, "headers": {…}, "body": …, "credential": …} makes a call`
	flags := cmd.Flags()
	flags.StringVar(&s.embedded.Dir, "data-dir", "tenure-data", "the embedded etcd's folder")
	flags.StringVar(&s.embedded.Listen, "etcd-listen", tenure.DefaultEndpoint, "the embedded etcd's address, on loopback")
	flags.Int64Var(&s.quota, "quota", 2<<30, "the `BYTES` within which the embedded etcd keeps its database, by trimming finished work if need be")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "the dashboard's address; off loopback it needs --token-file")
	flags.IntVar(&s.totalCapacity, "total-capacity", 0, "how many jobs this node runs at once, in all queues together (0: no limit)")
	a.declareAllowNet(flags)
	flags.StringSliceVar(&s.hosts, "allow-host", nil, "a `NAME` by which browsers reach the dashboard")
	flags.BoolVar(&s.uiOnly, "ui-only", false, "lead and work nothing")
	flags.BoolVar(&s.compact, "compact", false, "compact the history of the etcd at --endpoints, all of it; the embedded one does that itself")
	flags.BoolVar(&s.readOnly, "read-only", false, "let the dashboard and its API change nothing")
	flags.StringVar(&s.credentialsFile, "credentials-file", "", "credentials that jobs of the kind tenure.http can name, one a line: NAME ORIGIN Header: value")
	s.declare(cmd)
	nameVariables(flags)
	return cmd
}

func (s *server) serve(ctx context.Context) error {
	hooks, badHooks := s.webhookConfig()
	credentials, badCredentials := readCredentials(s.credentialsFile)
	badQuota := check.AtLeast("--quota", s.quota, leastQuota)
	badCapacity := check.AtLeast("--total-capacity", s.totalCapacity, 0)
	if err := errors.Join(badHooks, badCredentials, s.checkFlags(), badQuota, badCapacity); err != nil {
		return err
	}
	listener, token, err := s.bind(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if len(s.endpoints) == 0 {
		s.embedded.Logger = s.etcdLogger()
		s.embedded.QuotaBytes = s.etcdQuota()
		etcd, err := embedded.Start(ctx, s.embedded)
		if err != nil {
			return err
		}
		defer etcd.Close()
		s.ownEtcd = etcd
		// An upgrade waits for the leases of an older process that crashed. They run out only while this etcd is up.
		s.openTimeout = time.Hour
		s.endpoints = []string{etcd.Endpoint()}
	}

	defer s.close() // before the embedded etcd, so that the leases are revoked
	err = s.join(ctx, tenure.Config{
		Jobs:     scheduler.Config{TotalCapacity: s.totalCapacity},
		Webhooks: hooks,
		Admin:    admin.Config{Writes: !s.readOnly, Hosts: s.hosts},
	})
	if err != nil {
		return err
	}
	err = errors.Join(
		httpjob.Handle(s.node.Jobs, httpjob.Config{AllowNets: hooks.AllowNets, Credentials: credentials}),
		builtin.HandlePublish(s.node.Jobs, s.node.Webhooks),
		s.announce(listener.Addr()))
	if err != nil {
		return err
	}
	return s.run(ctx, listener, token)
}

// etcdQuota is --quota, unless the database has reached that already. etcd would then refuse the
// very writes by which finished work is trimmed, and a backlog worked off.
func (s *server) etcdQuota() int64 {
	file, err := os.Stat(datadir.ToBackendFileName(s.embedded.Dir))
	if err != nil || file.Size() < s.quota/100*95 {
		return s.quota
	}
	return file.Size() + s.quota/2
}

// etcdLogger shows only what the embedded etcd dies of, and then ends the process.
func (s *server) etcdLogger() *zap.Logger {
	exit := etcdFailure{dir: s.embedded.Dir}
	return s.logger(zapcore.PanicLevel).Named("etcd").WithOptions(zap.WithPanicHook(exit), zap.WithFatalHook(exit))
}

type etcdFailure struct{ dir string }

func (f etcdFailure) OnWrite(*zapcore.CheckedEntry, []zapcore.Field) {
	fmt.Fprintf(os.Stderr, "tenure: the embedded etcd has failed, for the reason above. If the disk of %q is full, free some space and start again: nothing that was acknowledged is lost\n", f.dir)
	os.Exit(1)
}

func (s *server) announce(addr net.Addr) error {
	type ready struct {
		Node      string   `json:"node"`
		Dashboard string   `json:"dashboard"`
		Endpoints []string `json:"endpoints"`
	}
	r := ready{Node: s.node.Store.Node(), Dashboard: "http://" + addr.String() + "/", Endpoints: s.endpoints}
	return say(s.printer, r, "node %s is up: etcd at %s, dashboard at %s", r.Node, strings.Join(r.Endpoints, ","), r.Dashboard)
}

func (s *server) run(ctx context.Context, listener net.Listener, token string) error {
	history, err := compactor.New(s.node.Store, compactor.Config{})
	if err != nil {
		return err
	}
	dashboard := s.node.Dashboard()
	parts := []func(context.Context) error{s.node.Run}
	if s.uiOnly {
		parts[0] = dashboard.Run
	}
	if s.ownEtcd != nil {
		parts = append(parts, func(ctx context.Context) error { return s.ownEtcd.KeepWithinQuota(ctx, s.node.Store, s.quota) })
	}
	if s.compact {
		parts = append(parts, history.Run)
	}
	return s.runBehind(ctx, listener, s.routes(ctx, dashboard, token), parts...)
}
