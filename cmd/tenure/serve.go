package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

// leastQuota leaves room for the largest writes, and for the time that it takes to free space.
const leastQuota = 32 << 20

// A server is the flags of "serve".
type server struct {
	*app
	etcd             embedded.Config
	quota            int64
	ownEtcd          *embedded.Etcd // nil with --endpoints
	listen, name     string
	leaseTTL         wire.Duration
	tokenFile, level string
	hosts            []string
	uiOnly, readOnly bool
	compact          bool
}

func (a *app) serveCommand() *cobra.Command {
	s := &server{app: a}
	var cmd *cobra.Command
	cmd = offline("serve", "Run a node with the dashboard, and without --endpoints an etcd too", func(ctx context.Context, _ string) error {
		if len(a.endpoints) > 0 && (cmd.Flags().Changed("data-dir") || cmd.Flags().Changed("etcd-listen") || cmd.Flags().Changed("quota")) {
			return errors.New("--data-dir, --etcd-listen and --quota are for the embedded etcd, which --endpoints turns off")
		}
		return s.serve(ctx)
	})
	cmd.Long = cmd.Short + `.

It delivers webhooks and, in every queue, works jobs of the kind "publish". Their
arguments are {"topic": …, "type": …, "data": any JSON}, and each publishes its event
together with its success. SIGTERM drains.`
	flags := cmd.Flags()
	flags.StringVar(&s.etcd.Dir, "data-dir", "tenure-data", "the embedded etcd's folder")
	flags.StringVar(&s.etcd.Listen, "etcd-listen", defaultEndpoint, "the embedded etcd's address, on loopback")
	flags.Int64Var(&s.quota, "quota", 2<<30, "the `BYTES` within which the embedded etcd keeps its database, by trimming finished work if need be")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "the dashboard's address; off loopback it needs --token-file")
	flags.StringVar(&s.name, "name", "", "this node's name (default: the host's, and a random suffix)")
	flags.TextVar(&s.leaseTTL, "lease-ttl", wire.Duration(lease.DefaultTTL), "the `duration` for which a node that died keeps its terms and jobs")
	flags.IntVar(&a.working.TotalCapacity, "total-capacity", 0, "how many jobs this node runs at once, in all queues together (0: no limit)")
	a.declareAllowNet(flags)
	flags.StringVar(&s.tokenFile, "token-file", "", "a file with a token that requests must bear; browsers ask for it as the password")
	flags.StringSliceVar(&s.hosts, "allow-host", nil, "a `NAME` by which browsers reach the dashboard")
	flags.BoolVar(&s.uiOnly, "ui-only", false, "lead and work nothing")
	flags.BoolVar(&s.compact, "compact", false, "compact the history of the etcd at --endpoints, all of it; the embedded one does that itself")
	flags.BoolVar(&s.readOnly, "read-only", false, "let the dashboard and its API change nothing")
	flags.StringVar(&s.level, "log-level", "info", "debug, info, warn or error")
	nameVariables(flags)
	return cmd
}

func (s *server) serve(ctx context.Context) error {
	hooks, badHooks := s.webhookConfig()
	level, badLevel := zapcore.ParseLevel(s.level)
	badTTL := check.AtLeast("--lease-ttl", s.leaseTTL, wire.Duration(time.Second))
	badQuota := check.AtLeast("--quota", s.quota, leastQuota)
	badCapacity := check.AtLeast("--total-capacity", s.working.TotalCapacity, 0)
	if err := errors.Join(badHooks, badLevel, badTTL, badQuota, badCapacity); err != nil {
		return err
	}
	listener, token, err := s.bind(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if len(s.endpoints) == 0 {
		s.etcd.Logger = s.etcdLogger()
		s.etcd.QuotaBytes = s.etcdQuota()
		etcd, err := embedded.Start(ctx, s.etcd)
		if err != nil {
			return err
		}
		defer etcd.Close()
		s.ownEtcd = etcd
		s.endpoints = []string{etcd.Endpoint()}
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return err
	}
	log := s.logger(level)
	defer s.close() // before the embedded etcd, so that the leases are revoked
	err = s.open(ctx, store.Config{
		Node:          s.name,
		LeaseTTL:      time.Duration(s.leaseTTL),
		Logger:        log,
		MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)),
	}, hooks)
	if err != nil {
		return err
	}
	dashboard, err := admin.New(s.store, admin.Config{Writes: !s.readOnly, Hosts: s.hosts, Webhooks: s.hooks})
	if err != nil {
		return err
	}
	if err := s.announce(listener.Addr()); err != nil {
		return err
	}
	return s.run(ctx, listener, dashboard, &http.Server{
		Handler:           s.routes(ctx, dashboard, registry, token),
		ErrorLog:          zap.NewStdLog(log),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	})
}

