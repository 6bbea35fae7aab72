// Package portal is the service's front end for the customers of a product. Each of its routes calls operations as a customer, so the scope,
// the allowance and the audit trail are the service's. What it adds is a narrower view: no answer has more of a record than a customer needs, and
// no error has the service's own text.
package portal

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/auth"
)

const (
	maxBody     = 64 << 10
	bodyTimeout = 10 * time.Second
)

// A Config is what the portal needs of whoever mounts it.
type Config struct {
	Service  *service.Service
	ReadOnly bool
	// From says where a request came from, for the audit trail.
	From func(*http.Request) string
}

// New returns the handler of the portal's routes, which are under /api/. A token is all the authority that a request has: there is no cookie
// for another page to ride on, or for a browser to withhold from a frame.
func New(cfg Config) http.Handler {
	mux := http.NewServeMux()
	route(mux, cfg, "enter", cfg.enter)
	route(mux, cfg, "home", asCustomer(cfg, customer.home))
	route(mux, cfg, "endpoint", asCustomer(cfg, customer.endpoint))
	route(mux, cfg, "create", asCustomer(cfg, customer.create))
	route(mux, cfg, "update", asCustomer(cfg, customer.update))
	route(mux, cfg, "secret", asCustomer(cfg, customer.secret))
	route(mux, cfg, "rotate", asCustomer(cfg, customer.rotate))
	route(mux, cfg, "test", asCustomer(cfg, customer.test))
	route(mux, cfg, "deliveries", asCustomer(cfg, customer.deliveries))
	route(mux, cfg, "event", asCustomer(cfg, customer.event))
	route(mux, cfg, "resend", asCustomer(cfg, customer.resend))
	route(mux, cfg, "resend-failed", asCustomer(cfg, passOn(api.WebhooksRetryGivenUp)))
	route(mux, cfg, "pause", asCustomer(cfg, passOn(api.WebhooksPause)))
	route(mux, cfg, "resume", asCustomer(cfg, passOn(api.WebhooksResume)))
	route(mux, cfg, "delete", asCustomer(cfg, passOn(api.WebhooksDelete)))
	mux.Handle("/", &api.Error{Code: api.NotFound, Message: "there is no such page"})
	return mux
}

func route[In, Out any](mux *http.ServeMux, cfg Config, name string, do func(*http.Request, In) (Out, error)) {
	mux.HandleFunc("POST "+httpapi.Prefix+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // not every ResponseWriter has deadlines
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in) != nil {
			(&api.Error{Code: api.Invalid, Message: "the request is malformed, or too large"}).ServeHTTP(w, r)
			return
		}
		_ = connection.SetReadDeadline(time.Time{})

		out, err := do(r, in)
		if err != nil {
			cfg.refuse(w, r, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // the client has gone
	})
}

func (cfg Config) refuse(w http.ResponseWriter, r *http.Request, err error) {
	answer := inCustomersWords(err)
	if answer.Code == api.Unavailable && !errors.Is(err, context.Canceled) {
		(*kv.DB)(cfg.Service.Store).Process().Log.Warn("a request to the portal has failed", zap.String("route", r.URL.Path), zap.Error(err))
	}
	answer.ServeHTTP(w, r)
}

type entry struct {
	Token string `json:"token"`
}

// enter trades a link's code for the token of a visit.
func (cfg Config) enter(r *http.Request, _ api.Nothing) (entry, error) {
	token, err := cfg.Service.Keys().EnterPortal(r.Context(), httpapi.Token(r))
	if err != nil {
		cfg.Service.Refuse(r.Context(), auth.Caller{Identity: api.Identity{Name: "anonymous"}, From: cfg.From(r)}, "portal/enter", err)
	}
	return entry{Token: token}, err
}

// A customer is one who is in the portal.
type customer struct {
	auth.Caller
	service *service.Service
}

func asCustomer[In, Out any](cfg Config, do func(customer, context.Context, In) (Out, error)) func(*http.Request, In) (Out, error) {
	return func(r *http.Request, in In) (out Out, _ error) {
		caller, err := cfg.Service.ByVisit(r.Context(), httpapi.Token(r))
		if err != nil {
			return out, err
		}
		caller.From = cfg.From(r)
		caller.ReadOnly = cfg.ReadOnly
		return do(customer{Caller: caller, service: cfg.Service}, r.Context(), in)
	}
}

func call[In, Out any](ctx context.Context, c customer, op api.Operation[In, Out], in In) (Out, error) {
	return service.Call(ctx, c.service, c.Caller, op, in)
}

// passOn is for an operation whose answer has nothing to hide.
func passOn[Out any](op api.Operation[api.WebhookRef, Out]) func(customer, context.Context, api.WebhookRef) (Out, error) {
	return func(c customer, ctx context.Context, ref api.WebhookRef) (Out, error) { return call(ctx, c, op, ref) }
}

func (c customer) topic() string { return c.Topics[0] }
