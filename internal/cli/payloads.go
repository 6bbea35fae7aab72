package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) payloadsCommand() *cobra.Command {
	return group("payloads", "Inspect where large payloads go, and rotate the key that encrypts all",
		get(a, "status", api.PayloadsStatus, payloadFacts),
		call(a, "rewrap", api.PayloadsRewrap, func(_ api.Nothing, count api.Count) error { return a.counted("data keys rewrapped")(count) }),
		command("detach", api.PayloadsDetach.Summary, a.detachPayloads))
}

func (a *app) detachPayloads(ctx context.Context, d api.PayloadsDetachment) error {
	return unlessRefused(a.keyPrefix(), &d.Force, func() error {
		if _, err := ask(ctx, a, api.PayloadsDetach, d); err != nil {
			return err
		}
		return a.done("payloads", "detached")
	})
}

func payloadFacts(s api.Payloads) []fact {
	places := map[string]string{"": "refused, for want of a place", "archive": "in the archive", "blobs": "in the store's own place for blobs"}
	all := []fact{{name: "large ones", value: places[s.Place]}}
	if s.Place != "" {
		all = append(all, fact{name: "kept for", value: s.Keep.String() + " once nothing names them"})
	}
	if !s.CollectedAt.IsZero() {
		all = append(all, fact{name: "blobs", value: fmt.Sprintf("%d, of which nothing names %d, as of %s", s.Blobs, s.Unnamed, relative(s.CollectedAt))})
	}
	if s.Full {
		all = append(all, fact{name: "full", value: "those of unfinished work take half of the archive's size"})
	}
	encryption := "none"
	if s.DataKeys > 0 {
		encryption = number(s.DataKeys) + " data keys"
	}
	if s.DataKeys > 0 && !s.Required {
		encryption += ", and work in the clear is still taken"
	}
	all = append(all, fact{name: "problem", value: s.Problem}, fact{name: "encryption", value: encryption})
	for _, lack := range s.Lacks {
		all = append(all, fact{name: "lacks", value: lack})
	}
	return all
}

func (a *app) eraseTenant(ctx context.Context, e api.TenantErasure) error {
	return unlessRefused(e.Name, &e.Force, func() error {
		done, err := ask(ctx, a, api.TenantsErase, e)
		if err != nil {
			return err
		}
		return describe(a.printer, done, erasureFacts(done))
	})
}

func erasureFacts(e api.Erasure) []fact {
	key := "there was none"
	if e.KeyDestroyed {
		key = "destroyed"
	}
	const deleted = "%d jobs, %d schedules, %d batches, %d webhooks, %d topics and %d blobs"
	all := []fact{
		{name: "deleted", value: fmt.Sprintf(deleted, e.Jobs, e.Schedules, e.Batches, e.Webhooks, e.Topics, e.Blobs)},
		{name: "data key", value: key},
	}
	if e.Rows > 0 {
		all = append(all, fact{name: "outbox", value: number(e.Rows) + " rows deleted"})
	}
	for _, left := range e.Unreached {
		all = append(all, fact{name: "not reached", value: left})
	}
	return all
}
