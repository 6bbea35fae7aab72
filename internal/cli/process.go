package cli

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/store"
)

// nodeNote marks the commands that no server can carry out for their caller.
const nodeNote = "node"

func local(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{nodeNote: ""}
	return cmd
}

// A process is what "serve" and "work" have in common: a node that runs until it is told to stop.
type process struct {
	*app
	name, level           string
	leaseTTL              api.Duration
	listen, tokenFile     string
	certFile, certKeyFile string
	hosts                 []string
	allowClear            bool

	log     *zap.Logger
	metrics prometheus.Gatherers
	meters  *metric.MeterProvider
}

func (p *process) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.name, "name", "", "this node's name (default: the host's, and a random suffix)")
	flags.TextVar(&p.leaseTTL, "lease-ttl", api.Duration(lease.DefaultTTL), "the `duration` for which a node that died keeps its terms and jobs")
	flags.StringVar(&p.tokenFile, "token-file", "", "a file with a token that is accepted as an admin's key")
	flags.StringSliceVar(&p.hosts, "allow-host", nil, "a `NAME` by which browsers and scrapers reach --listen")
	flags.StringVar(&p.certFile, "tls-cert-file", "", "a certificate with which --listen speaks TLS; it is read again when it changes")
	flags.StringVar(&p.certKeyFile, "tls-key-file", "", "that certificate's key")
	flags.BoolVar(&p.allowClear, "allow-clear-payloads", false, "with --payload-key-file, do not yet have the store refuse work from the processes that lack it")
	flags.StringVar(&p.level, "log-level", "info", "debug, info, warn or error")
}

// checkFlags also makes the logger and the metrics.
func (p *process) checkFlags() error {
	level, badLevel := zapcore.ParseLevel(p.level)
	p.log = p.logger(level)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return err
	}
	p.metrics = prometheus.Gatherers{registry}
	p.meters = metric.NewMeterProvider(metric.WithReader(reader))
	return errors.Join(badLevel, check.AtLeast("--lease-ttl", p.leaseTTL, api.Duration(time.Second)))
}

// join connects to etcd, with logs and metrics.
func (p *process) join(ctx context.Context, cfg tenure.Config) error {
	cfg.Store = store.Config{Node: p.name, LeaseTTL: time.Duration(p.leaseTTL), Logger: p.log, MeterProvider: p.meters, Payloads: cfg.Store.Payloads}
	cfg.Store.Payloads.AllowClear = p.allowClear
	return p.open(ctx, cfg)
}

func (p *process) logger(level zapcore.Level) *zap.Logger {
	cfg := zap.NewProductionEncoderConfig()
	cfg.EncodeTime = zapcore.ISO8601TimeEncoder
	cfg.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(cfg)
	if p.json {
		encoder = zapcore.NewJSONEncoder(cfg)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(escaper{to: os.Stderr})), level))
}

// runBehind runs the parts of a node, and keeps answering HTTP until they have drained.
func (p *process) runBehind(ctx context.Context, listener net.Listener, handler http.Handler, parts ...func(context.Context) error) error {
	web := &http.Server{
		Handler:           handler,
		ErrorLog:          zap.NewStdLog(p.log),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	return tenure.Run(ctx, func(context.Context) error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}, func(ctx context.Context) error {
		err := tenure.Run(ctx, parts...)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = web.Shutdown(grace) // what it leaves is cut off
		return errors.Join(err, web.Close())
	})
}
