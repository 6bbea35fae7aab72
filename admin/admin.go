// Package admin is a JSON API and a dashboard for operators, as an [http.Handler]
// to mount in your own service. docs/cli.md describes its routes, and GET api/ names them.
//
// It is read-only unless [Config.Writes] is set, and has no login of its own: put it
// behind yours, or set [Config.Authorize]. It refuses writes from other origins, and
// requests for any host name but localhost and those of [Config.Hosts]. The dashboard
// loads nothing from outside, and shows stored text as text.
package admin

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

//go:embed assets
var assets embed.FS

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
	st      *store.Store
	jobs    *scheduler.Scheduler
	hooks   *webhook.Registry
	routes  map[string]route
	origins http.CrossOriginProtection
	mirror  atomic.Pointer[scheduler.QueuesMirror] // while it runs
	started chan struct{}                          // closed by the first Run
	once    sync.Once
	checkup checkup
	history history
	outage  outage
}

// New returns a handler on a store. It does not contact etcd.
func New(st *store.Store, cfg Config) (*Handler, error) {
	jobs, err := scheduler.New(st, scheduler.Config{})
	cfg.Hosts = slices.Clone(cfg.Hosts)
	if err == nil && cfg.Webhooks == nil {
		cfg.Webhooks, err = webhook.New(st, webhook.Config{})
	}
	for _, host := range cfg.Hosts {
		if host == "" || strings.Contains(host, "/") || hostname(host) != strings.ToLower(host) {
			err = errors.Join(err, check.Invalid(fmt.Errorf("%.100q in Hosts is not a host name without a port", host)))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("new admin handler: %w", err)
	}
	h := &Handler{cfg: cfg, st: st, jobs: jobs, hooks: cfg.Webhooks, started: make(chan struct{})}
	h.routes = h.newRoutes()
	return h, nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	path := strings.TrimPrefix(r.URL.Path, "/")
	name, isAPI := strings.CutPrefix(path, "api/")
	route, known := h.routes[name]
	if !isAPI {
		name = "dashboard"
		route = dashboard(path)
		known = true
	}
	err := h.admit(w, r, Action{Name: name, Write: route.write}, known)
	if err == nil {
		err = route.serve(w, r.WithContext(telemetry.Extract(r.Context(), r.Header)))
	}
	if err != nil {
		fail(w, err)
	}
}

func (h *Handler) admit(w http.ResponseWriter, r *http.Request, action Action, known bool) error {
	if !h.isOwn(r) {
		return refusal{code: http.StatusForbidden, error: fmt.Errorf("host %.100q is not allowed: add it to Hosts, or with tenure serve to --allow-host", hostname(r.Host))}
	}
	if h.cfg.Authorize != nil {
		if err := callback.Catch(func() error { return h.cfg.Authorize(r, action) }); err != nil {
			return refusal{code: http.StatusForbidden, error: err}
		}
	}
	method := http.MethodGet
	if action.Write {
		method = http.MethodPost
	}
	switch {
	case !known:
		return refusal{code: http.StatusNotFound, error: fmt.Errorf("no such route; those under api/ are %s", strings.Join(slices.Sorted(maps.Keys(h.routes)), ", "))}
	case r.Method != method && (action.Write || r.Method != http.MethodHead):
		w.Header().Set("Allow", method)
		return refusal{code: http.StatusMethodNotAllowed, error: fmt.Errorf("this route takes %s", method)}
	case action.Write && !h.cfg.Writes:
		return refusal{code: http.StatusForbidden, error: errors.New("this dashboard is read-only")}
	case h.origins.Check(r) != nil:
		return refusal{code: http.StatusForbidden, error: errors.New("a write from another origin is refused")}
	}
	return nil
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

// dashboard serves one of the page's files. The page names all else relative to
// itself, so its own address must end in a slash.
func dashboard(file string) route {
	return route{serve: func(w http.ResponseWriter, r *http.Request) error {
		if asked, _, _ := strings.Cut(r.RequestURI, "?"); file == "" && asked != "" && !strings.HasSuffix(asked, "/") {
			w.Header().Set("Location", "./"+path.Base(asked)+"/")
			w.WriteHeader(http.StatusTemporaryRedirect)
			return nil
		}
		file := cmp.Or(file, "index.html")
		content, err := assets.ReadFile("assets/" + file)
		if err != nil {
			return refusal{code: http.StatusNotFound, error: errors.New("no such file; if this handler is mounted under a path, strip that with http.StripPrefix")}
		}
		// The system's table of types cannot be relied on for these.
		types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".LICENSE": "text/plain"}
		w.Header().Set("Content-Type", types[path.Ext(file)]+"; charset=utf-8")
		_, _ = w.Write(content) // the client has gone
		return nil
	}}
}
