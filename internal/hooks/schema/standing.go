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

// Dues is a webhook's cursor, replays and records of losses, at one revision.
type Dues struct {
	Cursor  StoredCursor
	Replays []StoredReplay
	Records []kv.Entry
}

// ReadDues reads them. Replays and losses are at most 10,000 small keys each, so one read takes them all.
func (w Webhook) ReadDues(ctx context.Context, reader *kv.Reader) (Dues, error) {
	found, _, err := reader.Read(ctx, kv.Span{Key: w.key(cursorKey)}, w.ReplaysSpan(), w.LossesSpan())
	if err != nil {
		return Dues{}, err
	}
	d := Dues{Cursor: DecodeCursor(kv.Page{Entries: found[0]}.First()), Records: found[2]}
	for _, e := range found[1] {
		d.Replays = append(d.Replays, DecodeReplay(e))
	}
	return d, nil
}

// Waiting returns an event from first to last that the cursor or a replay has still to send, or zero.
func (d *Dues) Waiting(first, last int64) int64 {
	if d.Cursor.Err == nil {
		if number := d.Cursor.firstUnfinished(first, last); number != 0 {
			return number
		}
	}
	for i := range d.Replays {
		if number := d.Replays[i].firstUnfinished(first, min(last, d.Replays[i].Last)); number != 0 {
			return number
		}
	}
	return 0
}

func (p *Progress) firstUnfinished(first, last int64) int64 {
	_, open := p.Unfinished().Cut(first - 1)
	number := max(first, p.Next)
	if len(open) > 0 {
		number = open[0]
	}
	if number > last {
		return 0
	}
	return number
}

// Standing picks out what they say of one event.
func (d *Dues) Standing(number int64) Standing {
	s := Standing{Cursor: d.Cursor, Waits: d.Waiting(number, number) != 0, MayBeDropped: d.Cursor.DroppedLosses()}
	for _, e := range d.Records {
		if loss, _ := DecodeLoss(e); loss.Has(number) { // a corrupt one has none
			s.Record = e
			s.Loss = loss
		}
	}
	return s
}
