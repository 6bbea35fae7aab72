package main

import (
	"encoding/json"
	"net/http"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/webhook"
)

// portal is what customers see when they manage their webhooks.
var portal = api.PortalSpec{
	Product: "Corner Shop",
	Colour:  "#0b7a53",
	EventTypes: []api.EventType{
		{Type: "order.confirmed", Description: "We have confirmed an order.", Example: json.RawMessage(`{"id":"o-1","cents":250,"confirmed":true}`)},
	},
}

// openPortal sends a customer there.
func (s *shop) openPortal(w http.ResponseWriter, r *http.Request, c customer) error {
	if err := s.hooks.Topic(c.topic()).Configure(r.Context(), webhook.TopicConfig{Tenant: string(c)}); err != nil {
		return err
	}
	link, err := s.node.Dashboard().PortalLink(r.Context(), api.NewPortalLink{Tenant: string(c), Topic: c.topic()})
	if err != nil {
		return err
	}
	http.Redirect(w, r, link.URL, http.StatusSeeOther)
	return nil
}
