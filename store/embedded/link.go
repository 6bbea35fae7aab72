package embedded

import (
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/testkit/proxy"
)

// A Link is a client's own network path to an [Etcd], which a test can cut to
// see what a node does when it loses etcd.
type Link struct {
	proxy  *proxy.Proxy
	client *clientv3.Client
}

// Link returns a new link. It lasts until the server is closed.
func (e *Etcd) Link() (*Link, error) {
	p, err := proxy.Start(e.endpoint)
	if err != nil {
		return nil, fmt.Errorf("link to embedded etcd: %w", err)
	}
	e.onClose(func() error { p.Close(); return nil })
	client, err := e.dial(p.Addr())
	if err != nil {
		return nil, err
	}
	return &Link{proxy: p, client: client}, nil
}

// Client returns the client that reaches etcd over this link.
func (l *Link) Client() *clientv3.Client { return l.client }

// Cut breaks the link's connections, and keeps it broken.
func (l *Link) Cut() { l.proxy.Cut() }

// Mend lets the client reconnect.
func (l *Link) Mend() { l.proxy.Mend() }
