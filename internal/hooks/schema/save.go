package schema

import (
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Save is all that a webhook's leader has to store since its last save.
type Save struct {
	Hook   Hook         // as it was read
	Cursor StoredCursor // with the new progress, and the revision that was read
	Losses []Loss
	Replay *StoredReplay // with the new progress, or nil
	Health *StoredHealth // nil if it has not changed
	Log    *LogTail
	// Disable, if not empty, disables the webhook for that reason.
	Disable string
	// Encrypt seals secrets that a process without a key has stored in the clear.
	Encrypt bool
}

// Save returns the writes of a save, and the cursor that they store. They fail with
// [kv.ErrConflict] if someone else has moved the cursor, dropped the replay or edited a record
// that is to be written.
func (w Webhook) Save(s *Save, ring Ring, now stamp.Time) ([]kv.Write, StoredCursor) {
	cursor := s.Cursor
	losses := w.giveUp(&s.Hook, &cursor.Cursor, s.Losses, now)
	move := w.putCursor(&cursor)
	if s.Health != nil {
		move.Ops = append(move.Ops, kv.Encode(w.healthKey(), s.Health.Health, s.Health.unknown))
	}
	move.Ops = append(move.Ops, w.saveLog(s.Log, new(s.Hook.WithDefaults()))...)
	writes := append([]kv.Write{move}, losses...)
	if s.Replay != nil {
		writes = append(writes, saveReplay(s.Replay))
	}

	h := s.Hook
	if s.Encrypt {
		ring.SetSecrets(&h, h.Secrets, nil)
	}
	if s.Disable != "" {
		h.Disabled = s.Disable
		h.Generation++
		writes = append(writes, w.announce(&h, TypeDisabled, notice{Disabled: s.Disable})...)
	}
	if s.Encrypt || s.Disable != "" {
		writes = append(writes, w.Put(&h))
	}
	return writes, cursor
}

func saveReplay(r *StoredReplay) kv.Write {
	op := kv.Delete(r.Key)
	if !r.Done() {
		op = kv.Encode(r.Key, r.Replay, r.unknown)
	}
	return kv.Write{Verb: "save the replay", Guards: []kv.Guard{kv.Present(r.Key).Or(kv.ErrConflict)}, Ops: []kv.Op{op}}
}
