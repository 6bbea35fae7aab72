package worker

import (
	"bytes"
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// storeDefaults stores those of the handlers that are new since it last succeeded. It reports whether it has.
func (p *Pool) storeDefaults(ctx context.Context) bool {
	if p.cfg.Remote != nil && !p.cfg.Remote.Shares {
		return true
	}
	db := p.cfg.DB
	for kind, h := range p.cfg.Registry.all() {
		if p.withDefaults[kind] == h {
			continue
		}
		if err := cmp.Or(putMessages(ctx, db, kind, h), putDefaults(ctx, db, kind, h)); err != nil {
			db.Process().Log.Debug("a kind's defaults are not stored yet", zap.String("kind", kind), zap.Error(err))
			return false
		}
		p.withDefaults[kind] = h
	}
	return true
}

func putDefaults(ctx context.Context, db *kv.DB, kind string, h *Handler) error {
	stored, _, err := db.Reader().Get(ctx, schema.DefaultsKey(db.Root(), kind))
	if err != nil {
		return err
	}
	s := payload.Of(db).Sealer(ctx)
	value := h.Defaults
	if h.DefaultsHaveArgs {
		value = []byte(s.Text("", string(value)))
	}
	if payload.NeedsOf(stored.Value) == payload.NeedsOf(value) && bytes.Equal(s.Opener("").Value(stored.Value), h.Defaults) {
		return nil
	}
	_, err = db.Committer().Commit(ctx, s.Guard(schema.SetDefaults(db.Root(), kind, value)))
	return err
}

func putMessages(ctx context.Context, db *kv.DB, kind string, h *Handler) error {
	key := schema.MessagesKey(db.Root(), kind)
	stored, _, err := db.Reader().Get(ctx, key)
	if err != nil || bytes.Equal(stored.Value, h.Messages) {
		return err
	}
	_, err = db.Committer().Commit(ctx, schema.SetMessages(db.Root(), kind, h.Messages))
	return err
}
