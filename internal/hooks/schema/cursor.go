package schema

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Cursor is a webhook's progress through its topic. Its leader moves it. Anyone else only
// raises its floor, or starts a new epoch. The leader can merge either with what it has sent
// since it last saved.
type Cursor struct {
	Progress
	// Epoch grows when the cursor is placed anew.
	Epoch int64 `json:"epoch,omitempty"`
	// Skipped is the last event that was skipped by hand.
	Skipped int64 `json:"skipped,omitempty"`
	// Saves counts the leaders' writes, so that one whose reply was lost can be told from
	// anyone else's.
	Saves int64 `json:"saves,omitempty"`
	// Start is the earliest event at which it was ever placed, or zero if that is not known.
	Start int64 `json:"start,omitempty"`
	// GivenUp counts the events given up, and Losses the records of that. Recovered counts
	// those of the events that a retry has since finished.
	GivenUp   int64  `json:"given_up,omitempty"`
	Losses    int64  `json:"losses,omitempty"`
	Recovered int64  `json:"recovered,omitempty"`
	Losing    Losing `json:"losing,omitzero"`
	// NotBefore is the end of a pause that the receiver asked for, under the progress's generation.
	NotBefore stamp.Time `json:"not_before,omitempty"`
	// Unable is here because every process mirrors the cursor.
	Unable Unable `json:"unable,omitzero"`
}

// NextAttempt is when the first open call is tried again, or when the receiver's pause ends, or zero.
func (c *Cursor) NextAttempt(now stamp.Time) (next stamp.Time) {
	if c.NotBefore > now {
		next = c.NotBefore
	}
	if len(c.Open) > 0 && c.Open[0].Failures > 0 {
		next = max(next, c.Open[0].Due)
	}
	return next
}

// HeldFull reports whether a webhook that orders by key has no room for a new event. The settings must have their defaults.
func (c *Cursor) HeldFull(s *Settings) bool {
	return s.OrderedByKey && (len(c.Open) >= MaxFailing+s.Parallel || len(c.Unfinished()) >= MaxUnfinished)
}

// Unable lists the reaches from which one generation of a webhook could not be called. A reach
// names a process's network settings.
type Unable struct {
	Generation int64    `json:"generation"`
	Reaches    []string `json:"reaches"`
}

// Of returns the reaches, if the list is of the given generation.
func (u Unable) Of(generation int64) []string {
	if u.Generation != generation {
		return nil
	}
	return u.Reaches
}

// A StoredCursor is a cursor as it was read.
type StoredCursor struct {
	Cursor
	Revision int64
	// Err matches [kv.ErrCorrupt] if the cursor is missing or damaged. A seek can replace it.
	Err error

	unknown lossless.Unknown
}

// DecodeCursor reads a cursor's key.
func DecodeCursor(e kv.Entry) StoredCursor {
	cursor, unknown, err := kv.Decode[Cursor](e)
	if err == nil && !cursor.valid() {
		err = kv.Corrupt(e.Key, errors.New("the cursor is missing, or out of order"))
	}
	return StoredCursor{Cursor: cursor, Revision: e.Revision(), Err: err, unknown: unknown}
}

// ReadCursor reads the cursor, and returns the revision of the read.
func (w Webhook) ReadCursor(ctx context.Context, reader *kv.Reader) (StoredCursor, int64, error) {
	e, revision, err := reader.Get(ctx, w.key(cursorKey))
	return DecodeCursor(e), revision, err
}

// ReadWithCursor reads the record and the cursor, at one revision.
func (w Webhook) ReadWithCursor(ctx context.Context, reader *kv.Reader) (Hook, StoredCursor, error) {
	found, _, err := reader.GetAll(ctx, w.key(specKey), w.key(cursorKey))
	if err != nil {
		return Hook{}, StoredCursor{}, err
	}
	h, err := DecodeHook(w.Name, found[0])
	return h, DecodeCursor(found[1]), err
}

// putCursor is the write that stores a cursor, if that is still at c's revision.
func (w Webhook) putCursor(c *StoredCursor) kv.Write {
	key := w.key(cursorKey)
	return kv.Write{
		Verb:   "move the cursor",
		Guards: []kv.Guard{kv.Modified(key, c.Revision)},
		Ops:    []kv.Op{kv.Encode(key, c.Cursor, c.unknown)},
	}
}

// Seek reads the cursor, and returns the writes that place it at an event of the topic. They give
// up the events that it passes. Call it last before the commit, since a busy leader saves often.
func (w Webhook) Seek(ctx context.Context, reader *kv.Reader, h *Hook, topic TopicState, next int64, now stamp.Time) ([]kv.Write, error) {
	c, revision, err := w.ReadCursor(ctx, reader)
	if err != nil {
		return nil, err
	}
	var writes []kv.Write
	if c.Err == nil {
		writes = w.giveUp(h, &c.Cursor, c.RaiseFloor(next-1, Skipped), now)
	} else {
		c.Start = next
		c.Losses, err = w.lastLoss(ctx, reader)
		if err != nil {
			return nil, err
		}
	}
	c.Epoch = max(c.Epoch+1, revision)
	c.Skipped = 0
	c.Next = next
	c.Open = nil
	c.Held = nil
	c.Start = min(c.Start, next)
	alive := kv.Write{Verb: "seek", Guards: []kv.Guard{w.alive(h)}}
	return append(writes, w.putCursor(&c), topic.placeCursor(next), alive), nil
}

// Skip returns the writes that give up the first event that is not finished.
func (w Webhook) Skip(h *Hook, c StoredCursor, now stamp.Time) []kv.Write {
	c.Skipped = c.Floor() + 1
	writes := w.giveUp(h, &c.Cursor, c.RaiseFloor(c.Skipped, Skipped), now)
	return append(writes, w.putCursor(&c))
}
