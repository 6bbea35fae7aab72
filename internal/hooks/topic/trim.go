package topic

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv/gate"
)

const (
	// maxPending is how many events without a number make a topic full.
	maxPending = 100_000
	// eventBytes is about what an event takes in etcd, beside its payload.
	eventBytes = 512
)

// A trimmer applies a topic's retention and cap, and its webhooks' backlog limits.
type trimmer struct {
	leader *leader
	gate   gate.Gate
	ages   ages
	needs  needs
	sweep  schema.Sweep // what the last review left to be removed

	configRevision int64
	lastGiveUp     time.Time
}

// A window is the events that a topic retains.
type window struct {
	tail schema.Tail
	head schema.Head
}

// review decides what must go, and leaves that as the sweep. It first records, at each webhook,
// what that loses by it. It also opens or closes the gate.
func (t *trimmer) review(ctx context.Context) error {
	l := t.leader
	if err := l.Mirror.Feed.Wait(ctx, l.written); err != nil {
		return err
	}
	state, hooks := l.Mirror.Topic(l.topic.Name)
	limits := schema.DecodeLimits(state.Config).WithDefaults()
	if t.configRevision != state.Config.Modified {
		t.configRevision = state.Config.Modified
		t.ages = ages{leader: l}
	}
	head, badHead := schema.DecodeHead(state.Head)
	sweep, badTail := schema.NewSweep(state.Tail, state.Placed, limits.Dedup)
	if err := cmp.Or(badHead, badTail); err != nil {
		return err
	}
	retained := window{tail: sweep.Tail, head: head}

	archive := l.Archive.Standing()
	old, freeTo, err := t.unwanted(ctx, retained, limits, archive.Allowance)
	if err != nil {
		return err
	}
	sweep.FreeTo = freeTo
	excess, required, err := t.overCap(ctx, retained, limits)
	if err != nil {
		return err
	}
	mayGo, slowest := mayGoAtCap(hooks, retained)
	whyFull := fmt.Sprintf("is at its cap, held by the backlog of webhook %q", slowest)
	var lost int64
	if archive.Attached {
		whyFull = `is at its cap and etcd near its quota, and the archive does not take its events: run "tenure doctor"`
		err = t.planMove(ctx, &sweep, hooks, retained, max(old, excess), archive, schema.DecodeArchived(state.Archived).In(archive.ID))
	} else {
		old, err = t.needs.neededByNone(ctx, hooks, retained, old)
		sweep.TrimTo = max(sweep.Trimmed, old, min(excess, mayGo))
		lost = sweep.TrimTo
	}
	if err != nil {
		return err
	}
	t.sweep = sweep

	if err := t.giveUp(ctx, hooks, head.Last, lost); err != nil {
		return err
	}
	switch {
	case sweep.TrimTo < required && (!archive.Attached || archive.Short):
		return t.setGate(ctx, gate.Full(whyFull))
	case state.Pending >= maxPending:
		return t.setGate(ctx, gate.Full("takes events faster than they can be numbered"))
	}
	return t.setGate(ctx, gate.Open)
}

// unwanted returns the last event that should leave etcd for its age, or for etcd's lack of space. It also returns the last whose
// id is to be freed.
func (t *trimmer) unwanted(ctx context.Context, w window, limits schema.Limits, allowance int64) (trimTo, freeTo int64, err error) {
	trimTo, freeTo, err = t.ages.expired(ctx, w, limits)
	if err == nil && allowance > 0 {
		var overAllowance int64
		overAllowance, err = t.beyond(ctx, w, allowance/eventBytes+1, allowance)
		trimTo = max(trimTo, overAllowance)
	}
	return trimTo, freeTo, err
}

// overCap returns the last event that should go for the topic's size, and the last that must go
// for the gate to be open. An open topic closes at its cap, and a full one opens at nine tenths
// of that.
func (t *trimmer) overCap(ctx context.Context, w window, limits schema.Limits) (excess, required int64, err error) {
	atCap := w.head.Last-w.tail.Trimmed >= limits.MaxEvents || w.head.Bytes-w.tail.Bytes >= limits.MaxBytes
	if atCap || t.gate.IsFull() {
		excess, err = t.beyond(ctx, w, limits.MaxEvents-limits.MaxEvents/10, limits.MaxBytes-limits.MaxBytes/10)
		required = excess
	}
	if err == nil && atCap && !t.gate.IsFull() {
		required, err = t.beyond(ctx, w, limits.MaxEvents, limits.MaxBytes)
	}
	return excess, required, err
}

// beyond returns the last event that must go for the rest to be below both bounds.
func (t *trimmer) beyond(ctx context.Context, w window, events, bytes int64) (int64, error) {
	last := max(w.tail.Trimmed, w.head.Last-events+1)
	if w.head.Bytes-w.tail.Bytes < bytes {
		return last, nil
	}
	fits := func(e schema.Event) bool { return w.head.Bytes-e.Offset < bytes }
	first, err := t.leader.events.Search(ctx, last+1, w.head.Last, fits)
	return first - 1, err
}

func (t *trimmer) setGate(ctx context.Context, value string) error {
	if value == t.gate.Value {
		return nil
	}
	if err := t.leader.commit(ctx, t.gate.Set(value)); err != nil {
		return err
	}
	if value == gate.Open {
		t.leader.log.Info("the topic takes events again")
	} else {
		t.leader.log.Warn(`the topic refuses events: mend or delete that webhook, or raise the cap with "tenure topics set"`, zap.String("why", value))
	}
	t.gate.Value = value
	return nil
}

// trimNext makes one commit of the sweep.
func (t *trimmer) trimNext(ctx context.Context) error {
	l := t.leader
	w, after, err := t.sweep.Next(ctx, l.events, l.now())
	if err != nil {
		return err
	}
	if err := l.commit(ctx, w); err != nil {
		return err
	}
	after.Revision = l.written
	t.sweep = after
	t.ages.due = stamp.Earliest(t.ages.due, l.now().Add(time.Second)) // for the ids that it kept
	return nil
}
