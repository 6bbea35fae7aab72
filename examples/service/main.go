// Service is a shop's HTTP API. It stores an order with the job that confirms it, tells
// each customer's webhooks, writes a nightly report, and has the dashboard at /admin/.
// Customers manage their webhooks in the portal, to which /webhooks leads.
//
//	SHOP_CUSTOMERS=alice:secret,bob:secret SHOP_ADMINS=root:secret go run ./examples/service
//	curl -u alice:secret localhost:8080/orders -d '{"id":"o-1","cents":250}'
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/tenure/tenure/store/embedded"
)

var (
	listen    = flag.String("listen", "127.0.0.1:8080", "address to serve on")
	host      = flag.String("host", "localhost", "name by which browsers reach the dashboard")
	endpoints = flag.String("etcd", "", "endpoints of an etcd that compacts itself, comma-separated (default: an embedded etcd)")
	dataDir   = flag.String("data", "", "data folder of the embedded etcd (default: a temporary one)")
)

func main() {
	flag.Parse()
	logger := zap.Must(zap.NewProduction())
	zap.RedirectStdLog(logger)
	if err := run(logger); err != nil {
		log.Fatal(err)
	}
}

func run(logger *zap.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if *endpoints == "" {
		etcd, err := embedded.Start(ctx, embedded.Config{Dir: *dataDir})
		if err != nil {
			return err
		}
		defer etcd.Close()
		*endpoints = etcd.Endpoint()
	}
	s, err := openShop(ctx, config{
		endpoints: strings.Split(*endpoints, ","),
		logger:    logger,
		customers: strings.Split(os.Getenv("SHOP_CUSTOMERS"), ","),
		host:      *host,
		admins:    strings.Split(os.Getenv("SHOP_ADMINS"), ","),
	})
	if err != nil {
		return err
	}
	defer s.node.Close()

	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", ln.Addr())
	return s.serve(ctx, ln)
}
