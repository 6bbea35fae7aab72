package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/pflag"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A node is what "serve" and "work" have in common: a process that runs until it is told to stop.
type node struct {
	*app
	name, level       string
	leaseTTL          wire.Duration
	listen, tokenFile string
	hosts             []string

	log     *zap.Logger
	metrics *prometheus.Registry
}

func (n *node) declare(flags *pflag.FlagSet) {
	flags.StringVar(&n.name, "name", "", "this node's name (default: the host's, and a random suffix)")
	flags.TextVar(&n.leaseTTL, "lease-ttl", wire.Duration(lease.DefaultTTL), "the `duration` for which a node that died keeps its terms and jobs")
	flags.StringVar(&n.tokenFile, "token-file", "", "a file with a token that requests must bear; browsers ask for it as the password")
	flags.StringVar(&n.level, "log-level", "info", "debug, info, warn or error")
}

// checkFlags also makes the logger.
func (n *node) checkFlags() error {
	level, badLevel := zapcore.ParseLevel(n.level)
	n.log = n.logger(level)
	return errors.Join(badLevel, check.AtLeast("--lease-ttl", n.leaseTTL, wire.Duration(time.Second)))
}

// join connects to etcd, with logs and metrics.
func (n *node) join(ctx context.Context, hooks webhook.Config) error {
	n.metrics = prometheus.NewRegistry()
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(n.metrics), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return err
	}
	return n.open(ctx, store.Config{
		Node:          n.name,
		LeaseTTL:      time.Duration(n.leaseTTL),
		Logger:        n.log,
		MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)),
	}, hooks)
}

func (n *node) logger(level zapcore.Level) *zap.Logger {
	cfg := zap.NewProductionEncoderConfig()
	cfg.EncodeTime = zapcore.ISO8601TimeEncoder
	cfg.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(cfg)
	if n.json {
		encoder = zapcore.NewJSONEncoder(cfg)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(escaper{to: os.Stderr})), level))
}

// runBehind runs the parts of a node, and keeps answering HTTP until they have drained.
func (n *node) runBehind(ctx context.Context, listener net.Listener, handler http.Handler, parts ...func(context.Context) error) error {
	web := &http.Server{
		Handler:           handler,
		ErrorLog:          zap.NewStdLog(n.log),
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
