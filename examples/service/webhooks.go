package main

import (
	"net/http"
	"strings"

	"github.com/tenure/tenure/webhook"
)

// A Hook is a webhook as its customer sees it. The secret is shown only once.
type Hook struct {
	Name   string `json:"name"`
	URL    string `json:"url"`
	Secret string `json:"secret,omitempty"`
}

func (s *shop) addHook(w http.ResponseWriter, r *http.Request, c customer) error {
	hook, err := decode[Hook](w, r)
	if err != nil {
		return err
	}
	if hook.Name == "" { // the registry sees only the prefixed name, which is never empty
		return invalid("a webhook needs a name")
	}
	spec := webhook.Spec{Name: c.own(hook.Name), Topic: c.topic(), URL: hook.URL, Secret: hook.Secret}
	if err := s.hooks.Validate(spec); err != nil {
		return err
	}
	hook.Secret, err = s.hooks.Create(r.Context(), spec)
	if err != nil {
		return err
	}
	return reply(w, http.StatusCreated, hook)
}

func (s *shop) listHooks(w http.ResponseWriter, r *http.Request, c customer) error {
	hooks := []Hook{}
	prefix := c.own("")
	for info, err := range s.hooks.Webhooks(r.Context(), webhook.Filter{Prefix: prefix}) {
		if err != nil {
			return err
		}
		hooks = append(hooks, Hook{Name: strings.TrimPrefix(info.Name, prefix), URL: info.URL})
	}
	return reply(w, http.StatusOK, hooks)
}

func (s *shop) deleteHook(w http.ResponseWriter, r *http.Request, c customer) error {
	if err := s.hooks.Webhook(c.own(r.PathValue("name"))).Delete(r.Context()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
