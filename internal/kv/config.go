package kv

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/check"
)

// Config is store.Config, where its fields are described.
type Config struct {
	Prefix          string
	Node            string
	LeaseTTL        time.Duration
	Timeout         time.Duration
	MaxTxnOps       int
	MaxRequestBytes int
	Logger          *zap.Logger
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
	c.Logger = cmp.Or(c.Logger, zap.NewNop()).With(zap.String("node", c.Node))
	return c, errors.Join(
		check.Name("Prefix", c.Prefix),
		check.Name("Node", c.Node),
		check.AtLeast("LeaseTTL", c.LeaseTTL, 0),
		check.AtLeast("Timeout", c.Timeout, 0),
		check.AtLeast("MaxTxnOps", c.MaxTxnOps, stockTxnOps),
		check.AtLeast("MaxRequestBytes", c.MaxRequestBytes, stockRequestBytes))
}