func (s *server) logger(level zapcore.Level) *zap.Logger {
	cfg := zap.NewProductionEncoderConfig()
	cfg.EncodeTime = zapcore.ISO8601TimeEncoder
	cfg.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(cfg)
	if s.json {
		encoder = zapcore.NewJSONEncoder(cfg)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(escaper{to: os.Stderr})), level))
}

// etcdQuota is --quota, unless the database has reached that already. etcd would then refuse the
// very writes by which finished work is trimmed, and a backlog worked off.
func (s *server) etcdQuota() int64 {
	file, err := os.Stat(datadir.ToBackendFileName(s.etcd.Dir))
	if err != nil || file.Size() < s.quota/100*95 {
		return s.quota
	}
	return file.Size() + s.quota/2
}

// etcdLogger shows only what the embedded etcd dies of, and then ends the process.
func (s *server) etcdLogger() *zap.Logger {
	exit := etcdFailure{dir: s.etcd.Dir}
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
	r := ready{Node: s.store.Node(), Dashboard: "http://" + addr.String() + "/", Endpoints: s.endpoints}
	return show(s.printer, r, "node %s is up: etcd at %s, dashboard at %s", r.Node, strings.Join(r.Endpoints, ","), r.Dashboard)
}

// run keeps answering HTTP until the node has drained.
func (s *server) run(ctx context.Context, listener net.Listener, dashboard *admin.Handler, web *http.Server) error {
	if err := scheduler.Handle(s.jobs, scheduler.NewKind[json.RawMessage]("publish"), s.publish); err != nil {
		return err
	}
	history, err := compactor.New(s.store, compactor.Config{})
	if err != nil {
		return err
	}
	node := []func(context.Context) error{dashboard.Run}
	if !s.uiOnly {
		node = append(node, s.jobs.Run, s.hooks.Run)
	}
	if s.ownEtcd != nil {
		node = append(node, func(ctx context.Context) error { return s.ownEtcd.KeepWithinQuota(ctx, s.store, s.quota) })
	}
	if s.compact {
		node = append(node, history.Run)
	}
	return tenure.Run(ctx, func(context.Context) error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}, func(ctx context.Context) error {
		err := tenure.Run(ctx, node...)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = web.Shutdown(grace) // what it leaves is cut off
		return errors.Join(err, web.Close())
	})
}

// publish is the handler of the built-in kind.
func (s *server) publish(_ context.Context, job *scheduler.Attempt, args json.RawMessage) error {
	var p struct {
		Topic string          `json:"topic"`
		Type  string          `json:"type"`
		Data  json.RawMessage `json:"data"`
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&p)
	var event webhook.Event
	if err == nil {
		event, _ = wire.NewEvent{Topic: p.Topic, Type: p.Type, Data: p.Data}.Event() // it has only one payload
		err = event.Validate()
	}
	if err != nil {
		return scheduler.Permanent(fmt.Errorf(`the arguments must be {"topic": …, "type": …, "data": …}: %w`, err))
	}
	job.OnSuccess(s.hooks.PublishWrite(event))
	return nil
}
