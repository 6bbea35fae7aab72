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

	"github.com/tenure/tenure"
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
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Webhooks: webhook.Config{AllowNets: loopback}})
	if err != nil {
		return err
	}
	defer node.Close()
	routes, badRoutes := receive.New(receive.Config{})
	server, badServer := receive.NewServer(routes, receive.ServerConfig{})
	if err := errors.Join(badRoutes, badServer); err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return node.Run(running) })
	parts.Go(func() error { return server.Run(running) })
	parts.Go(func() error {
		addr, err := server.Ready(ctx)
		if err != nil {
			return err
		}
		secret, err := subscribe(ctx, node.Webhooks, fmt.Sprintf("http://%s/crm", addr))
		if err != nil {
			return err
		}
		// The server is already running. A route can be added at any time.
		if err := routes.Add(crmRoute(secret, stop)); err != nil {
			return err
		}
		return sell(ctx, node.Store, node.Webhooks)
	})
	// Both sides drain, so the last call is answered and recorded.
	if err := parts.Wait(); err != nil {
		return err
	}
	return report(ctx, node.Webhooks)
}
