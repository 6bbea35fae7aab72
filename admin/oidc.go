package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/auth"
)

const (
	providerPatience = 10 * time.Second
	// signInLife is how long someone has at the provider.
	signInLife = 10 * time.Minute
)

// peoplesRoles is those that a group can have, the highest first.
var peoplesRoles = []api.Role{api.AdminRole, api.OperatorRole, api.ViewerRole}

// OIDC is a provider of OpenID Connect. Someone's role is settled when they sign in, and lasts for twelve hours.
type OIDC struct {
	// Issuer is its URL, such as https://accounts.example.com.
	Issuer                 string
	ClientID, ClientSecret string

	// URL is the dashboard's address in a browser. Register it at the provider with "sign-in/callback" after it.
	URL string

	// Groups gives the members of each a role: viewer, operator or admin. The highest counts, and someone in none is refused.
	Groups []Group
	// GroupsClaim is the claim of the ID token that lists them. The default is "groups".
	GroupsClaim string
	// Scopes is what to ask for beside "openid". The default is "email", "profile" and, if the provider has it, "groups".
	Scopes []string
}

// A Group is one of the provider's.
type Group struct {
	Name string
	Role api.Role
}

func (o *OIDC) validate() (err error) {
	if o == nil {
		return nil
	}
	for _, address := range []string{o.Issuer, o.URL} {
		if u, bad := url.Parse(address); bad != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			err = errors.Join(err, fmt.Errorf("OpenID Connect needs the URLs of its issuer and of the dashboard, and %.100q is none", address))
		}
	}
	if o.ClientID == "" || len(o.Groups) == 0 {
		err = errors.Join(err, errors.New("OpenID Connect needs a client's id, and a role for at least one group"))
	}
	for _, group := range o.Groups {
		if group.Name == "" || !slices.Contains(peoplesRoles, group.Role) {
			err = errors.Join(err, fmt.Errorf("group %.100q has the role %.40q, and must have one of %q", group.Name, group.Role, peoplesRoles))
		}
	}
	return check.Invalid(err)
}

// A provider is looked up at the first sign-in, so that a node starts while it is down.
type provider struct{ found atomic.Pointer[oidc.Provider] }

func (h *Handler) oauth(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	o := h.cfg.OIDC
	p := h.provider.found.Load()
	if p == nil {
		var err error
		p, err = oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: providerPatience}), o.Issuer)
		if err != nil {
			return nil, nil, h.providerFailed(err)
		}
		h.provider.found.Store(p)
	}

	scopes := o.Scopes
	if scopes == nil {
		var offer struct {
			Scopes []string `json:"scopes_supported"`
		}
		_ = p.Claims(&offer) // it need not list any
		scopes = []string{"email", "profile"}
		if slices.Contains(offer.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	return p, &oauth2.Config{
		ClientID:     o.ClientID,
		ClientSecret: o.ClientSecret,
		Endpoint:     p.Endpoint(),
		RedirectURL:  strings.TrimSuffix(o.URL, "/") + "/sign-in/callback",
		Scopes:       slices.Concat([]string{oidc.ScopeOpenID}, scopes),
	}, nil
}

// providerFailed logs the cause, which is not for someone who has not signed in.
func (h *Handler) providerFailed(cause error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](cause); ok {
		cause = fmt.Errorf("it refused the code: %.100s", refusal.ErrorCode) // its text may repeat the client's secret
	}
	(*kv.DB)(h.service.Store).Process().Log.Warn("a sign-in by OpenID Connect has failed: check the provider, and the client's id and secret", zap.Error(cause))
	return &api.Error{Code: api.Unavailable, Message: "the provider has failed"}
}

// goToProvider leaves the state, the nonce and the verifier with the browser, so that any node can finish the sign-in.
func (h *Handler) goToProvider(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), providerPatience)
	defer cancel()
	_, client, err := h.oauth(ctx)
	if err != nil {
		return goHome(w, err)
	}
	state := rand.Text()
	nonce := rand.Text()
	verifier := oauth2.GenerateVerifier()
	setCookie(w, r, "sign-in", strings.Join([]string{state, nonce, verifier}, "."), signInLife)
	http.Redirect(w, r, client.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusSeeOther)
	return nil
}

func (h *Handler) signInByProvider(w http.ResponseWriter, r *http.Request) error {
	setCookie(w, r, "sign-in", "", -time.Second)
	who, err := h.askProvider(r)
	return goHome(w, h.signIn(w, r, auth.Caller{Identity: who}, err))
}

func (h *Handler) askProvider(r *http.Request) (api.Identity, error) {
	var begun []string
	if cookie, err := r.Cookie(cookieName(r, "sign-in")); err == nil {
		begun = strings.Split(cookie.Value, ".")
	}
	query := r.URL.Query()
	if len(begun) != 3 || begun[0] != query.Get("state") || query.Get("code") == "" {
		return api.Identity{}, &api.Error{Code: api.Unauthenticated, Message: "this sign-in was not begun in this browser, or was not finished"}
	}
	nonce := begun[1]
	verifier := begun[2]

	ctx, cancel := context.WithTimeout(r.Context(), providerPatience)
	defer cancel()
	p, client, err := h.oauth(ctx)
	if err != nil {
		return api.Identity{}, err
	}
	granted, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return api.Identity{}, h.providerFailed(err)
	}
	signed, _ := granted.Extra("id_token").(string)
	token, err := p.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, signed)
	if err == nil && token.Nonce != nonce {
		err = errors.New("its ID token is of another sign-in")
	}
	if err != nil {
		return api.Identity{}, h.providerFailed(err)
	}
	return h.cfg.OIDC.identityOf(token)
}

func (o *OIDC) identityOf(token *oidc.IDToken) (api.Identity, error) {
	var claims map[string]json.RawMessage
	_ = token.Claims(&claims) // they have been read once
	text := func(claim string) (value string) {
		_ = json.Unmarshal(claims[claim], &value) // one that is no text counts as absent
		return value
	}
	who := api.Identity{Name: token.Subject}
	if email := text("email"); email != "" && string(claims["email_verified"]) != "false" {
		who.Name = email
	}
	who.Name = fmt.Sprintf("%.200s", who.Name)

	claim := cmp.Or(o.GroupsClaim, "groups")
	groups := []string{text(claim)}
	_ = json.Unmarshal(claims[claim], &groups) // some providers write one group as text
	for _, role := range peoplesRoles {
		if slices.ContainsFunc(o.Groups, func(g Group) bool { return g.Role == role && slices.Contains(groups, g.Name) }) {
			who.Role = role
			return who, nil
		}
	}
	return who, &api.Error{Code: api.Forbidden, Message: "none of this person's groups has a role"}
}
