package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/kv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (a *app) tenantsCommand() *cobra.Command {
	var queue string
	tenant := func(name string) scheduler.TenantRef { return a.jobs.Queue(queue).Tenant(name) }
	var flags settings[wire.TenantSpec]
	set := act(a, "set NAME", "Change some of a tenant's settings", "set", tenant, func(t scheduler.TenantRef, ctx context.Context) error {
		return kv.RetryOnConflict(ctx, func() error {
			info, err := t.Get(ctx)
			if err != nil && !errors.Is(err, store.ErrCorrupt) {
				return err
			}
			return t.Reconfigure(ctx, info.Config, flags.over(wire.TenantSpecOf(info)).Config())
		})
	})
	reset := func(t scheduler.TenantRef, ctx context.Context) error {
		return wire.PutTenant(ctx, t, scheduler.TenantConfig{})
	}
	var isNew bool
	existing := func(do func(scheduler.TenantRef, context.Context) error) func(scheduler.TenantRef, context.Context) error {
		return func(t scheduler.TenantRef, ctx context.Context) error {
			if !isNew {
				if err := wire.CheckTenantExists(ctx, a.jobs, queue, t.Name()); err != nil {
					return err
				}
			}
			return do(t, ctx)
		}
	}
	pause := act(a, "pause NAME", "Start no more of a tenant's jobs", "paused", tenant, existing(scheduler.TenantRef.Pause))
	pause.Flags().BoolVar(&isNew, "new", false, "even if the tenant has no job or setting yet")
	return inQueue(group("tenants", "Share a queue among customers, and limit each",
		a.online("list", "List the tenants that have settings or unfinished jobs", func(ctx context.Context, _ string) error {
			return a.listTenants(ctx, queue)
		}),
		flags.declare(set, manifest.TenantFields, "name", "queue"),
		act(a, "reset NAME", "Give a tenant its queue's defaults again", "reset", tenant, reset),
		pause,
		act(a, "resume NAME", "Undo a pause", "resumed", tenant, existing(scheduler.TenantRef.Resume)),
	), &queue)
}

func (a *app) listTenants(ctx context.Context, queue string) error {
	tenants, err := a.jobs.Queue(queue).Tenants(ctx)
	if err != nil {
		return err
	}
	return table(a.printer, wire.TenantsOf(tenants), "NAME\tSTATE\tBACKLOG\tREADY\tRUNNING\tOLDEST WAIT\tSHARE\tSETTINGS", func(t wire.Tenant) []string {
		var wait string
		if t.Ready > 0 {
			wait = wire.Duration(time.Duration(t.OldestWait).Round(time.Second)).String()
		}
		own := manifest.TenantFields(&t.TenantSpec)[2:] // without its name and queue
		return []string{t.Name, admission(t.Paused, t.Full), number(t.Backlog), number(t.Ready), number(t.Running), wait, fmt.Sprintf("%.0f%%", 100*t.Share), summary(own)}
	})
}
