// Package admin is a JSON API and a dashboard for operators, as an [http.Handler]
// to mount in your own service. Package api declares its operations, and package client calls them.
//
// It is read-only unless [Config.Writes] is set. It lets everyone in unless [Config.Keys] is set: otherwise put it behind your own
// login, or set [Config.Authorize]. It refuses writes from other origins, and requests for any host name but localhost and those of
// [Config.Hosts]. The dashboard loads nothing from outside, and shows stored text as text.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/gateway"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// Config configures a [Handler]. The zero value works.
type Config struct {
	// Writes allows the operations that change something.
	Writes bool
	// Keys lets in only the holders of API keys, and those who have signed in.
	Keys bool

	// Tokens are accepted like an admin's key, by this handler alone. They and OIDC need Keys.
	Tokens []Token

	// OIDC lets people sign in by OpenID Connect.
	OIDC *OIDC

	// Authorize, if set, is asked about every request, once that has been decoded. An error refuses it with 403,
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
	// Request points to the operation's request, such as an [api.JobRef]. It is nil for a page, and for a request that could not be read.
	Request any

	caller *auth.Caller
}

// As says who is asking, for the audit trail. With a role, or a scope, it also holds them to that. Call it in [Config.Authorize].
func (a Action) As(who api.Identity) {
	if a.caller == nil {
		return
	}
	if who.Role == "" && who.IsWhole() {
		a.caller.Name = who.Name
		return
	}
	who.Role = cmp.Or(who.Role, a.caller.Role)
	a.caller.Identity = who
}

// A Token is a secret of your own choosing, and the name under which its holder is audited.
type Token struct{ Name, Secret string }

// A Handler serves the dashboard at "/", and the API under "/api/". To mount it
// under a path, use [http.StripPrefix]. Call [Handler.Run] beside it.
type Handler struct {
	cfg      Config
	service  *service.Service
	gateway  *gateway.Gateway
	api      http.Handler
	pages    http.Handler
	links    links
	provider provider
	origins  http.CrossOriginProtection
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
		if host == "" || strings.Contains(host, "/") || httpapi.Hostname(host) != strings.ToLower(host) {
			err = errors.Join(err, check.Invalid(fmt.Errorf("%.100q in Hosts is not a host name without a port", host)))
		}
	}
	if !cfg.Keys && (len(cfg.Tokens) > 0 || cfg.OIDC != nil) {
		err = errors.Join(err, check.Refuse("Tokens and OIDC need Keys, without which everyone is let in"))
	}
	for _, token := range cfg.Tokens {
		err = errors.Join(err, check.Name("a token's Name", token.Name), check.AtLeast("the length of a token's Secret", len(token.Secret), 1))
	}
	if err := errors.Join(err, cfg.OIDC.validate()); err != nil {
		return nil, fmt.Errorf("new admin handler: %w", err)
	}

	h := &Handler{cfg: cfg, service: service.New(service.Config{Store: st, Jobs: cfg.Jobs, Hooks: cfg.Webhooks, WillRun: true})}
	for _, token := range cfg.Tokens {
		h.service.Keys().Accept(token.Name, token.Secret)
	}
	h.api = httpapi.New(h.service, h.admit)
	h.gateway = gateway.New(h.service)
	h.pages = h.newPages()
	return h, nil
}

// Run keeps an index of every queue's jobs in memory, samples the figures that the overview draws, carries out actions on many jobs, and
// serves remote workers, until ctx ends. It returns once the jobs of those have drained. It sits out outages of etcd, and fails early only
// if the store is closed.
func (h *Handler) Run(ctx context.Context) error { return h.service.Run(ctx, h.gateway.Run) }

// contentPolicy ends with the origins that may show a page in a frame.
const contentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

// prepare sets the headers of every answer, and returns the request with a path that starts with a slash.
func prepare(w http.ResponseWriter, r *http.Request) *http.Request {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	r = r.Clone(r.Context())
	r.URL.Path = "/" + strings.TrimPrefix(r.URL.Path, "/") // a prefix that was stripped may have ended in a slash
	r.URL.RawPath = ""
	return r
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = prepare(w, r)
	if clean := path.Clean(r.URL.Path); r.URL.Path != clean && r.URL.Path != httpapi.Prefix {
		// A mux would redirect, and does not know where the handler is mounted.
		(&api.Error{Code: api.NotFound, Message: "no such route"}).ServeHTTP(w, r)
		return
	}
	if r.URL.Path == httpapi.Prefix+api.WorkersConnect.Name {
		h.serveWorker(w, r)
		return
	}
	if strings.HasPrefix(r.URL.Path, httpapi.Prefix) {
		h.api.ServeHTTP(w, r)
		return
	}
	h.pages.ServeHTTP(w, r)
}

func (h *Handler) serveWorker(w http.ResponseWriter, r *http.Request) {
	admitted, err := h.admit(r, api.WorkersConnect)
	if err == nil {
		err = h.gateway.Serve(w, r, admitted)
	}
	if err != nil {
		api.ErrorOf(err).ServeHTTP(w, r)
	}
}

// newPages is all that lies outside the API. It needs no key, or nobody could sign in.
func (h *Handler) newPages() http.Handler {
	mux := http.NewServeMux()
	page := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			admitted := h.requestOf(r, api.Route{Name: "dashboard"}, auth.Trusted(anonymous))
			err := h.checkOrigin(r)
			if err == nil {
				err = admitted.ReviewAlone()
			}
			if err == nil {
				err = serve(w, r)
			}
			if err != nil {
				api.ErrorOf(err).ServeHTTP(w, r)
			}
		})
	}
	page("/", h.serveFile)
	if h.cfg.Keys {
		page("GET /sign-in/ways", h.listWays)
		page("POST /sign-in/key", h.signInByKey)
		page("GET /sign-in/link", h.signInByLink)
		page("POST /sign-out", h.signOut)
	}
	if h.cfg.OIDC != nil {
		page("GET /sign-in/oidc", h.goToProvider)
		page("GET /sign-in/callback", h.signInByProvider)
	}
	return mux
}
