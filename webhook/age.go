package webhook

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/stamp"
)

// aged returns the last event that is past the retention, and the last trimmed one
// whose id is past the time for which it deduplicates.
func (k *keeper) aged(ctx context.Context, start tail, end head, config limits) (trimTo, freeTo int64, err error) {
	now := k.r.now()
	if k.probation.lastLook.FarAfter(now) { // the clock was set back
		k.probation.until, k.ageDue = 0, 0
	}
	k.probation.lastLook = now
	if err := k.beginProbation(ctx, start, end, config, now); err != nil {
		return 0, 0, err
	}
	if now < k.probation.until {
		k.ageDue = k.probation.until
	}
	if now < k.ageDue {
		return start.Trimmed, start.Freed, nil
	}
	trimTo, trimDue, err := k.olderThan(ctx, start.Trimmed, end, end.Last, config.Retention)
	if err != nil {
		return 0, 0, err
	}
	freeTo, freeDue, err := k.olderThan(ctx, start.Freed, end, start.Trimmed, config.Dedup)
	// A busy topic always has an event coming of age; it is looked at once a second.
	k.ageDue = stamp.Earliest(trimDue, freeDue)
	if k.ageDue != 0 {
		k.ageDue = max(min(k.ageDue, now.Add(config.Retention)), now.Add(time.Second))
	}
	return trimTo, freeTo, err
}

// A probation is a term's wait before it trims by age: see [stamp.Probation].
type probation struct {
	decided   bool
	retention time.Duration // whoever changes it expects that to apply at once
	until     stamp.Time
	lastLook  stamp.Time
}

func (k *keeper) beginProbation(ctx context.Context, start tail, end head, config limits, now stamp.Time) error {
	p := k.probation
	if p.decided {
		if p.retention != config.Retention {
			p.until = 0
		}
		return nil
	}
	eventOverdue, err := k.longOverdue(ctx, start.Trimmed, end.Last, config.Retention)
	if err != nil {
		return err
	}
	idOverdue, err := k.longOverdue(ctx, start.Freed, start.Trimmed, config.Dedup)
	if err != nil {
		return err
	}
	if eventOverdue || idOverdue {
		p.until = now.Add(stamp.Probation)
	}
	p.decided, p.retention = true, config.Retention
	return nil
}

// longOverdue reports whether the first event after one number, and up to another, is far past
// an age.
func (k *keeper) longOverdue(ctx context.Context, after, upTo int64, age time.Duration) (bool, error) {
	if after >= upTo {
		return false, nil
	}
	first, _, err := k.read(ctx, after+1, upTo, 1)
	now := k.r.now()
	return len(first) > 0 && now.FarAfter(first[0].timeAt(now).Add(age)), err
}

// olderThan returns the last event after one number, and up to another, that has
// reached an age; and when the next will, if there is one.
func (k *keeper) olderThan(ctx context.Context, after int64, end head, upTo int64, age time.Duration) (last int64, due stamp.Time, err error) {
	now := k.r.now()
	isYoung := func(e logged) bool {
		expiry := e.timeAt(now).Add(age)
		if expiry > now {
			due = stamp.Earliest(due, expiry)
		}
		return expiry > now
	}
	first, err := k.search(ctx, after+1, upTo, isYoung)
	if err != nil || !end.Time.FarAfter(now) {
		return first - 1, due, err
	}
	// The events that a clock far ahead has numbered look young. They are older than any
	// that follow them, so look past them for one that is known to be old.
	last = first - 1
	_, err = k.search(ctx, first, upTo, func(e logged) bool {
		if e.timeAt(now).FarAfter(now) {
			return false
		}
		young := isYoung(e)
		if !young {
			last = max(last, e.number)
		}
		return young
	})
	return last, due, err
}
