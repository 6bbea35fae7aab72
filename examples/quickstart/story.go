package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// A story checks each thing that it says.
type story struct {
	etcd       *embedded.Etcd
	nodes      map[string]*node
	links      map[string]*embedded.Link
	routes     *receive.Handler
	receiver   *receive.Server
	deliveries chan receive.Delivery
	last       int64 // the number of the last event that arrived
}

func (s *story) tell(ctx context.Context) error {
	for _, step := range []func(context.Context) error{s.subscribe, s.cutOffALeader, s.deleteTheWebhook} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) subscribe(ctx context.Context) error {
	addr, err := s.receiver.Ready(ctx)
	if err != nil {
		return err
	}
	secret, err := s.nodes["a"].hooks.Create(ctx, webhook.Spec{
		Name:  "crm",
		Topic: "billing",
		URL:   fmt.Sprintf("http://%s/crm", addr),
		Start: webhook.Position{Oldest: true},
	})
	if err != nil {
		return err
	}
	err = s.routes.Add(receive.Route{
		Path:        "/crm",
		Secrets:     []string{secret},
		Dedup:       time.Hour,
		RefuseStale: true,
		Handle: func(ctx context.Context, d receive.Delivery) error {
			select {
			case s.deliveries <- d:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	})
	if err != nil {
		return err
	}
	fmt.Println("Nodes a, b and c share one etcd. Each second a job runs, and its success publishes an event.")
	return s.receiveUntil(ctx, func(d receive.Delivery) bool { return d.Number == 3 })
}

func (s *story) receiveUntil(ctx context.Context, enough func(receive.Delivery) bool) error {
	for {
		select {
		case d := <-s.deliveries:
			fmt.Printf("  received event %d, signed, with token %d: %s\n", d.Number, d.Token, d.Payload)
			s.last++
			if d.Number != s.last {
				return fmt.Errorf("event %d should have come next", s.last)
			}
			if enough(d) {
				return nil
			}
		case <-ctx.Done():
			return fmt.Errorf("waiting for an event: %w", context.Cause(ctx))
		}
	}
}

func (s *story) cutOffALeader(ctx context.Context) error {
	before, err := s.nodes["a"].hooks.Webhook("crm").Status(ctx)
	if err != nil {
		return err
	}
	old := s.nodes[before.Leader]
	other := s.nodes["a"]
	if old == nil {
		return errors.New("the webhook has no leader")
	}
	if old == other {
		other = s.nodes["b"]
	}
	term, err := election.New(old.store, "accounts").Campaign(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nNode %s leads the webhook (token %d) and the accounts (token %d). We cut it off from etcd.\n", before.Leader, before.Token, term.Token())
	s.links[before.Leader].Cut()

	next, err := election.New(other.store, "accounts").Campaign(ctx)
	if err != nil {
		return err
	}
	if term.Context().Err() == nil {
		return errors.New("the old term has not ended")
	}
	fmt.Printf("  its term ended: %v\n", context.Cause(term.Context()))
	fmt.Printf("  node %s took over the accounts (token %d)\n", other.store.Node(), next.Token())
	if err := s.receiveUntil(ctx, func(d receive.Delivery) bool { return d.Token > before.Token }); err != nil {
		return err
	}
	after, err := other.hooks.Webhook("crm").Status(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  node %s took over the webhook (token %d), and no event was lost\n", after.Leader, after.Token)

	fmt.Printf("\nNode %s comes back, and writes as if it still led.\n", before.Leader)
	s.links[before.Leader].Mend()
	accounts := store.NewCollection[int](old.store, "accounts")
	_, refusal := term.Commit(ctx, accounts.Create("acme", 100))
	if _, err := accounts.Get(ctx, "acme"); !errors.Is(refusal, store.ErrFenced) || !errors.Is(err, store.ErrNotFound) {
		return errors.Join(errors.New("the write was not fenced"), refusal, err)
	}
	fmt.Printf("  etcd refused it: %v\n", refusal)
	return nil
}

func (s *story) deleteTheWebhook(ctx context.Context) error {
	before, err := s.keysOf(ctx, "crm")
	if err != nil {
		return err
	}
	fmt.Printf("\nThe webhook has these keys:\n  %s\n", strings.Join(before, "\n  "))
	if err := s.nodes["c"].hooks.Webhook("crm").Delete(ctx); err != nil {
		return err
	}
	after, err := s.keysOf(ctx, "crm")
	if err != nil || len(before) == 0 || len(after) > 0 {
		return errors.Join(fmt.Errorf("of %d keys, these are left: %q", len(before), after), err)
	}
	fmt.Println("We deleted it, in one transaction. None of its keys is left.")
	return nil
}

func (s *story) keysOf(ctx context.Context, name string) (keys []string, err error) {
	all, err := s.etcd.Client().Get(ctx, "/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	for _, kv := range all.Kvs {
		if key := string(kv.GetKey()); strings.Contains(key, "/"+name+"/") {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
