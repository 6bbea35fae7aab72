package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// restart takes the next step for a start key: see [schema.Restart].
func (w *writer) restart(ctx context.Context, id string, archive func() history.Standing) (int64, error) {
	r, err := kv.RetryTransient(ctx, w.log, func() (schema.Restart, error) { return w.queue.ReadRestart(ctx, w.db.Reader(), id) })
	switch {
	case err != nil:
		return 0, err
	case r.IsEarly():
		return 0, notYet(&r)
	case !r.IsWanted():
		return w.commit(ctx, r.Drop())
	case r.Old.Revision != 0:
		return w.removeRun(ctx, &r, archive())
	}
	revision, err := w.commit(ctx, r.Start(stamp.Of(w.clock.Now())))
	if errors.Is(err, kv.ErrNotFound) {
		return w.commit(ctx, r.Drop())
	}
	return revision, err
}

// notYet has the dispatcher look again, once it has seen what was read.
func notYet(r *schema.Restart) error {
	return &kv.Refusal{Write: "restart run", Err: kv.ErrConflict, Revision: r.Revision}
}

func (w *writer) removeRun(ctx context.Context, r *schema.Restart, archive history.Standing) (int64, error) {
	last := []kv.Write{r.Remove()}
	if archive.Attached && r.Old.Revision > archive.Position && !r.Old.Trimmed {
		keep, fits, err := r.KeepEarlier(ctx, w.db.Reader())
		if err != nil {
			return 0, err
		}
		if !fits {
			backoff.Sleep(ctx, 250*time.Millisecond) // such a run waits for the archive
			return 0, notYet(r)
		}
		last = append(last, keep)
	}

	forgotten, err := w.queue.ForgetRequests(ctx, w.db.Reader(), r.Old.ID)
	if err != nil {
		return 0, err
	}
	const perCommit = 100
	first := slices.Concat(forgotten, r.DropUnread())
	for len(first) > perCommit {
		if _, err := w.commit(ctx, slices.Clip(first[:perCommit])...); err != nil {
			return 0, err
		}
		first = first[perCommit:]
	}
	revision, err := w.commit(ctx, slices.Concat(first, last)...)
	if err != nil {
		return 0, err
	}
	reportUnread(w.log, w.db.Process().Telemetry, w.queue.Name, &r.Old, r.Unread()-r.Old.Unread())
	if r.Old.State == schema.Failed && !archive.Attached {
		w.log.Warn("a run that has failed makes way for the next of its id, and there is no archive to keep it; to keep such a run, send with NoReuse",
			zap.String("job", r.Old.ID), zap.String("kind", r.Old.Kind))
	}
	return revision, nil
}
