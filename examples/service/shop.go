package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

type config struct {
	customers, admins logins
	host              string          // by which browsers reach the dashboard
	clock             scheduler.Clock // nil is the wall clock
	allowNets         []netip.Prefix  // private ranges that webhooks may call
}

type shop struct {
	config
	store     *store.Store
	orders    *store.Collection[Order]
	reports   *store.Collection[Report]
	jobs      *scheduler.Scheduler
	hooks     *webhook.Registry
	dashboard *admin.Handler
}

func newShop(ctx context.Context, st *store.Store, cfg config) (s *shop, err error) {
	s = &shop{
		config:  cfg,
		store:   st,
		orders:  store.NewCollection[Order](st, "orders"),
		reports: store.NewCollection[Report](st, "reports"),
	}
	s.jobs, err = scheduler.New(st, scheduler.Config{Clock: cfg.clock})
	if err != nil {
		return nil, err
	}
	s.hooks, err = webhook.New(st, webhook.Config{AllowNets: cfg.allowNets})
	if err != nil {
		return nil, err
	}
	s.dashboard, err = admin.New(st, admin.Config{Writes: true, Webhooks: s.hooks, Hosts: []string{cfg.host}})
	if err != nil {
		return nil, err
	}
	return s, errors.Join(
		scheduler.Handle(s.jobs, confirmOrder, s.confirm),
		scheduler.Handle(s.jobs, writeReport, s.report),
		s.jobs.DeclareSchedules(ctx, "shop", nightly),
	)
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /orders", s.forCustomer(s.placeOrder))
	mux.Handle("GET /orders/{id}", s.forCustomer(s.getOrder))
	mux.Handle("POST /webhooks", s.forCustomer(s.addHook))
	mux.Handle("GET /webhooks", s.forCustomer(s.listHooks))
	mux.Handle("DELETE /webhooks/{name}", s.forCustomer(s.deleteHook))
	mux.Handle("/admin/", s.admins.require(http.StripPrefix("/admin", s.dashboard)))
	return mux
}

// serve runs the shop until ctx ends, and returns once it has drained.
func (s *shop) serve(ctx context.Context, ln net.Listener) error {
	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	return tenure.Run(ctx, s.jobs.Run, s.hooks.Run, s.dashboard.Run,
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
