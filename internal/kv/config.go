package kv

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/logs"
)

// Config is most of store.Config, where its fields are described.
type Config struct {
	Prefix          string
	Node            string
	LeaseTTL        time.Duration
	Timeout         time.Duration
	MaxTxnOps       int
	MaxRequestBytes int
	Logger          *zap.Logger
	Slog            *slog.Logger
	MeterProvider   metric.MeterProvider
	TracerProvider  trace.TracerProvider
}

// etcd's stock limits. The library sizes its own commits for them.
const (
	stockTxnOps       = 128
	stockRequestBytes = 1536 << 10
)

func (c Config) withDefaults() (Config, error) {
	if c.Node == "" {
		host, _ := os.Hostname() // without one, the random part still names the node
		c.Node = cmp.Or(host, "node") + "-" + Nonce()
	}
	c.Prefix = strings.TrimSuffix(cmp.Or(c.Prefix, "/tenure/"), "/") + "/"
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.MaxTxnOps = cmp.Or(c.MaxTxnOps, stockTxnOps)
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, stockRequestBytes)
	var twoLoggers error
	if c.Logger != nil && c.Slog != nil {
		twoLoggers = check.Refuse("both Logger and Slog are set")
	}
	c.Logger, c.Slog = logs.Both(c.Logger, c.Slog, c.Node)
	return c, errors.Join(
		twoLoggers,
		check.Name("Prefix", c.Prefix),
		check.Name("Node", c.Node),
		check.AtLeast("LeaseTTL", c.LeaseTTL, 0),
		check.AtLeast("Timeout", c.Timeout, 0),
		check.AtLeast("MaxTxnOps", c.MaxTxnOps, stockTxnOps),
		check.AtLeast("MaxRequestBytes", c.MaxRequestBytes, stockRequestBytes))
}
