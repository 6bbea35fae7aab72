package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A Position is the first event to send. Set at most one field. The zero value is
// the next event to be published.
type Position struct {
	// Oldest is the oldest event that is retained.
	Oldest bool
	// Number is an event that is retained, or the next.
	Number int64
	// Time is the first retained event from then on. It cannot be in the future.
	Time time.Time
}

func (p Position) check() error {
	if p.Oldest && p.Number != 0 || !p.Time.IsZero() && (p.Oldest || p.Number != 0) {
		return check.Refuse("a Position has at most one of Oldest, Number and Time")
	}
	return errors.Join(check.AtLeast("the position's Number", p.Number, 0), check.Time("the position's Time", p.Time))
}

// place returns a position's number, and the write that must go with putting a
// cursor there.
func (t TopicRef) place(ctx context.Context, p Position) (int64, kv.Write, error) {
	e, err := t.extent(ctx)
	number := e.end() + 1
	switch {
	case err != nil:
	case p.Oldest:
		number = e.First
	case p.Number != 0:
		number, err = p.Number, e.holds(p.Number, number)
	case p.Time.After(t.r.clock.Now().Add(time.Minute)): // allowing for the caller's clock
		err = check.Refuse("the position's Time is in the future")
	case !p.Time.IsZero():
		number, err = t.search(ctx, e.First, e.Last, func(l logged) bool { return l.timeAt(t.r.now()) >= stamp.Of(p.Time) })
	}
	w := kv.Write{
		Verb: "subscribe to topic", Name: t.name,
		Guards: []kv.Guard{t.gate().Alive(), kv.Created(t.gate().Key(), e.incarnation).Or(kv.ErrConflict)},
		Ops:    []kv.Op{{Key: t.key(placedKey)}},
	}
	if number <= e.Last {
		w.Guards = append(w.Guards, kv.Modified(e.tail.Key, e.tail.Modified))
	}
	return number, w, err
}

// holds refuses a number that is trimmed, or past last.
func (e extent) holds(number, last int64) error {
	switch {
	case number < e.First:
		return check.Invalid(fmt.Errorf("event %d is not retained: topic %q starts at %d", number, e.Name, e.First))
	case number > last:
		return check.Invalid(fmt.Errorf("event %d does not exist: topic %q ends at %d", number, e.Name, e.end()))
	}
	return nil
}

// Seek moves the cursor, or replaces a corrupt one. Calls that are under way are
// cut off. Moving it back sends events again, in order. Moving it on records those
// that it passes as given up.
func (w Ref) Seek(ctx context.Context, to Position) error {
	if err := to.check(); err != nil {
		return w.wrap("seek", err)
	}
	return w.wrap("seek", kv.RetryOnConflict(ctx, func() error {
		h, err := w.read(ctx)
		if err != nil {
			return err
		}
		number, place, err := w.r.Topic(h.Topic).place(ctx, to)
		if err != nil {
			return err
		}
		// A busy leader saves often, so the cursor is read last.
		stored, revision, err := w.r.db.Reader().Get(ctx, w.key(cursorKey))
		if err != nil {
			return err
		}
		m, corrupt := decodeMark(stored)
		var writes []kv.Write
		if corrupt == nil {
			writes = w.giveUp(h, &m.cursor, because(Skipped, m.raise(number-1)))
		} else if m.Losses, err = w.lastLoss(ctx); err != nil {
			return err
		}
		m.Epoch, m.Skipped, m.Next, m.Open = max(m.Epoch+1, revision), 0, number, nil
		_, err = w.r.db.Committer().Commit(ctx, append(writes, w.move(m), place, kv.Write{Verb: "seek", Guards: []kv.Guard{w.alive(h)}})...)
		return err
	}))
}

// Skip gives up the first event that is not finished, which is the one after
// [Status.Cursor]. Pass its number, so that another is not skipped if it has just
// gone through, or zero for whichever it is. If it is not the one, or there is
// none, Skip fails with [store.ErrConflict].
func (w Ref) Skip(ctx context.Context, number int64) error {
	var refused error
	err := kv.RetryOnConflict(ctx, func() error {
		h, found, err := w.load(ctx, w.key(cursorKey))
		if err != nil {
			return err
		}
		m, corrupt := decodeMark(found[0])
		e, err := w.r.Topic(h.Topic).extent(ctx)
		blocking := m.floor() + 1
		switch {
		case err != nil || corrupt != nil:
			return errors.Join(err, corrupt)
		case blocking > e.end():
			refused = fmt.Errorf("no event is waiting (%w)", kv.ErrConflict)
		case number != 0 && number != blocking:
			refused = fmt.Errorf("it waits on event %d, not %d (%w)", blocking, number, kv.ErrConflict)
		default:
			number, m.Skipped = blocking, blocking
			writes := w.giveUp(h, &m.cursor, because(Skipped, m.raise(blocking)))
			_, err = w.r.db.Committer().Commit(ctx, append(writes, w.move(m))...)
		}
		return err
	})
	return w.wrap("skip an event of", errors.Join(err, refused))
}
