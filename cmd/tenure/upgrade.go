package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (a *app) upgradeCommand() *cobra.Command {
	var force bool
	cmd := offline("upgrade", "Bring the store to this release's format", func(ctx context.Context, _ string) error {
		var err error
		if force {
			err = a.forceUpgrade(ctx)
		} else {
			err = a.open(ctx, store.Config{Timeout: requestTimeout}, webhook.Config{})
		}
		if err != nil {
			return err
		}
		type upgraded struct {
			Prefix string `json:"prefix"`
			Format int    `json:"format"`
		}
		return show(a.printer, upgraded{Prefix: a.prefix, Format: kv.Format}, "%s is in format %s", a.prefix, number(kv.Format))
	})
	cmd.Long = cmd.Short + `.

Any process of this release does that as it starts, unless a process of an older release is
live. Older releases cannot open the store afterwards, so take a snapshot of etcd first.`
	cmd.Flags().BoolVar(&force, "force", false, "fence off the older processes that are live; their running jobs lose an attempt")
	return cmd
}

func (a *app) forceUpgrade(ctx context.Context) error {
	a.trapSignals(ctx)
	if err := a.dial(); err != nil {
		return err
	}
	return store.ForceUpgrade(ctx, a.client, store.Config{Prefix: a.prefix, Timeout: requestTimeout})
}
