package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

type config struct {
	endpoints         []string
	logger            *zap.Logger
	customers, admins logins
	host              string          // by which browsers reach the dashboard
	clock             scheduler.Clock // nil is the wall clock
	allowNets         []netip.Prefix  // private ranges that webhooks may call
}

type shop struct {
	config
	node    *tenure.Node
	store   *store.Store
	jobs    *scheduler.Scheduler
	hooks   *webhook.Registry
	orders  *store.Collection[Order]
	reports *store.Collection[Report]
}

// openShop returns a shop whose node the caller closes.
func openShop(ctx context.Context, cfg config) (*shop, error) {
	node, err := tenure.Open(ctx, tenure.Config{
		Endpoints: cfg.endpoints,
		Store:     store.Config{Prefix: "/shop/", Logger: cfg.logger},
		Jobs:      scheduler.Config{Clock: cfg.clock},
		Webhooks:  webhook.Config{AllowNets: cfg.allowNets},
		Admin:     admin.Config{Writes: true, Hosts: []string{cfg.host}},
	})
	if err != nil {
		return nil, err
	}
	s := &shop{
		config:  cfg,
		node:    node,
		store:   node.Store,
		jobs:    node.Jobs,
		hooks:   node.Webhooks,
		orders:  store.NewCollection[Order](node.Store, "orders"),
		reports: store.NewCollection[Report](node.Store, "reports"),
	}
	err = errors.Join(
		scheduler.Handle(s.jobs, confirmOrder, s.confirm),
		scheduler.Handle(s.jobs, writeReport, s.report),
		s.jobs.DeclareSchedules(ctx, "shop", nightly),
		node.Dashboard().ConfigurePortal(ctx, portal),
	)
	if err != nil {
		return nil, errors.Join(err, node.Close())
	}
	return s, nil
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /orders", s.forCustomer(s.placeOrder))
	mux.Handle("GET /orders/{id}", s.forCustomer(s.getOrder))
	mux.Handle("GET /webhooks", s.forCustomer(s.openPortal))
	mux.Handle("/portal/", http.StripPrefix("/portal", s.node.Dashboard().Portal()))
	mux.Handle("/admin/", s.admins.require(http.StripPrefix("/admin", s.node.Dashboard())))
	return mux
}

// serve runs the shop until ctx ends, and returns once it has drained.
func (s *shop) serve(ctx context.Context, ln net.Listener) error {
	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	return tenure.Run(ctx, s.node.Run,
		func(context.Context) error {
			if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
		func(ctx context.Context) error {
			<-ctx.Done()
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
			defer cancel()
			return server.Shutdown(grace)
		})
}
