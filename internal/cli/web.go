package cli

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/store"
)

// bind opens the port, and reads the token. An address off loopback is refused unless something guards it.
func (p *process) bind(ctx context.Context, needsKeys bool) (_ net.Listener, token string, err error) {
	if p.tokenFile != "" {
		token, err = textfile.ReadSecret(p.tokenFile)
		if err != nil {
			return nil, "", err
		}
	}
	host, _, err := net.SplitHostPort(p.listen)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	addr := net.ParseIP(host)
	if token == "" && !needsKeys && host != "localhost" && !addr.IsLoopback() {
		return nil, "", fmt.Errorf("--listen %s is not on loopback, so anyone could reach it: set --token-file, and leave out any --no-auth", p.listen)
	}
	if host != "" && addr == nil {
		p.hosts = append(p.hosts, host)
	}

	if p.certFile == "" && p.certKeyFile == "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.listen)
		return listener, token, err
	}
	c := &certificate{file: p.certFile, keyFile: p.certKeyFile}
	if _, err := c.get(nil); err != nil {
		return nil, "", fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
	}
	listener, err := tls.Listen("tcp", p.listen, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get})
	return listener, token, err
}

// A certificate follows its files, which are renewed while the node runs.
type certificate struct {
	file, keyFile string

	mu     sync.Mutex
	loaded *tls.Certificate
	readAt time.Time
}

// get keeps the last good one while the files are being replaced.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < time.Second {
		return c.loaded, nil
	}
	loaded, err := tls.LoadX509KeyPair(c.file, c.keyFile)
	if err != nil && c.loaded == nil {
		return nil, err
	}
	if err == nil {
		c.loaded = &loaded
	}
	c.readAt = time.Now()
	return c.loaded, nil
}

// routes is all that a node answers. guard stands before its metrics. It is not ready once running has ended, or while check fails.
func (p *process) routes(running context.Context, dashboard http.Handler, guard func(http.Handler) http.Handler, check func(context.Context) error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 900*time.Millisecond) // probes wait a second
		defer cancel()
		switch err := check(ctx); {
		case running.Err() != nil:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		case errors.Is(err, store.ErrNoSpace):
			fmt.Fprintln(w, "ok, but", err) // a purge needs the dashboard
		case errors.Is(err, errNotConnected):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, "etcd is not answering", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	mux.Handle("GET /metrics", guard(promhttp.HandlerFor(p.metrics, promhttp.HandlerOpts{})))
	mux.Handle("/", dashboard)
	return mux
}

// checkEtcd does not ask for room on behalf of a user who may only read.
func (p *process) checkEtcd(ctx context.Context) error {
	err := p.node.Store.CheckSpace(ctx)
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return p.node.Store.Check(ctx)
	}
	return err
}

// requireToken is the guard of a node that has no keys. It checks the host, and the token unless that is empty.
func (p *process) requireToken(token string) func(http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err := httpapi.CheckHost(r, p.hosts)
			if got := sha256.Sum256([]byte(httpapi.Token(r))); token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
				err = &api.Error{Code: api.Unauthenticated, Message: "send the token in the header Authorization: Bearer TOKEN"}
			}
			if err != nil {
				api.ErrorOf(err).ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}
