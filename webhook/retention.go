package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
)

// maxPending is how many events without a number make a topic full.
const maxPending = 100_000

// eventBytes is about what an event takes in etcd, beside its payload.
const eventBytes = 512

// releaseEvery spaces out the commits, and so the notices, of a webhook that stays at
// its backlog limit.
const releaseEvery = time.Second

// review decides what must go. It first records, at each webhook, what that loses
// by it, so nothing is ever gone without a record; then it leaves a sweep.
func (k *keeper) review(ctx context.Context) error {
	if err := k.view.feed.Wait(ctx, k.written); err != nil {
		return err
	}
	state, subscribers := k.view.topic(k.name)
	end, _, badHead := kv.Decode[head](state.head)
	start, unknown, badTail := kv.Decode[tail](state.tail)
	if err := cmp.Or(badHead, badTail); err != nil {
		return err
	}
	config, _, _ := kv.Decode[limits](state.config) // a corrupt one gives the defaults
	if config = config.withDefaults(); k.config != state.config.Modified {
		k.config, k.ageDue = state.config.Modified, 0
	}

	s := sweep{tail: start, unknown: unknown, revision: state.tail.Revision(), placed: state.placed.Revision(), dedup: config.Dedup}
	var err error
	if s.trimTo, s.freeTo, err = k.aged(ctx, start, end, config); err != nil {
		return err
	}
	held, holder := end.Last, ""
	for _, h := range subscribers {
		if floor := max(h.floor, h.allowed(end.Last)); h.Disabled == "" && floor < held {
			held, holder = floor, h.name
		}
	}

	if allowance := k.view.allowance.Load(); allowance > 0 {
		excess, err := k.beyond(ctx, start, end, allowance/eventBytes+1, allowance)
		if err != nil {
			return err
		}
		s.trimTo = max(s.trimTo, min(excess, held))
	}

	atCap := end.Last-start.Trimmed >= config.MaxEvents || end.Bytes-start.Bytes >= config.MaxBytes
	value := gate.Open
	if atCap || k.gate.IsFull() {
		excess, err := k.beyond(ctx, start, end, config.MaxEvents-config.MaxEvents/10, config.MaxBytes-config.MaxBytes/10)
		// An open topic closes at its cap, and a full one opens at nine tenths of that.
		needed := excess
		if err == nil && !k.gate.IsFull() {
			needed, err = k.beyond(ctx, start, end, config.MaxEvents, config.MaxBytes)
		}
		if err != nil {
			return err
		}
		if s.trimTo = max(s.trimTo, min(excess, held)); s.trimTo < needed {
			value = gate.Full(fmt.Sprintf("is at its cap, held by the backlog of webhook %q", holder))
		}
	}
	if value == gate.Open && state.pending >= maxPending {
		value = gate.Full("takes events faster than they can be numbered")
	}

	if k.sweep, err = s, k.release(ctx, subscribers, end.Last, s.trimTo); err != nil || value == k.gate.Value {
		return err
	}
	if err := k.commit(ctx, k.gate.Set(value)); err != nil {
		return err
	}
	k.log.Info("the topic's gate has changed", zap.String("gate", value))
	k.gate.Value = value
	return nil
}

// allowed is the lowest floor that the webhook's backlog limit allows.
func (h *hook) allowed(last int64) int64 {
	if h.MaxBacklog == 0 {
		return 0
	}
	return last - h.MaxBacklog
}

// beyond returns the last event that must go for the rest to be below both bounds.
func (k *keeper) beyond(ctx context.Context, start tail, end head, events, bytes int64) (int64, error) {
	last := max(start.Trimmed, end.Last-events+1)
	if end.Bytes-start.Bytes < bytes {
		return last, nil
	}
	first, err := k.search(ctx, last+1, end.Last, func(e logged) bool { return end.Bytes-e.offset < bytes })
	return first - 1, err
}

// release gives up, at each webhook, what is beyond its backlog limit or about to
// be trimmed. If a cursor has moved meanwhile, it still sees to the others.
func (k *keeper) release(ctx context.Context, subscribers []subscriber, last, trimTo int64) (conflict error) {
	patient := time.Since(k.released) < releaseEvery
	for _, s := range subscribers {
		if s.floor >= trimTo && (patient || s.floor >= s.allowed(last)) {
			continue
		}
		m, _ := decodeMark(*s.cursor) // the view found it sound
		runs := append(because(Overflowed, m.raise(s.allowed(last))), because(Expired, m.raise(trimTo))...)
		switch err := k.abandon(ctx, s, m, runs); {
		case errors.Is(err, kv.ErrConflict):
			conflict = err
		case err != nil:
			return err
		}
		if time.Since(k.released) >= releaseEvery {
			k.released = time.Now()
			time.AfterFunc(releaseEvery, k.changed.Raise)
		}
	}
	return conflict
}

// abandon commits runs with the cursor that was raised past them. A webhook that
// is stuck loses a few events at every review, so a run that continues the last
// one extends its record.
func (k *keeper) abandon(ctx context.Context, s subscriber, m mark, runs []loss) error {
	w := k.r.Webhook(s.name)
	stored, _, err := k.r.db.Reader().Get(ctx, numbered(w.givenUpDir(), m.Losses))
	if err != nil {
		return err
	}
	earlier, unknown, _ := kv.Decode[loss](stored)
	writes := w.giveUp(*s.hook, &m.cursor, runs)
	if len(runs) == 1 && runs[0].continues(earlier) {
		m.Losses--
		earlier.Last, earlier.Time = runs[0].Last, k.r.now()
		writes[0].Guards, writes[0].Ops = []kv.Guard{kv.Modified(stored.Key, stored.Modified)}, []kv.Op{kv.Encode(stored.Key, earlier, unknown)}
	}
	// An edit since the view was taken may have lifted the reason for this.
	unchanged := kv.Write{Verb: "guard on webhook", Name: s.name, Guards: []kv.Guard{kv.Modified(w.key(specKey), s.revision)}}
	if err = k.commit(ctx, append(writes, w.move(m), unchanged)...); err == nil {
		w.report(ctx, runs)
	}
	return err
}
