package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/store"
)

func (a *app) upgradeCommand() *cobra.Command {
	type request struct {
		Force bool `json:"force" doc:"fence off the older processes that are live; their running jobs lose an attempt"`
	}
	type upgraded struct {
		Prefix string `json:"prefix"`
		Format int    `json:"format"`
	}
	cmd := command("upgrade", "Bring the store to this release's format", func(ctx context.Context, r request) error {
		if r.Force && a.server == "" { // a server has upgraded its store
			if err := a.forceUpgrade(ctx); err != nil {
				return err
			}
		}
		about, err := ask(ctx, a, api.About, api.Nothing{})
		if err != nil {
			return err
		}
		return say(a.printer, upgraded{Prefix: about.Prefix, Format: about.Format}, "%s is in format %s", about.Prefix, number(about.Format))
	})
	cmd.Long = cmd.Short + `.

Any process of this release does that as it starts, unless a process of an older release is
live. Older releases cannot open the store afterwards, so take a snapshot of etcd first.`
	return cmd
}

func (a *app) forceUpgrade(ctx context.Context) error {
	if err := a.dial(); err != nil {
		return err
	}
	defer a.close()
	return store.ForceUpgrade(ctx, a.etcd, store.Config{Prefix: a.prefix, Timeout: requestTimeout})
}
