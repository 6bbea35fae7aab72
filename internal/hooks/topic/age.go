package topic

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// ages finds the events that are past retention by their age.
type ages struct {
	leader *leader
	due    stamp.Time // no event or id comes of age before this
	oldTo  int64      // the last event that has come of age; a webhook may still need it
}

// A probation is a term's wait before it trims by age: see [stamp.Probation].
type probation struct {
	decided   bool
	retention time.Duration // whoever changes it expects that to apply at once
	until     stamp.Time
	lastLook  stamp.Time
}

// expired returns the last event that is past the retention, and the last trimmed one whose id
// is past the time for which it deduplicates.
func (a *ages) expired(ctx context.Context, w window, limits schema.Limits) (trimTo, freeTo int64, err error) {
	now := a.leader.now()
	if err := a.updateProbation(ctx, w, limits, now); err != nil {
		return 0, 0, err
	}
	if now < a.due {
		return max(w.tail.Trimmed, a.oldTo), w.tail.Freed, nil
	}
	trimTo, trimDue, err := a.olderThan(ctx, w.tail.Trimmed, w.head.Last, limits.Retention, w.head)
	if err != nil {
		return 0, 0, err
	}
	a.oldTo = trimTo
	freeTo, freeDue, err := a.olderThan(ctx, w.tail.Freed, w.tail.Trimmed, limits.Dedup, w.head)
	a.due = stamp.Earliest(trimDue, freeDue)
	if a.due != 0 {
		// A busy topic always has an event coming of age. It is looked at once a second.
		a.due = max(min(a.due, now.Add(limits.Retention)), now.Add(time.Second))
	}
	return trimTo, freeTo, err
}

// updateProbation starts a probation if the term's first look finds something long overdue, and
// puts off the next look until it is over.
func (a *ages) updateProbation(ctx context.Context, w window, limits schema.Limits, now stamp.Time) error {
	p := &a.leader.probation
	if p.lastLook.FarAfter(now) { // the clock was set back
		p.until = 0
		a.due = 0
		a.oldTo = 0
	}
	p.lastLook = now
	if !p.decided {
		eventOverdue, err := a.longOverdue(ctx, w.tail.Trimmed, w.head.Last, limits.Retention)
		if err != nil {
			return err
		}
		idOverdue, err := a.longOverdue(ctx, w.tail.Freed, w.tail.Trimmed, limits.Dedup)
		if err != nil {
			return err
		}
		if eventOverdue || idOverdue {
			p.until = now.Add(stamp.Probation)
		}
		p.decided = true
		p.retention = limits.Retention
	}
	if p.retention != limits.Retention {
		p.until = 0
	}
	if now < p.until {
		a.due = p.until
	}
	return nil
}

// longOverdue reports whether the first event after one number, and up to another, is far past
// an age.
func (a *ages) longOverdue(ctx context.Context, after, upTo int64, age time.Duration) (bool, error) {
	if after >= upTo {
		return false, nil
	}
	first, found, err := a.leader.events.Get(ctx, after+1)
	now := a.leader.now()
	return found && now.FarAfter(first.TimeAt(now).Add(age)), err
}

// olderThan returns the last event after one number, and up to another, that has reached an age.
// It also returns when the next will, if there is one.
func (a *ages) olderThan(ctx context.Context, after, upTo int64, age time.Duration, head schema.Head) (last int64, due stamp.Time, err error) {
	events := a.leader.events
	now := a.leader.now()
	isYoung := func(e schema.Event) bool {
		expiry := e.TimeAt(now).Add(age)
		if expiry > now {
			due = stamp.Earliest(due, expiry)
		}
		return expiry > now
	}
	first, err := events.Search(ctx, after+1, upTo, isYoung)
	if err != nil || !head.Time.FarAfter(now) {
		return first - 1, due, err
	}
	// The events that a clock far ahead has numbered look young. They are older than any
	// that follow them, so look past them for one that is known to be old.
	last = first - 1
	_, err = events.Search(ctx, first, upTo, func(e schema.Event) bool {
		if e.TimeAt(now).FarAfter(now) {
			return false
		}
		young := isYoung(e)
		if !young {
			last = max(last, e.Number)
		}
		return young
	})
	return last, due, err
}
