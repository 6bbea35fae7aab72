package store

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/kv/trust"
)

// Dial is [clientv3.New] with the settings that let a process find etcd again
// promptly. A stock client waits up to two minutes between attempts to
// reconnect, and never notices a connection that has gone silent. This one waits
// at most a second, and pings a quiet connection after ten.
//
// It gets into a plain "tenure serve" of the same user on this machine, by the profile which that leaves.
//
// Whatever cfg sets is kept, but for spaces around an endpoint, which would keep it from
// ever being reached. The caller closes the client.
func Dial(cfg clientv3.Config) (*clientv3.Client, error) {
	cfg.Endpoints = slices.Clone(cfg.Endpoints)
	for i, endpoint := range cfg.Endpoints {
		cfg.Endpoints[i] = strings.TrimSpace(endpoint)
	}
	cfg.DialTimeout = cmp.Or(cfg.DialTimeout, 5*time.Second)
	cfg.DialKeepAliveTime = cmp.Or(cfg.DialKeepAliveTime, 10*time.Second) // the least that gRPC allows
	cfg.DialKeepAliveTimeout = cmp.Or(cfg.DialKeepAliveTimeout, 3*time.Second)
	if cfg.Logger == nil && cfg.LogConfig == nil {
		cfg.Logger = zap.NewNop()
	}
	prompt := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{
			BaseDelay:  50 * time.Millisecond,
			Multiplier: 1.6,
			Jitter:     0.2,
			MaxDelay:   800 * time.Millisecond,
		},
		MinConnectTimeout: 3 * time.Second,
	})
	options := []grpc.DialOption{prompt}
	if cfg.TLS == nil && trust.AreLocal(cfg.Endpoints) {
		options = append(options, grpc.WithContextDialer(new(trust.ProfileDialer).Dial))
	}
	cfg.DialOptions = append(options, cfg.DialOptions...)
	rpc.RememberTLS(&cfg)
	client, err := clientv3.New(cfg)
	if err != nil {
		return nil, fmt.Errorf("dial etcd at %v: %w", cfg.Endpoints, err)
	}
	return client, nil
}

// ClusterTLS returns the TLS settings for [Dial] to reach a cluster of "tenure serve", or of package server, whose secret is in a file.
func ClusterTLS(secretFile string) (*tls.Config, error) {
	secrets, err := trust.ReadSecrets(secretFile)
	if err != nil {
		return nil, err
	}
	id, err := secrets.Identity()
	if err != nil {
		return nil, err
	}
	return id.Client(), nil
}
