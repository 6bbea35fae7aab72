package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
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

// locate returns a position's number, and the state of the topic from which that follows.
func (t TopicRef) locate(ctx context.Context, p Position) (int64, schema.TopicState, error) {
	state, err := t.read(ctx)
	number := state.End() + 1
	now := t.r.now()
	switch {
	case err != nil:
	case p.Oldest:
		number = state.First
	case p.Number != 0:
		err = checkRetained(state, p.Number, number)
		number = p.Number
	case stamp.Of(p.Time).FarAfter(now):
		err = check.Refuse("the position's Time is in the future")
	case !p.Time.IsZero():
		reached := func(e schema.Event) bool { return e.TimeAt(now) >= stamp.Of(p.Time) }
		number, err = t.log().Search(ctx, state.First, state.Last, reached)
	}
	return number, state, err
}

// checkRetained refuses a number that is trimmed, or past last.
func checkRetained(t schema.TopicState, number, last int64) error {
	switch {
	case number < t.First:
		return check.Invalid(fmt.Errorf("event %d is not retained: topic %q starts at %d", number, t.Name, t.First))
	case number > last:
		return check.Invalid(fmt.Errorf("event %d does not exist: topic %q ends at %d", number, t.Name, t.End()))
	}
	return nil
}

// Seek moves the cursor, or replaces a corrupt one. Calls that are under way are
// cut off. Moving it back sends events again, in order, and takes them off [Ref.GivenUp].
// Moving it on records those
// that it passes as given up.
func (w Ref) Seek(ctx context.Context, to Position) error {
	if err := to.check(); err != nil {
		return w.wrap("seek", err)
	}
	var next int64
	err := kv.RetryOnConflict(ctx, func() error {
		h, err := w.read(ctx)
		if err != nil {
			return err
		}
		number, topic, err := w.r.Topic(h.Topic).locate(ctx, to)
		if err != nil {
			return err
		}
		writes, err := w.stored().Seek(ctx, w.r.db.Reader(), &h, topic, number, w.r.now())
		if err != nil {
			return err
		}
		next = number
		return w.r.commit(ctx, writes...)
	})
	if err == nil {
		err = kv.RetryOnConflict(ctx, func() error { return w.forgetLossesFrom(ctx, next) })
	}
	return w.wrap("seek", err)
}

// forgetLossesFrom follows a seek. The cursor will send those events, so a retry must not.
func (w Ref) forgetLossesFrom(ctx context.Context, first int64) error {
	for page, err := range w.r.db.Reader().Pages(ctx, w.stored().LossesSpan()) {
		if err != nil {
			return err
		}
		for records := range slices.Chunk(page.Entries, replaysPerCommit) {
			cursor, _, err := w.stored().ReadCursor(ctx, w.r.db.Reader())
			if err := cmp.Or(err, cursor.Err); err != nil {
				return err
			}
			if writes := w.stored().ForgetLosses(cursor, records, first); writes != nil {
				err = w.r.commit(ctx, writes...)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Skip gives up the first event that is not finished, which is the one after
// [Status.Cursor]. Pass its number, so that another is not skipped if it has just
// gone through, or zero for whichever it is. If it is not the one, or there is
// none, Skip fails with [store.ErrConflict].
func (w Ref) Skip(ctx context.Context, number int64) error {
	return w.wrap("skip an event of", kv.RetryOnConflict(ctx, func() error {
		h, cursor, err := w.readWithCursor(ctx)
		if err != nil {
			return err
		}
		topic, err := w.r.Topic(h.Topic).read(ctx)
		blocking := cursor.Floor() + 1
		switch {
		case err != nil || cursor.Err != nil:
			return errors.Join(err, cursor.Err)
		case blocking > topic.End():
			return kv.Stale("no event is waiting")
		case number != 0 && number != blocking:
			return kv.Stale(fmt.Sprintf("it waits on event %d, not %d", blocking, number))
		}
		number = blocking // a second try must not skip another
		return w.r.commit(ctx, w.stored().Skip(&h, cursor, w.r.now())...)
	}))
}
