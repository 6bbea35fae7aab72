package schema

import (
	"context"

	"github.com/tenure/tenure/internal/kv"
)

// A Standing is what a webhook's cursor, replays and losses say of one event, at one revision.
type Standing struct {
	Cursor StoredCursor
	// Waits says that the cursor or a replay has still to send the event.
	Waits bool
	// Record is the latest record of the event's loss, if there is one, and Loss what it holds.
	Record kv.Entry
	Loss   Loss
	// MayBeDropped says that such a record may have been deleted to make room.
	MayBeDropped bool
}

// ReadStanding reads that. Replays and losses are at most 10,000 small keys each, so one read takes them all.
func (w Webhook) ReadStanding(ctx context.Context, reader *kv.Reader, number int64) (Standing, error) {
	found, _, err := reader.Read(ctx, kv.Span{Key: w.key(cursorKey)}, w.ReplaysSpan(), w.LossesSpan())
	if err != nil {
		return Standing{}, err
	}
	s := Standing{Cursor: DecodeCursor(kv.Page{Entries: found[0]}.First())}
	s.Waits = s.Cursor.Err == nil && !s.Cursor.Finished(number)
	for _, e := range found[1] {
		s.Waits = s.Waits || new(DecodeReplay(e)).Waits(number)
	}
	s.MayBeDropped = s.Cursor.DroppedLosses()
	for _, e := range found[2] {
		if loss, _ := DecodeLoss(e); loss.Has(number) { // a corrupt one has none
			s.Record = e
			s.Loss = loss
		}
	}
	return s, nil
}
