package webhook

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
)

// saveEvery spaces out the saves of a webhook whose calls succeed.
const saveEvery = 500 * time.Millisecond

// untilSave says whether there is something to save, and how long that can wait.
func (s *sender) untilSave() (wait time.Duration, unsaved bool) {
	if s.main == nil {
		return 0, false
	}
	now, window := s.urgent || s.exposed, s.hook.withDefaults().Window
	for _, t := range s.tracks() {
		unsaved = unsaved || t.moved
		now = now || t.finished > 0 && t.finished+len(t.Open) >= window || t.floor() >= t.last
	}
	if now || !unsaved {
		return 0, now
	}
	return saveEvery - time.Since(s.savedAt), true
}

// save commits, under the fence, all that has happened since the last save. If
// someone else got in first it takes in their change instead, and leaves the rest
// for the next save.
func (s *sender) save(ctx context.Context) error {
	if s.block.reason != "" {
		if err := s.loadHealth(ctx); err != nil {
			return err
		}
	}
	if s.health != nil {
		s.health.Blocked = blocked{}
		if s.block.reason != "" {
			s.health.Blocked = blocked{Token: s.term.Token(), Generation: s.hook.Generation, Reason: s.block.reason}
		}
	}
	m, writes := s.mark, []kv.Write{{}, kv.Reveal(s.term.Fence())}
	m.progress, m.Saves = s.main.progress, m.Saves+1
	m.Unable = s.unableNow(m.Unable)
	var lost []loss
	for _, t := range s.tracks() {
		lost = append(lost, t.lost...)
	}
	writes = slices.Concat(writes, s.giveUp(s.hook, &m.cursor, lost), s.replayWrite(), s.recordWrites())
	if writes[0] = s.move(m); s.health != nil {
		writes[0].Ops = append(writes[0].Ops, kv.Encode(s.healthKey(), s.health, s.healthUnknown))
	}

	revision, err := s.r.db.Committer().CommitWithRetry(ctx, writes...)
	if refusal, ok := errors.AsType[*kv.Refusal](err); ok && errors.Is(err, kv.ErrConflict) {
		return s.reconcile(ctx, m.Saves, refusal.Revision)
	}
	if err == nil {
		m.progress, m.revision = progress{}, revision // the track has the progress
		s.mark, s.markSeen = m, revision
		s.saved()
	}
	return err
}

// reconcile follows a conflict, which may have been with this very save: its first
// try can apply and lose its reply.
func (s *sender) reconcile(ctx context.Context, save, revision int64) error {
	if err := s.view.feed.Wait(ctx, revision); err != nil {
		return err
	}
	state, _ := s.view.hook(s.name)
	if stored, _ := decodeMark(*state.cursor); stored.Saves == save {
		s.saved()
	}
	if s.replay == nil {
		return nil
	}
	return s.findReplay(ctx)
}

func (s *sender) saved() {
	for _, t := range s.tracks() {
		s.report(s.term.Context(), t.lost)
		t.finished, t.lost, t.moved = 0, nil, false
	}
	if s.replay != nil && s.replay.floor() >= s.replay.last {
		s.replay, s.nudging = nil, true
	}
	if s.disable != "" {
		s.log().Warn("webhook disabled", zap.String("reason", s.disable))
		s.endpoint = nil
	}
	s.disable, s.exposed, s.urgent, s.savedAt = "", false, false, time.Now()
}

func (s *sender) replayWrite() []kv.Write {
	t, key := s.replay, s.replayEntry.Key
	if t == nil {
		return nil
	}
	op := kv.Delete(key)
	if t.floor() < t.last {
		r, unknown, _ := kv.Decode[replay](s.replayEntry)
		r.progress = t.progress
		op = kv.Encode(key, r, unknown)
	}
	return []kv.Write{{Verb: "save the replay", Guards: []kv.Guard{kv.Present(key).Or(kv.ErrConflict)}, Ops: []kv.Op{op}}}
}

// recordWrites disables the webhook, or encrypts secrets that a process without a
// key has stored.
func (s *sender) recordWrites() (writes []kv.Write) {
	h := s.hook
	if s.exposed {
		s.r.keep(&h, h.Secrets, nil)
	}
	if s.disable != "" {
		h.Disabled, h.Generation = s.disable, h.Generation+1
		writes = s.announce(h, TypeDisabled, Notice{Disabled: s.disable})
	} else if !s.exposed {
		return nil
	}
	return append(writes, s.store(h))
}
