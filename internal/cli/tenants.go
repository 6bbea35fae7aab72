package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) tenantsCommand() *cobra.Command {
	return group("tenants", "Share a queue among customers, and limit each",
		list(a, "list", api.TenantsList, "NAME\tSTATE\tBACKLOG\tREADY\tRUNNING\tOLDEST WAIT\tSHARE\tSETTINGS", tenantRow),
		edit(a, "set NAME", "Change some of a tenant's settings", "set", a.setTenant),
		command("reset NAME", "Give a tenant its queue's defaults again", a.resetTenant),
		act(a, "pause NAME", api.TenantsPause, "paused"),
		act(a, "resume NAME", api.TenantsResume, "resumed"),
		command("erase NAME", api.TenantsErase.Summary, a.eraseTenant))
}

func (a *app) setTenant(ctx context.Context, given api.TenantSpec, over func(api.TenantSpec) api.TenantSpec) error {
	was, err := ask(ctx, a, api.TenantsConfig, named(given.Queue, given.Name))
	if err == nil {
		_, err = ask(ctx, a, api.TenantsUpdate, api.TenantUpdate{TenantSpec: over(was), Was: was})
	}
	return err
}

func named(queue, name string) api.NamedInQueue {
	return api.NamedInQueue{InQueue: api.InQueue{Queue: queue}, Named: api.Named{Name: name}}
}

func (a *app) resetTenant(ctx context.Context, t api.NamedInQueue) error {
	if _, err := ask(ctx, a, api.TenantsPut, api.TenantSpec{Queue: t.Queue, Name: t.Name}); err != nil {
		return err
	}
	return a.done(t.Name, "reset")
}

func tenantRow(t api.Tenant) []string {
	var wait string
	if t.Ready > 0 {
		wait = api.Duration(time.Duration(t.OldestWait).Round(time.Second)).String()
	}
	share := fmt.Sprintf("%.0f%%", 100*t.Share)
	return []string{t.Name, admission(t.Paused, t.Full), number(t.Backlog), number(t.Ready), number(t.Running), wait, share, summary(t.TenantSpec)}
}
