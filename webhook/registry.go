package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/sender"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// Config configures a [Registry]. The zero value works.
type Config struct {
	// AllowNets is the loopback and private ranges that this process may call. By
	// default it calls only public addresses, and it never calls link-local ones.
	// The address is checked when it is dialled, after its name is resolved. A call
	// that is refused for this setting is no attempt: another process gets the webhook.
	AllowNets []netip.Prefix
	// TLS can add your own CA, or a client certificate.
	TLS *tls.Config
	// Proxy, if set, carries every call. It resolves names, so it must guard their
	// addresses itself. The proxy variables of the environment are never used.
	Proxy *url.URL
	// Keys encrypt webhooks' secrets in etcd. Each is 32 random bytes. The first
	// encrypts, and any of them decrypts: see [Registry.Reseal]. A process takes no
	// webhook whose key it lacks. It encrypts those that it leads and finds in the clear,
	// if every running process has its first key. By default secrets are stored as they are.
	Keys [][]byte
	// Grace is how long calls get to finish when a webhook is handed over or
	// paused, or the registry stops. The default is 20 s.
	Grace time.Duration
}

// A Registry is one process's access to the webhooks and topics of a store. It can
// publish, edit and inspect without running. It is safe for concurrent use.
type Registry struct {
	db      *kv.DB
	caller  sender.Caller
	grace   time.Duration
	running atomic.Bool
}

// New returns a registry on a store. It does not contact etcd.
func New(st *store.Store, cfg Config) (*Registry, error) {
	db := (*kv.DB)(st)
	client, badNetwork := egress.New(egress.Config{Allow: cfg.AllowNets, TLS: cfg.TLS, Proxy: cfg.Proxy})
	ring, badKeys := keyring.New(cfg.Keys)
	if err := errors.Join(db.Err(), check.Invalid(badNetwork), check.Invalid(badKeys), check.AtLeast("Grace", cfg.Grace, 0)); err != nil {
		return nil, fmt.Errorf("new webhook registry: %w", err)
	}
	caller := sender.Caller{Client: client, Ring: schema.Ring{Ring: ring}, Payloads: payload.Of(db), Clock: clock.Wall{}, Telemetry: db.Process().Telemetry, Link: history.LinkOf(db)}
	return &Registry{db: db, caller: caller, grace: cmp.Or(cfg.Grace, 20*time.Second)}, nil
}

func (r *Registry) now() stamp.Time { return stamp.Of(r.caller.Clock.Now()) }

func (r *Registry) commit(ctx context.Context, writes ...kv.Write) error {
	_, err := r.db.Committer().Commit(ctx, writes...)
	return err
}

func (r *Registry) payloads() *payload.Keeper { return payload.Of(r.db) }
