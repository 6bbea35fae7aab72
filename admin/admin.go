// Package admin is a JSON API and a dashboard for operators, as an [http.Handler]
// to mount in your own service. Package api declares its operations, and package client calls them.
//
// It is read-only unless [Config.Writes] is set, and has no login of its own: put it
// behind yours, or set [Config.Authorize]. It refuses writes from other origins, and
// requests for any host name but localhost and those of [Config.Hosts]. The dashboard
// loads nothing from outside, and shows stored text as text.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// Config configures a [Handler]. The zero value works.
type Config struct {
	// Writes allows the operations that change something.
	Writes bool
	// Authorize, if set, is asked about every request. An error refuses it with 403,
	// and its text is shown.
	Authorize func(r *http.Request, action Action) error
	// Hosts is the names by which browsers reach the handler, such as
	// "ops.example.com", without ports. Loopback, and the address that a request came
	// in on, are always allowed. This keeps a hostile page from reaching the handler
	// by pointing its own name at it.
	Hosts []string
	// Jobs is the scheduler through which jobs are enqueued and read. By default it is one of the handler's own.
	Jobs *scheduler.Scheduler

	// Webhooks is the registry through which webhooks are edited and tested. Pass
	// yours if it has keys or network settings. By default it is one without.
	Webhooks *webhook.Registry
}

// An Action is what a request would do.
type Action struct {
	// Name is the route under api/, such as "jobs/cancel", or "dashboard" for the
	// page and its files.
	Name string
	// Write says that it changes something.
	Write bool
}

// A Handler serves the dashboard at "/", and the API under "/api/". To mount it
// under a path, use [http.StripPrefix]. Call [Handler.Run] beside it.
type Handler struct {
	cfg     Config
	service *service.Service
	api     http.Handler
	origins http.CrossOriginProtection
}

// New returns a handler on a store. It does not contact etcd.
func New(st *store.Store, cfg Config) (_ *Handler, err error) {
	if st == nil {
		return nil, fmt.Errorf("new admin handler: %w", check.Refuse("the store is nil"))
	}
	if cfg.Jobs == nil {
		cfg.Jobs, err = scheduler.New(st, scheduler.Config{})
	}
	if err == nil && cfg.Webhooks == nil {
		cfg.Webhooks, err = webhook.New(st, webhook.Config{})
	}
	cfg.Hosts = slices.Clone(cfg.Hosts)
	for _, host := range cfg.Hosts {
		if host == "" || strings.Contains(host, "/") || hostname(host) != strings.ToLower(host) {
			err = errors.Join(err, check.Invalid(fmt.Errorf("%.100q in Hosts is not a host name without a port", host)))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("new admin handler: %w", err)
	}

	h := &Handler{cfg: cfg, service: service.New(service.Config{Store: st, Jobs: cfg.Jobs, Hooks: cfg.Webhooks, WillRun: true})}
	h.api = httpapi.New(h.service, h.admit)
	return h, nil
}

// Run keeps an index of every queue's jobs in memory, samples the figures that the overview draws, and carries out actions on
// many jobs, until ctx ends. It sits out outages of etcd, and fails early only if the store is closed.
func (h *Handler) Run(ctx context.Context) error { return h.service.Run(ctx) }

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	r = r.Clone(r.Context())
	r.URL.Path = "/" + strings.TrimPrefix(r.URL.Path, "/") // a prefix that was stripped may have ended in a slash
	r.URL.RawPath = ""
	if strings.HasPrefix(r.URL.Path, httpapi.Prefix) {
		h.api.ServeHTTP(w, r)
		return
	}
	_, err := h.admit(r, api.Route{Name: "dashboard"})
	if err == nil {
		err = h.serveFile(w, r)
	}
	if err != nil {
		api.ErrorOf(err).ServeHTTP(w, r)
	}
}

func (h *Handler) admit(r *http.Request, route api.Route) (service.Caller, error) {
	forbid := func(why string) (service.Caller, error) {
		return service.Caller{}, &api.Error{Code: api.Forbidden, Message: why}
	}
	if !h.isOwn(r) {
		return forbid(fmt.Sprintf("host %.100q is not allowed: add it to Hosts, or with tenure serve to --allow-host", hostname(r.Host)))
	}
	if h.cfg.Authorize != nil {
		if err := callback.Catch(func() error { return h.cfg.Authorize(r, Action{Name: route.Name, Write: route.Write}) }); err != nil {
			return forbid(err.Error())
		}
	}
	if h.origins.Check(r) != nil {
		return forbid("a write from another origin is refused")
	}
	return service.Caller{MayWrite: h.cfg.Writes}, nil
}

func (h *Handler) isOwn(r *http.Request) bool {
	host := hostname(r.Host)
	if addr, err := netip.ParseAddr(host); err == nil {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if addr.IsLoopback() || local != nil && local.AddrPort().Addr().Unmap() == addr {
			return true
		}
	}
	return host == "localhost" || slices.ContainsFunc(h.cfg.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}

func hostname(hostport string) string {
	if host, _, err := net.SplitHostPort(hostport); err == nil {
		hostport = host
	}
	return strings.ToLower(strings.Trim(hostport, "[]"))
}
