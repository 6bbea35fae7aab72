//go:build linux

package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/scheduler"
)

// keyedAPIVsOpen has 64 callers enqueue over HTTP: with a key for one queue and tenant, and at a server that needs none.
func keyedAPIVsOpen(ctx context.Context, l *lab) error {
	over := func(keys bool) func() (float64, error) {
		return func() (float64, error) {
			return onEtcd(ctx, l, 1, func(s *site) (float64, error) { return s.enqueueOverHTTP(ctx, keys) })
		}
	}
	return l.compare("keyed_api_vs_open", "jobs/s", side{name: "with a key", measure: over(true)}, side{name: "without", measure: over(false)})
}

func (s *site) enqueueOverHTTP(ctx context.Context, keys bool) (float64, error) {
	cfg := admin.Config{Writes: true, Keys: keys}
	if keys {
		cfg.Tokens = []admin.Token{{Name: "root", Secret: "root"}}
	}
	handler, err := admin.New(s.store, cfg)
	if err != nil {
		return 0, err
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	caller := client.Config{Server: server.URL, Key: "root", Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	root, err := client.New(caller)
	if err != nil {
		return 0, err
	}
	scope := api.Scope{Queues: []string{scheduler.DefaultQueue}, Tenant: "acme"}
	key, err := client.Call(ctx, root, api.KeysCreate, api.NewKey{Identity: api.Identity{Name: "k", Role: api.ProducerRole, Scope: scope}, Allowance: api.Allowance{Rate: 1e6}})
	if err != nil {
		return 0, err
	}
	caller.Key = key.Token
	c, err := client.New(caller)
	if err != nil {
		return 0, err
	}

	job := kind.Job(hundredBytes).With(scheduler.Options{Tenant: "acme"})
	enqueue := func(int) error {
		_, err := c.Enqueue(ctx, job)
		return err
	}
	cold := inParallel(warmJobs, enqueue)
	began := time.Now()
	failed := inParallel(manyJobs, enqueue)
	took := time.Since(began)
	stored, _, err := s.count(ctx)
	return manyJobs / took.Seconds(), errors.Join(cold, failed, err, expect("jobs", stored, warmJobs+manyJobs))
}
