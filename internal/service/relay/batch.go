package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/kinds"
)

// A batch is rows that have tickets, on their way to etcd in as few commits as will do.
type batch struct {
	*term
	// items is those that are left.
	items []*item
	// heads has the first held row of each of their lines that has one.
	heads map[string]tables.Head
	// aside is what the database has not been told yet.
	aside []tables.Aside
	// met has, by ticket, what each duplicate has met.
	met map[int64]string
}

// maxChunk is more rows than a commit takes.
const maxChunk = 128

// store returns once each row has been stored, held or refused.
func (t *term) store(ctx context.Context, rows []tables.Row) error {
	b := &batch{term: t, heads: map[string]tables.Head{}, met: map[int64]string{}}
	known := kinds.New(t.jobs, nil)
	for _, row := range rows {
		it := t.read(ctx, known, row)
		if endsTerm(ctx, it.write.Err) {
			return it.write.Err
		}
		b.items = append(b.items, it)
	}
	if err := b.findHeads(ctx); err != nil {
		return err
	}

	for most := maxChunk; len(b.items) > 0; {
		chunk, err := b.gather(ctx, most)
		if err == nil {
			err = b.flush(ctx)
		}
		if err == nil && len(chunk) > 0 {
			most, err = b.send(ctx, chunk)
		}
		if err != nil {
			return err
		}
		b.items = slices.DeleteFunc(b.items, func(it *item) bool { return it.isAside || it.Ticket <= t.holder.Stored })
	}
	if len(b.met) > 0 {
		if err := t.holder.SetMet(ctx, b.met); err != nil {
			return err
		}
	}
	return b.flush(ctx)
}

// endsTerm reports whether a failure is about the relay, and not about a row.
func endsTerm(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || kv.Transient(err) || errors.Is(err, kv.ErrFenced))
}

func (b *batch) findHeads(ctx context.Context) error {
	if len(b.holds) == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, it := range b.items {
		for _, name := range it.all() {
			names[name] = true
		}
	}
	heads, err := b.holder.Heads(ctx, slices.AppendSeq([]string{}, maps.Keys(names)))
	for _, head := range heads {
		b.heads[head.Key] = head
	}
	return err
}

// gather returns the first rows that can share a commit. On the way it sets aside those that cannot be tried.
func (b *batch) gather(ctx context.Context, most int) (chunk []*item, _ error) {
	var made []kv.Write
	for _, it := range b.items {
		if len(chunk) == most {
			break
		}
		if hold := b.holdAhead(it); hold != "" {
			b.hold(it, hold, "")
			continue
		}
		w := b.prepare(ctx, it)
		if w.Err == nil {
			chunk = append(chunk, it)
			made = append(made, w)
			continue
		}
		if len(chunk) > 0 {
			break // it may need what comes before it, as a signal needs its run
		}
		if err := b.fail(ctx, it, w.Err); err != nil {
			return nil, err
		}
	}
	const ownGuards = 2
	return chunk[:kv.Fit(made, ownGuards)], nil
}

// prepare returns a row's write, with any blob stored. While something is full, a large row first looks for room, or each try would leave a blob behind.
func (b *batch) prepare(ctx context.Context, it *item) kv.Write {
	if it.isDuplicate {
		return kv.Write{}
	}
	if it.room != nil && it.write.Err == nil && len(b.holds) > 0 {
		err := b.commit(ctx, kv.Write{Verb: "look for room", Guards: it.room})
		if refusal, isRefused := errors.AsType[*kv.Refusal](err); isRefused {
			err = refusal.Err
		}
		if err != nil {
			return kv.Write{Err: err}
		}
		it.room = nil
	}
	return it.write.Made(ctx)
}

// holdAhead is that of an earlier row which this one must not pass, or empty.
func (b *batch) holdAhead(it *item) string {
	if len(b.heads) == 0 {
		return ""
	}
	for _, name := range it.all() {
		if head, isHeld := b.heads[name]; isHeld && head.Row < it.ID {
			return head.Hold
		}
	}
	return ""
}

// send commits a chunk, and returns how many rows the next may have.
//
// Only the first row of a commit is judged by its refusal. For any other, the rows before it are stored first.
func (b *batch) send(ctx context.Context, chunk []*item) (most int, _ error) {
	sent := slices.DeleteFunc(slices.Clone(chunk), func(it *item) bool { return it.isDuplicate })
	writes := make([]kv.Write, len(sent))
	for i, it := range sent {
		writes[i] = it.write
	}
	err := b.advance(ctx, chunk[len(chunk)-1].Ticket, writes)
	if err == nil {
		b.db.Process().Telemetry.Relayed(ctx, len(chunk))
		for _, it := range chunk {
			if it.meets != "" {
				b.met[it.Ticket] = it.meets
			}
		}
	}
	refusal, isRefused := errors.AsType[*kv.Refusal](err)
	if !isRefused || endsTerm(ctx, err) || refusal.Index >= len(sent) && !errors.Is(err, check.ErrTooLarge) {
		return maxChunk, err
	}

	for _, i := range refusal.Existing {
		sent[i].meetID(b.holder.Reached)
	}
	switch {
	case len(refusal.Existing) > 0:
		return len(chunk), nil
	case refusal.Index >= len(sent) && len(chunk) > 1: // the commit is too large for this etcd
		return len(chunk) / 2, nil
	case refusal.Index < len(sent) && sent[refusal.Index] != chunk[0]:
		return slices.Index(chunk, sent[refusal.Index]), nil
	}
	return maxChunk, b.fail(ctx, chunk[0], refusal.Err)
}

// fail holds or refuses a row. It returns a failure that is not the row's.
func (b *batch) fail(ctx context.Context, it *item, failure error) error {
	if endsTerm(ctx, failure) {
		return failure
	}
	problem := fmt.Sprintf("%.*s", maxProblem, it.describe(failure))
	if hold := it.holdFor(failure); hold != "" {
		b.lacks = b.lacks || payload.IsLasting(failure)
		if b.holds[hold] == nil {
			b.log().Warn("the outbox holds a row back, with those that must follow it, and keeps trying", zap.Int64("row", it.ID), zap.Error(failure))
		}
		b.holds.fail(hold, fmt.Sprintf("row %d: %.*s", it.ID, maxProblem, failure.Error()))
		b.hold(it, hold, problem)
		return nil
	}
	b.log().Error(`a row of the outbox is refused, and stays there: see "tenure outbox status"`, zap.Int64("row", it.ID), zap.String("problem", problem))
	it.isAside = true
	b.aside = append(b.aside, tables.Aside{Ticket: it.Ticket, Problem: problem})
	return nil
}

func (it *item) describe(failure error) string {
	if it.write.Verb == "" {
		return failure.Error()
	}
	return it.write.String() + ": " + failure.Error()
}

func (b *batch) hold(it *item, hold, problem string) {
	b.holds.ensure(hold)
	it.isAside = true
	b.aside = append(b.aside, tables.Aside{Ticket: it.Ticket, Problem: problem, Hold: hold, OrderKey: it.orderKey, RunKey: it.runKey})
	for _, name := range []string{hold, it.orderKey, it.runKey} {
		if head, isHeld := b.heads[name]; name != "" && (!isHeld || it.ID < head.Row) {
			b.heads[name] = tables.Head{Key: name, Row: it.ID, Hold: hold}
		}
	}
}

// flush must come before any commit that takes the position past those rows.
func (b *batch) flush(ctx context.Context) error {
	if len(b.aside) == 0 {
		return nil
	}
	err := b.holder.SetAside(ctx, b.aside)
	b.aside = nil
	return err
}
