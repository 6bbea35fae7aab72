// Webhooks shows both sides of a delivery: sender.go subscribes and publishes, and
// receiver.go verifies and handles. It starts an embedded etcd.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		return err
	}
	defer st.Close()
	hooks, badSender := webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	routes, badRoutes := receive.New(receive.Config{})
	server, badServer := receive.NewServer(routes, receive.ServerConfig{})
	if err := errors.Join(badSender, badRoutes, badServer); err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return hooks.Run(running) })
	parts.Go(func() error { return server.Run(running) })
	parts.Go(func() error {
		addr, err := server.Ready(ctx)
		if err != nil {
			return err
		}
		secret, err := subscribe(ctx, hooks, fmt.Sprintf("http://%s/crm", addr))
		if err != nil {
			return err
		}
		// The server is already running. A route can be added at any time.
		if err := routes.Add(crmRoute(secret, stop)); err != nil {
			return err
		}
		return sell(ctx, st, hooks)
	})
	// Both sides drain, so the last call is answered and recorded.
	if err := parts.Wait(); err != nil {
		return err
	}
	return report(ctx, hooks)
}
