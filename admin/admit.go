package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/auth"
)

// anonymous is the name of a caller whom nothing has identified.
const anonymous = "anonymous"

var errNoKey = &api.Error{Code: api.Unauthenticated, Message: "this server needs an API key, in the header Authorization: Bearer KEY"}

func (h *Handler) checkOrigin(r *http.Request) error {
	if err := httpapi.CheckHost(r, h.cfg.Hosts); err != nil {
		return err
	}
	if h.origins.Check(r) != nil {
		return &api.Error{Code: api.Forbidden, Message: "a write from another origin is refused"}
	}
	return nil
}

// identify also returns the caller with an error, if etcd does not answer and the key was valid when it last did.
func (h *Handler) identify(ctx context.Context, r *http.Request) (auth.Caller, error) {
	if !h.cfg.Keys {
		return auth.Trusted(anonymous), nil
	}
	if token := httpapi.Token(r); token != "" {
		return h.service.Keys().ByToken(ctx, token)
	}
	if cookie, err := r.Cookie(cookieName(r, "session")); err == nil {
		return h.service.Keys().BySession(ctx, cookie.Value)
	}
	return auth.Caller{}, errNoKey
}

// grantOf returns the request's token for one job, if it has one.
func grantOf(r *http.Request, route api.Route) string {
	if token := httpapi.QueryToken(r, route); token != "" {
		return token
	}
	if token := httpapi.Token(r); service.IsGrant(token) {
		return token
	}
	return ""
}

func (h *Handler) admit(r *http.Request, route api.Route) (service.Request, error) {
	var caller auth.Caller
	err := h.checkOrigin(r)
	switch token := grantOf(r, route); {
	case err != nil:
	case token != "":
		caller, err = h.service.ByGrant(r.Context(), token)
	default:
		caller, err = h.identify(r.Context(), r)
	}
	// A dashboard that nobody has signed in to yet asks who it is, which is no attempt to get in.
	if err != nil && (!errors.Is(err, errNoKey) || route.Name != api.About.Name) {
		h.refuse(r, route.Name, err)
	}
	return h.requestOf(r, route, caller), err
}

func (h *Handler) refuse(r *http.Request, operation string, why error) {
	h.service.Refuse(r.Context(), auth.Caller{Identity: api.Identity{Name: anonymous}, From: from(r)}, operation, why)
}

// from has what a proxy says too, as no more than a claim.
func from(r *http.Request) string {
	if forwarded := r.Header.Get("X-Forwarded-For"); forwarded != "" {
		return fmt.Sprintf("%s, for %.100s", httpapi.Hostname(r.RemoteAddr), forwarded)
	}
	return httpapi.Hostname(r.RemoteAddr)
}

func (h *Handler) requestOf(r *http.Request, route api.Route, caller auth.Caller) service.Request {
	caller.From = from(r)
	caller.ReadOnly = !h.cfg.Writes
	if h.cfg.Authorize == nil {
		return service.Request{Caller: caller}
	}
	return service.Request{Caller: caller, Review: func(caller *auth.Caller, decoded reflect.Value) error {
		action := Action{Name: route.Name, Write: route.Write, caller: caller}
		if decoded.IsValid() {
			action.Request = decoded.Addr().Interface()
		}
		err := callback.Catch(func() error { return h.cfg.Authorize(r, action) })
		if err == nil {
			err = auth.Validate(caller.Identity)
		}
		if err != nil {
			return &api.Error{Code: api.Forbidden, Message: err.Error()}
		}
		return nil
	}}
}

// Guard lets through those who may read about everything, as for a page of metrics. While etcd does not answer, it goes by what it last knew of a key.
func (h *Handler) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := h.mayWatch(r); err != nil {
			h.refuse(r, r.URL.Path, err)
			api.ErrorOf(err).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (h *Handler) mayWatch(r *http.Request) error {
	if err := h.checkOrigin(r); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	caller, err := h.identify(ctx, r)
	if caller.Role == "" {
		return err
	}
	if !caller.IsWhole() || !slices.Contains(service.Roles(api.Nodes.Route), caller.Role) {
		return &api.Error{Code: api.Forbidden, Message: "this needs the key of a viewer, an operator or an admin, without a scope"}
	}
	return nil
}
