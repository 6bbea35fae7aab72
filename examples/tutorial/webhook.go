package main

import (
	"context"
	"log"

	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// A real service lets Tenure generate each secret, and shows it to the customer once.
const secret = "whsec_b25seSBmb3IgdGhlIHR1dG9yaWFsIG9mIFRlbnVyZQ==" //nolint:gosec // it protects nothing

func addWebhook(ctx context.Context, s *shop) error {
	// The partner's side. It would be another service, and needs no etcd.
	partner, err := receive.New(receive.Config{})
	if err != nil {
		return err
	}
	err = partner.Add(receive.Route{
		Path:    "/partner",
		Secrets: []string{secret},
		Handle: func(_ context.Context, d receive.Delivery) error {
			log.Printf("the partner got %s: %s", d.Type, d.Payload)
			return nil
		},
	})
	if err != nil {
		return err
	}
	s.mux.Handle("/partner", partner)

	// The shop's side.
	_, err = s.hooks.Put(ctx, webhook.Spec{Name: "partner", Topic: "orders", URL: s.url + "/partner", Secret: secret})
	return err
}
