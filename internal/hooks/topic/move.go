package topic

import (
	"cmp"
	"context"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// planMove has a sweep move events to the archive, up to a number at most. No webhook loses anything by that, so a topic that
// waits for the archive goes past its cap instead, until etcd is short of space. Only then do events go unarchived, and only those
// that no webhook needs.
func (t *trimmer) planMove(ctx context.Context, sweep *schema.Sweep, hooks []mirror.Webhook, w window, upTo int64, archive history.Standing, archived schema.Archived) error {
	upTo = max(upTo, archived.Unwanted) // the archive cannot drop an event for its size until that has left etcd
	unwanted := min(archived.Unwanted, sweep.Trimmed)
	unneeded, err := t.needs.neededByNone(ctx, hooks, w, upTo)
	if err != nil {
		return err
	}
	sweep.Moves = true
	sweep.ForgetTo = min(unwanted, unneeded)

	mayGo := min(archived.Last, unneeded)
	if archive.TakesOwed {
		mayGo = archived.Last
	}
	if archive.Short {
		mayGo = max(mayGo, unneeded)
	}
	sweep.TrimTo = max(sweep.Trimmed, min(upTo, mayGo))
	return t.recordGap(ctx, max(archived.Last, sweep.Trimmed)+1, sweep.TrimTo)
}

// recordGap adds the events from one number to another, if there are any, to the term's gap.
func (t *trimmer) recordGap(ctx context.Context, first, last int64) error {
	if first > last {
		return nil
	}
	l := t.leader
	from, _, unread := l.events.Get(ctx, first)
	to, _, err := l.events.Get(ctx, last)
	if err := cmp.Or(unread, err); err != nil {
		return err
	}
	if l.gap.Count == 0 {
		l.gap = history.Gap{Why: history.NoSpace, Topic: l.topic.Name}
		l.log.Error(`etcd nears its quota, so delivered events are deleted that the archive does not have yet: see why that is behind, with "tenure doctor"`)
	}
	l.gap.Extend(last-first+1, from.TimeAt(l.now()), to.TimeAt(l.now()))
	l.DB.Process().Telemetry.Unarchived(ctx, last-first+1)
	return l.commit(ctx, l.gap.Put(l.DB.Root()))
}
