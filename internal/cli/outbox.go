package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/postgres"
)

func (a *app) postgresCommand() *cobra.Command {
	var url string
	var printOnly bool
	migrate := command("migrate", "Make the outbox's tables and functions, or bring them up to date", func(ctx context.Context, _ api.Nothing) error {
		if printOnly {
			_, err := fmt.Fprint(a.out, postgres.SQL())
			return err
		}
		return a.migrate(ctx, url)
	})
	migrate.Flags().StringVar(&url, "database", "", "your database, as a `URL`: postgres://…")
	nameVariables(migrate.Flags())
	migrate.Flags().BoolVar(&printOnly, "print", false, "only print the SQL, for your own migration tool")
	return group("postgres", "Set up your PostgreSQL database for the outbox", migrate)
}

func (a *app) migrate(ctx context.Context, url string) error {
	if url == "" {
		return errors.New("give --database postgres://…, or --print")
	}
	db, err := openOutbox("--database", url)
	if err != nil {
		return err
	}
	defer db.Close()
	was, err := tables.Migrate(ctx, db)
	if err != nil {
		return fmt.Errorf("migrate the outbox, of which nothing has changed: %w", err)
	}
	if was == tables.Version() {
		return a.done("outbox", "up_to_date")
	}
	return a.done("outbox", "migrated")
}

func (a *app) outboxCommand() *cobra.Command {
	return group("outbox", "Inspect the outboxes in PostgreSQL, and act on their refused rows",
		get(a, "status", api.OutboxStatus, outboxFacts),
		call(a, "retry", api.OutboxRetry, func(_ api.RefusedRows, count api.Count) error { return a.counted("sent again")(count) }),
		command("delete", api.OutboxDelete.Summary, a.deleteRefused),
		call(a, "forget", api.OutboxForget, func(api.OutboxName, api.Nothing) error { return a.done("outbox", "forgotten") }))
}

func (a *app) deleteRefused(ctx context.Context, d api.RowsDeletion) error {
	return unlessRefused("outbox", &d.Force, func() error {
		count, err := ask(ctx, a, api.OutboxDelete, d)
		if err != nil {
			return err
		}
		return a.counted("deleted")(count)
	})
}

func outboxFacts(outboxes []api.Outbox) (all []fact) {
	if len(outboxes) == 0 {
		return []fact{{name: "outbox", value: `none has had a relay; "tenure serve --outbox URL" is one`}}
	}
	for _, o := range outboxes {
		relay := o.Node
		if o.Stale {
			relay = fmt.Sprintf("none; the last was %s, %s", o.Node, relative(o.At))
		}
		all = append(all,
			fact{name: "outbox", value: fmt.Sprintf("%s, in database %s", o.ID, o.Database)},
			fact{name: "relay", value: relay},
			fact{name: "problem", value: o.Problem},
			fact{name: "lag", value: o.Lag.String()},
			fact{name: "rows", value: fmt.Sprintf("%d waiting, %d held, %d refused", o.Waiting, o.Held, o.Refused)})
		for _, why := range o.Holds {
			all = append(all, fact{name: "held for", value: why})
		}
		for _, r := range o.Refusals {
			all = append(all, fact{name: "refused", value: fmt.Sprintf("row %d, %s: %s", r.Row, relative(r.Created), r.Problem)})
		}
	}
	return all
}
