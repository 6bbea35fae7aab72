package rpc

import (
	"cmp"
	"context"
	"crypto/tls"

	clientv3 "go.etcd.io/etcd/client/v3"
)

type tlsKey struct{}

// RememberTLS lets [TLSOf] tell the TLS settings of the client that is made of cfg, which etcd's client keeps to itself.
func RememberTLS(cfg *clientv3.Config) {
	cfg.Context = context.WithValue(cmp.Or(cfg.Context, context.Background()), tlsKey{}, cfg.TLS)
}

// TLSOf returns nil if the client has no TLS settings, or they were not remembered.
func TLSOf(client *clientv3.Client) *tls.Config {
	settings, _ := client.Ctx().Value(tlsKey{}).(*tls.Config)
	return settings
}
