package worker

import (
	"bytes"
	"context"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// storeDefaults stores those of the handlers that are new since it last succeeded. It reports whether it has.
func (p *Pool) storeDefaults(ctx context.Context) bool {
	db := p.cfg.DB
	for kind, h := range p.cfg.Registry.all() {
		if p.withDefaults[kind] == h {
			continue
		}
		stored, _, err := db.Reader().Get(ctx, schema.DefaultsKey(db.Root(), kind))
		if err == nil && !bytes.Equal(stored.Value, h.Defaults) {
			_, err = db.Committer().Commit(ctx, schema.SetDefaults(db.Root(), kind, h.Defaults))
		}
		if err != nil {
			db.Process().Log.Debug("a kind's defaults are not stored yet", zap.String("kind", kind), zap.Error(err))
			return false
		}
		p.withDefaults[kind] = h
	}
	return true
}
