// Package migrate rewrites the data of older formats, once the store's format has been raised.
//
// Each process that opens the store runs the migrations until one has got through them. So they can be repeated, and
// can run side by side. They spell out their own keys and fields, since the schema packages know only today's.
package migrate

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/kv"
)

// Run finishes the migrations, if an upgrade has left any.
func Run(ctx context.Context, db *kv.DB) error {
	marker, _, err := db.Reader().Get(ctx, db.Root().Key(kv.MigratingKey))
	if err != nil || !marker.Exists() {
		return err
	}
	err = kv.RetryOnConflict(ctx, func() error { return giveClaimsTheirTenants(ctx, db) })
	if err == nil {
		err = kv.RetryOnConflict(ctx, func() error { return findWhatRunsOwe(ctx, db) })
	}
	if err == nil {
		_, err = db.Committer().Commit(ctx, kv.Write{Verb: "finish the migration", Ops: []kv.Op{kv.Delete(marker.Key)}})
	}
	if err != nil {
		return fmt.Errorf("migrate the data of an older format, which the next start goes on with: %w", err)
	}
	return nil
}
