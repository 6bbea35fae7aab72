package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

const (
	defaultLinkLife = api.Duration(5 * time.Minute)
	maxLinkLife     = 24 * time.Hour
)

func (s *Service) addPortal() {
	handle(s, api.PortalSettings, func(ctx context.Context, _ api.Nothing) (api.PortalSpec, error) { return s.PortalSettings(ctx) })
	act(s, api.PortalPut, s.putPortal)
	handle(s, api.PortalLinks, s.linkToPortal)
}

func (s *Service) portalKey() string { return s.db.Root().Key("portal") }

// PortalSettings returns the zero value if none are stored.
func (s *Service) PortalSettings(ctx context.Context) (api.PortalSpec, error) {
	e, _, err := s.db.Reader().Gathered().Get(ctx, s.portalKey())
	if err != nil {
		return api.PortalSpec{}, err
	}
	spec, _, err := kv.Decode[api.PortalSpec](e)
	return spec, err
}

func (s *Service) putPortal(ctx context.Context, spec api.PortalSpec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	_, err := s.db.Committer().Commit(ctx, kv.Write{Verb: "store the portal's settings", Ops: []kv.Op{kv.Encode(s.portalKey(), spec, nil)}})
	return err
}

// linkToPortal never gives a topic to the tenant by itself, since the topic may have the events of others.
func (s *Service) linkToPortal(ctx context.Context, n api.NewPortalLink) (api.PortalLink, error) {
	v := visitOf(ctx)
	life := time.Duration(cmp.Or(n.Expires, defaultLinkLife))
	if err := errors.Join(check.Name("Tenant", n.Tenant), check.Name("Topic", n.Topic), check.Between("Expires", life, time.Second, maxLinkLife)); err != nil {
		return api.PortalLink{}, err
	}
	if err := v.checkTopic(ctx, n.Topic); err != nil {
		return api.PortalLink{}, err
	}
	topic, err := s.Hooks.Topic(n.Topic).Get(ctx)
	if unlessAbsent(err) != nil {
		return api.PortalLink{}, err
	}
	if topic.Config.Tenant != n.Tenant {
		return api.PortalLink{}, check.Invalid(fmt.Errorf("topic %q does not belong to tenant %q: if all its events are that tenant's, say so in the topic's settings", n.Topic, n.Tenant))
	}
	spec, err := s.PortalSettings(ctx)
	if err != nil {
		return api.PortalLink{}, err
	}
	expires := time.Now().UTC().Add(life)
	code, err := s.keys.PortalLink(ctx, v.Caller, auth.Grant{Tenant: n.Tenant, Topic: n.Topic, Incarnation: topic.Incarnation}, expires)
	// After the # the code reaches no log, and nothing that only fetches the page can use it up.
	return api.PortalLink{URL: strings.TrimSuffix(cmp.Or(spec.URL, "/portal"), "/") + "/#link=" + code, ExpiresAt: expires}, err
}

// ByVisit returns the customer who has the token of a visit to the portal. The visit ends with its topic, as when the tenant is erased.
func (s *Service) ByVisit(ctx context.Context, token string) (auth.Caller, error) {
	caller, grant, err := s.keys.ByVisit(ctx, token)
	if err != nil {
		return auth.Caller{}, err
	}
	topic, err := s.Hooks.Topic(grant.Topic).Get(ctx)
	if unlessAbsent(err) == nil && topic.Incarnation != grant.Incarnation {
		err = &api.Error{Code: api.Unauthenticated, Message: "the topic of this visit has been deleted"}
	}
	return caller, err
}

// revealRoute is no operation of the API: only the portal shows a secret that is stored.
var revealRoute = api.Route{Name: "portal/secret", Write: true}

// RevealSecret returns a webhook's secret, and leaves an entry in the audit trail.
func (s *Service) RevealSecret(ctx context.Context, c auth.Caller, ref api.WebhookRef) (secret webhook.SecretInfo, _ error) {
	r := Request{Caller: c, Decode: func(reflect.Value) error { return nil }}
	err := s.pass(ctx, revealRoute, r, reflect.ValueOf(&ref).Elem(), func(ctx context.Context) (err error) {
		secret, err = s.webhook(ref).Secret(ctx)
		return err
	})
	return secret, err
}

// ErrAtCap refuses a customer another webhook.
var ErrAtCap = &api.Error{Code: api.Forbidden, Message: "the tenant has as many webhooks as the portal's settings allow"}

// withinCap stores a webhook, unless that would be a customer's one too many.
//
// No guard can count keys, so it counts again afterwards. Of those who were let through at the same moment, the later ones take theirs back.
func (s *Service) withinCap(ctx context.Context, w api.WebhookSpec, put func(context.Context, webhook.Spec) (string, error)) (api.Secret, error) {
	isCapped := visitOf(ctx).Role == api.CustomerRole
	if isCapped {
		_, err := s.Hooks.Webhook(w.Name).Get(ctx)
		isCapped = errors.Is(err, store.ErrNotFound)
	}
	if !isCapped {
		forReceiver, err := put(ctx, w.Spec())
		return secretOf(w.Name, forReceiver), err
	}

	if _, err := s.checkCap(ctx, w); err != nil {
		return api.Secret{}, err
	}
	forReceiver, err := put(ctx, w.Spec())
	if err != nil {
		return secretOf(w.Name, forReceiver), err
	}
	ctx = context.WithoutCancel(ctx) // a caller who hangs up must not get past the cap
	if incarnation, err := s.checkCap(ctx, w); errors.Is(err, ErrAtCap) {
		return api.Secret{}, errors.Join(err, s.Hooks.Webhook(w.Name).AsSeen(incarnation).Delete(ctx))
	}
	return secretOf(w.Name, forReceiver), nil
}

// checkCap fails if the webhooks that the caller's tenant has made on a topic before this one fill the cap. It returns the incarnation of that, if it exists.
func (s *Service) checkCap(ctx context.Context, w api.WebhookSpec) (incarnation int64, _ error) {
	spec, err := s.PortalSettings(ctx)
	if err != nil {
		return 0, err
	}
	made := s.Hooks.Webhooks(ctx, webhook.Filter{Prefix: visitOf(ctx).OwnPrefix(), Topic: w.Topic})
	own, err := seq.Collect(views(made, func(info webhook.Info, _ error) webhook.Info { return info }), 0)
	if err != nil {
		return 0, err
	}
	slices.SortStableFunc(own, func(a, b webhook.Info) int { return cmp.Compare(a.Incarnation, b.Incarnation) })
	earlier := len(own)
	if i := slices.IndexFunc(own, func(info webhook.Info) bool { return info.Name == w.Name }); i >= 0 {
		earlier = i
		incarnation = own[i].Incarnation
	}
	if most := cmp.Or(spec.MaxEndpoints, api.DefaultMaxEndpoints); earlier >= most {
		return incarnation, fmt.Errorf("%w, which is %d: delete one first", ErrAtCap, most)
	}
	return incarnation, nil
}
