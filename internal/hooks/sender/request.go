package sender

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/deliver"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// serve does the I/O that a plan asks for, and reports it to the deliverer. A stop cuts a read
// short, without an error. If the last save needs that read, the deliverer asks again.
func (s *sender) serve(ctx, saveCtx context.Context, request deliver.Request) error {
	readCtx := ctx
	if s.draining {
		readCtx = saveCtx
	}
	var err error
	switch r := request.(type) {
	case *deliver.Save:
		return s.save(saveCtx, &r.Save)
	case deliver.ReadHealth:
		err = s.readHealth(readCtx)
	case deliver.ReadReplay:
		err = s.readReplay(readCtx, r.Key)
	case deliver.Fetch:
		err = s.fetch(readCtx, r)
	case deliver.CheckWaiting:
		err = s.checkWaiting(readCtx)
	}
	if !s.draining && ctx.Err() != nil {
		return nil
	}
	return err
}

// save commits under the fence. If someone else got in first, it waits until the mirror shows
// their change.
func (s *sender) save(ctx context.Context, save *schema.Save) error {
	writes, cursor := s.webhook.Save(save, s.Ring, s.now().Wall)
	revision, err := s.DB.Committer().CommitWithRetry(ctx, append(writes, kv.Reveal(s.term.Fence()))...)
	if err == nil {
		s.saved(save)
		cursor.Revision = revision
		s.follower.setCursor(cursor, revision)
		return nil
	}
	refusal, refused := errors.AsType[*kv.Refusal](err)
	if !refused || !errors.Is(err, kv.ErrConflict) {
		return err
	}
	if err := s.Mirror.Feed.Wait(ctx, refusal.Revision); err != nil {
		return err
	}
	// The conflict may be with this very save: its first try can apply and lose its reply.
	if stored, _ := s.Mirror.Webhook(s.webhook.Name); stored.Cursor.Saves == cursor.Saves {
		s.saved(save)
		s.follower.saves = cursor.Saves
	} else {
		s.deliverer.SaveRefused()
	}
	return nil
}

func (s *sender) saved(save *schema.Save) {
	s.webhook.ReportLosses(s.term.Context(), s.DB.Process(), save.Losses)
	if save.Disable != "" {
		s.log().Warn("webhook disabled", zap.String("reason", save.Disable))
	}
	s.deliverer.Saved(s.now())
}

func (s *sender) readHealth(ctx context.Context) error {
	var log schema.LogTail
	health, err := kv.RetryTransient(ctx, s.DB.Process().Log, func() (health schema.StoredHealth, err error) {
		health, log, err = s.webhook.ReadHealth(ctx, s.DB.Reader(), s.follower.hook.Settings)
		return health, err
	})
	if err == nil {
		s.deliverer.SetHealth(health, log)
	}
	return err
}

func (s *sender) readReplay(ctx context.Context, key string) error {
	replays, err := kv.RetryTransient(ctx, s.DB.Process().Log, func() ([]schema.StoredReplay, error) {
		return s.webhook.ReadReplays(ctx, s.DB.Reader(), key)
	})
	if err != nil {
		return err
	}
	if len(replays) > 0 && replays[0].Corrupt {
		s.log().Error("corrupt replay dropped", zap.String("key", replays[0].Key))
	}
	s.deliverer.SetReplays(replays, s.now())
	return nil
}

// archivePatience is short, since nothing is called or saved meanwhile.
const archivePatience = 3 * time.Second

func (s *sender) fetch(ctx context.Context, f deliver.Fetch) error {
	src := s.follower.source()
	fetched, err := kv.RetryTransient(ctx, s.DB.Process().Log, func() (schema.Fetched, error) {
		return s.Cache.fetch(history.WithPatience(ctx, archivePatience), src, f.Range)
	})
	var reason string
	switch {
	case err == nil:
		s.deliverer.Fetched(f, fetched, s.now())
		return nil
	case ctx.Err() != nil:
		return err
	case errors.Is(err, history.ErrUnreadable):
		reason = "its next events are archived, and " + err.Error()
	case payload.ShouldWait(err):
		reason = "its next event cannot be read, since " + err.Error()
	default:
		return err
	}
	canEver := !errors.Is(err, history.ErrNoAccess) && !payload.IsLasting(err)
	if s.deliverer.NotFetched(f, reason, canEver, s.now()) {
		s.log().Warn("the webhook waits for the archive, or for what its payloads need", zap.Error(err))
	}
	return nil
}

// prefetch fills the cache in the background. If that fails, the fetch reads again.
func (s *sender) prefetch(events deliver.Range) {
	if events == (deliver.Range{}) {
		return
	}
	src := s.follower.source()
	s.prefetches.Go(func() { _, _ = s.Cache.fetch(history.WithPatience(s.calls.ctx, archivePatience), src, events) })
}

// checkWaiting fails with errMakingWay. While etcd cannot say, the leader stays.
func (s *sender) checkWaiting(ctx context.Context) error {
	seat, err := Election(s.DB, s.follower.hook).Seat(ctx)
	switch {
	case err != nil && !kv.Transient(err):
		return err
	case seat.Waiting > 0:
		return errMakingWay
	}
	s.deliverer.NobodyWaits()
	return nil
}
