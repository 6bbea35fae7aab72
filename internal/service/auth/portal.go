package auth

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv"
)

// A link to the portal and a visit to it are grants. Their routes are no operation's, so the API takes neither token.
const (
	linkRoute  = "a link to the portal"
	visitRoute = "the portal"
	// VisitLife is for how long a customer stays in the portal.
	VisitLife = time.Hour
	// visitRate is how many operations a second all of a tenant's visits may cause, at one node.
	visitRate = 50
)

// PortalLink returns the code of a link for one tenant and topic.
func (ks *Keys) PortalLink(ctx context.Context, issuer Caller, g Grant, expires time.Time) (code string, _ error) {
	g.Route = linkRoute
	return ks.Grant(ctx, issuer, g, expires)
}

// EnterPortal uses up a link's code, and returns the token of a visit. That ends early if the key that made the link is revoked.
func (ks *Keys) EnterPortal(ctx context.Context, code string) (token string, _ error) {
	path, link, err := ks.findGrant(ctx, code)
	if err != nil {
		return "", err
	}
	if link.Grant.Route != linkRoute {
		return "", errNoGrant
	}
	issuer := Caller{Identity: api.Identity{Name: link.Name}, hash: link.KeyHash}
	visit := *link.Grant
	visit.Route = visitRoute
	token, put := ks.newGrant(issuer, visit, time.Now().Add(VisitLife))
	useUp := kv.Write{Verb: "open a link to the portal", Guards: []kv.Guard{kv.Present(path)}, Ops: []kv.Op{kv.Delete(path)}}
	_, err = ks.db.Committer().Commit(ctx, useUp, put)
	ks.forget(path)
	if errors.Is(err, kv.ErrNotFound) {
		return "", errNoGrant
	}
	return token, err
}

// ByVisit returns the customer who has such a token. Its scope has one topic.
func (ks *Keys) ByVisit(ctx context.Context, token string) (Caller, *Grant, error) {
	_, s, err := ks.findGrant(ctx, token)
	if err != nil {
		return Caller{}, nil, err
	}
	if s.Grant.Route != visitRoute {
		return Caller{}, nil, errNoGrant
	}
	scope := api.Scope{Tenant: s.Grant.Tenant, Topics: []string{s.Grant.Topic}}
	return Caller{
		Identity:  api.Identity{Name: "portal of " + scope.Tenant, Role: api.CustomerRole, Scope: scope},
		Allowance: api.Allowance{Rate: visitRate},
	}, s.Grant, nil
}
