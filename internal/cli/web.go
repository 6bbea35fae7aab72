package cli

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/store"
)

// bind opens the dashboard's port, and reads the token that guards it.
func (p *process) bind(ctx context.Context) (_ net.Listener, token string, err error) {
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
	if token == "" && host != "localhost" && !addr.IsLoopback() {
		return nil, "", fmt.Errorf("--listen %s is not on loopback, so anyone who reaches it could change anything: set --token-file", p.listen)
	}
	if host != "" && addr == nil {
		p.hosts = append(p.hosts, host)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.listen)
	return listener, token, err
}

// routes is all that a node answers. It is not ready once running has ended.
func (p *process) routes(running context.Context, dashboard http.Handler, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 900*time.Millisecond) // probes wait a second
		defer cancel()
		switch err := p.checkEtcd(ctx); {
		case running.Err() != nil:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		case errors.Is(err, store.ErrNoSpace):
			fmt.Fprintln(w, "ok, but", err) // a purge needs the dashboard
		case err != nil:
			http.Error(w, "etcd is not answering", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	mux.Handle("GET /metrics", requireToken(token, promhttp.HandlerFor(p.metrics, promhttp.HandlerOpts{})))
	mux.Handle("/", requireToken(token, dashboard))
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

// requireToken refuses a request without the token, unless that is empty. The request can give it as a
// bearer token, or as the password of any user.
func requireToken(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			given = bearer
		}
		if got := sha256.Sum256([]byte(given)); token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="tenure", charset="UTF-8"`)
			const advice = "this server needs its token: send it in the header Authorization: Bearer TOKEN, or as the password with any user name"
			(&api.Error{Code: api.Unauthenticated, Message: advice}).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
