// Tutorial is the service that docs/guides/tutorial.md builds. It needs an etcd, such as that of "tenure serve --ui-only".
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// A shop is what the features of the service share.
type shop struct {
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry
	mux   *http.ServeMux
	url   string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:9000")
	if err == nil {
		err = run(ctx, listener)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) error {
	loopback := netip.MustParsePrefix("127.0.0.0/8") // webhooks may call only public addresses by default
	node, err := tenure.Open(ctx, tenure.Config{Webhooks: webhook.Config{AllowNets: []netip.Prefix{loopback}}})
	if err != nil {
		return err
	}
	defer node.Close()

	s := &shop{jobs: node.Jobs, hooks: node.Webhooks, mux: http.NewServeMux(), url: "http://" + listener.Addr().String()}
	for _, add := range features {
		if err := add(ctx, s); err != nil {
			return err
		}
	}

	serve := func(ctx context.Context) error {
		server := &http.Server{Handler: s.mux, ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return tenure.Run(ctx, node.Run, serve) // until ctx ends; then it drains
}

// reply answers a request whose only result is an error, or none.
func reply(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
