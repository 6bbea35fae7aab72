package topic

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// giveUpEvery spaces out the commits, and so the notices, of a webhook that stays at its
// backlog limit.
const giveUpEvery = time.Second

// giveUp raises each webhook's cursor past what is beyond its backlog limit, and past the last
// event that is about to be lost. If a cursor has moved meanwhile, it still sees to the others before it fails.
func (t *trimmer) giveUp(ctx context.Context, hooks []mirror.Webhook, last, lost int64) (conflict error) {
	tooSoon := time.Since(t.lastGiveUp) < giveUpEvery
	for _, w := range hooks {
		floor := w.Cursor.Floor()
		overLimit := floor < w.Hook.LowestFloor(last) && !tooSoon
		if floor >= lost && !overLimit {
			continue
		}
		err := t.raiseCursor(ctx, w, last, lost)
		if errors.Is(err, kv.ErrConflict) {
			conflict = err
		} else if err != nil {
			return err
		}
		if time.Since(t.lastGiveUp) >= giveUpEvery {
			t.lastGiveUp = time.Now()
			time.AfterFunc(giveUpEvery, t.leader.changed.Raise)
		}
	}
	return conflict
}

func (t *trimmer) raiseCursor(ctx context.Context, w mirror.Webhook, last, lost int64) error {
	l := t.leader
	cursor := *w.Cursor
	losses := cursor.RaiseFloor(w.Hook.LowestFloor(last), schema.Overflowed)
	losses = append(losses, cursor.RaiseFloor(lost, schema.Expired)...)
	webhook := schema.NewWebhook(l.DB.Root(), w.Hook.Name)
	writes, err := webhook.Abandon(ctx, l.DB.Reader(), w.Hook, cursor, losses, l.now())
	if err != nil {
		return err
	}
	if err := l.commit(ctx, writes...); err != nil {
		return err
	}
	webhook.ReportLosses(ctx, l.DB.Process(), losses)
	return nil
}
