package portal

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// An endpoint is a webhook, as its customer sees it.
type endpoint struct {
	// Name is the stored one, and Label that without the tenant in front.
	Name  string `json:"name"`
	Label string `json:"label"`
	// A list has only the host, since the rest can have a token.
	Host  string   `json:"host"`
	URL   string   `json:"url,omitempty"`
	Types []string `json:"types"`
	api.Version
	// State is active, failing, paused or disabled.
	State       api.WebhookState `json:"state"`
	Waiting     int64            `json:"waiting"`
	Failed      int64            `json:"failed"`
	LastSuccess time.Time        `json:"last_success,omitzero"`
	NextAttempt time.Time        `json:"next_attempt,omitzero"`
	OverlapEnds time.Time        `json:"overlap_ends,omitzero"`
}

func (c customer) endpointOf(w api.Webhook) endpoint {
	e := endpoint{
		Name:        w.Name,
		Label:       strings.TrimPrefix(w.Name, c.OwnPrefix()),
		Types:       append([]string{}, w.Types...),
		Version:     api.Version{Incarnation: w.Incarnation, Generation: w.Generation},
		State:       api.WebhookActive,
		Waiting:     w.Status.Lag,
		Failed:      w.Status.GivenUp - w.Status.Recovered,
		LastSuccess: w.Status.LastSuccess,
		NextAttempt: w.Status.NextAttempt,
		OverlapEnds: w.OverlapEnds,
	}
	if u, err := url.Parse(w.URL); err == nil {
		e.Host = u.Host
	}
	switch w.Status.State {
	case api.WebhookPaused, api.WebhookDisabled, api.WebhookFailing:
		e.State = w.Status.State
	case api.WebhookBlocked:
		e.State = api.WebhookFailing
	}
	return e
}

type home struct {
	Product      string          `json:"product"`
	Colour       string          `json:"colour"`
	EventTypes   []api.EventType `json:"event_types"`
	MaxEndpoints int             `json:"max_endpoints"`
	Made         int             `json:"made"` // how many count towards that
	Writes       bool            `json:"writes"`
	Endpoints    []endpoint      `json:"endpoints"`
}

func (c customer) home(ctx context.Context, _ api.Nothing) (home, error) {
	spec, err := call(ctx, c, api.PortalSettings, api.Nothing{})
	if err != nil {
		return home{}, err
	}
	h := home{
		Product:      spec.Product,
		Colour:       spec.Colour,
		EventTypes:   append([]api.EventType{}, spec.EventTypes...),
		MaxEndpoints: cmp.Or(spec.MaxEndpoints, api.DefaultMaxEndpoints),
		Writes:       !c.ReadOnly,
		Endpoints:    []endpoint{},
	}
	page, err := call(ctx, c, api.WebhooksList.Operation, api.WebhookQuery{Topic: c.topic(), Searching: api.Searching{Paging: api.Paging{Limit: api.MaxPage}}})
	for _, w := range page.Items {
		h.Endpoints = append(h.Endpoints, c.endpointOf(w))
		if strings.HasPrefix(w.Name, c.OwnPrefix()) {
			h.Made++
		}
	}
	return h, err
}

// endpoint has the whole URL, which the API masks, since a customer has to be able to edit its own.
func (c customer) endpoint(ctx context.Context, n api.Named) (endpoint, error) {
	w, err := call(ctx, c, api.WebhooksGet, n)
	if err != nil {
		return endpoint{}, err
	}
	stored, err := c.service.Hooks.Webhook(w.Name).AsSeen(w.Incarnation).Get(ctx)
	e := c.endpointOf(w)
	e.URL = stored.URL
	return e, err
}

// An edit is all that a customer can set.
type edit struct {
	Name  string   `json:"name"`
	URL   string   `json:"url"`
	Types []string `json:"types"`
	api.Version
}

// checkEdit tries one field at a time, so as to know which is at fault.
func (c customer) checkEdit(e edit) error {
	spec := webhook.Spec{Name: "any", Topic: c.topic(), URL: e.URL}
	if spec.Validate() != nil {
		return mistake{field: "url", text: "that is not an address such as https://example.com/hooks"}
	}
	if c.service.Hooks.Validate(spec) != nil {
		return mistake{field: "url", text: "that address is not a public one"}
	}
	spec.Types = e.Types
	if spec.Validate() != nil {
		return mistake{field: "types", text: "those are not event types, or are too many"}
	}
	return nil
}

func (c customer) create(ctx context.Context, e edit) (api.Named, error) {
	name := c.OwnPrefix() + e.Name
	if e.Name == "" || check.Name("", name) != nil {
		return api.Named{}, mistake{field: "name", text: "the name is missing or too long, or has a character that cannot be shown"}
	}
	if err := c.checkEdit(e); err != nil {
		return api.Named{}, err
	}
	_, err := call(ctx, c, api.WebhooksCreate, api.WebhookSpec{Name: name, Topic: c.topic(), URL: e.URL, Types: e.Types})
	if api.CodeOf(err) == api.Forbidden && !c.ReadOnly && !errors.Is(err, service.ErrAtCap) {
		err = store.ErrExists // on another of the tenant's topics
	}
	return api.Named{Name: name}, err
}

// update keeps the settings that the portal does not show.
func (c customer) update(ctx context.Context, e edit) (api.Nothing, error) {
	w, err := call(ctx, c, api.WebhooksGet, api.Named{Name: e.Name})
	if err := cmp.Or(err, c.checkEdit(e)); err != nil {
		return api.Nothing{}, err
	}
	w.URL = e.URL
	w.Types = e.Types
	_, err = call(ctx, c, api.WebhooksUpdate, api.WebhookUpdate{WebhookSpec: w.WebhookSpec, Version: e.Version})
	if api.CodeOf(err) == api.Invalid {
		err = mistake{field: "url", text: "this endpoint has credentials, which do not follow it to another address: give the whole address, or add a new endpoint"}
	}
	return api.Nothing{}, err
}

type secret struct {
	Secret string `json:"secret"`
}

func (c customer) secret(ctx context.Context, ref api.WebhookRef) (secret, error) {
	info, err := c.service.RevealSecret(ctx, c.Caller, ref)
	return secret{Secret: info.Secret}, err
}

type rotation struct {
	api.WebhookRef
	// AtOnce ends the old secrets now, and not in a day.
	AtOnce bool `json:"at_once"`
}

func (c customer) rotate(ctx context.Context, r rotation) (secret, error) {
	request := api.Rotation{WebhookRef: r.WebhookRef}
	if r.AtOnce {
		request.Overlap = new(api.Duration)
	}
	rotated, err := call(ctx, c, api.WebhooksRotate, request)
	if api.CodeOf(err) == api.Invalid {
		err = mistake{field: "at_once", text: "too many earlier secrets are still valid: end them now, or wait for a day"}
	}
	return secret{Secret: cmp.Or(rotated.Secret, rotated.PublicKey)}, err
}
