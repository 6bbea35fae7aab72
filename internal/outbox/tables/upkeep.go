package tables

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/outbox"
)

// SweepRows is how many rows one transaction deletes or changes at most.
const SweepRows = 5000

// Prune deletes the first rows that etcd has had for longer than keep. It also shows other clusters that the holder is alive.
func (h *Holder) Prune(ctx context.Context, keep time.Duration) (deleted int64, _ error) {
	err := h.write(ctx, 0, func(t *tx) {
		var after, through int64
		t.queryOne(params{&after}, "SELECT pruned FROM tenure.relay")
		t.queryOne(params{&through}, `
			SELECT coalesce(max(ticket), 0)
			FROM (SELECT ticket, taken FROM tenure.outbox WHERE ticket > $1 AND ticket <= $2 ORDER BY ticket LIMIT $3) first
			WHERE taken < now() - make_interval(secs => $4)`, after, h.Stored, SweepRows, keep.Seconds())
		if through > 0 {
			deleted = t.exec("DELETE FROM tenure.outbox WHERE ticket > $1 AND ticket <= $2", after, through)
			t.exec("UPDATE tenure.relay SET pruned = $1", through)
		}
	})
	return deleted, err
}

// Survey counts the rows that etcd has not had.
func (h *Holder) Survey(ctx context.Context) (s outbox.Survey, _ error) {
	err := transact(ctx, h.db, func(t *tx) {
		count := func(from, to int64) (rows int, oldest stamp.Time) {
			var age float64
			t.queryOne(params{&rows, &age}, `
				SELECT count(*), coalesce(extract(epoch FROM clock_timestamp() - min(created)), 0)::float8
				FROM (SELECT created FROM tenure.outbox WHERE ticket BETWEEN $1 AND $2 ORDER BY ticket, id LIMIT $3) first`, from, to, outbox.MaxCount)
			if rows > 0 {
				oldest = stamp.Now().Add(-time.Duration(age * float64(time.Second)))
			}
			return rows, oldest
		}
		s.Waiting, s.WaitingSince = count(0, 0)
		again, _ := count(h.Stored+1, h.lastTicket)
		s.Waiting = min(s.Waiting+again, outbox.MaxCount)
		s.Held, s.HeldSince = count(-1, -1)
		s.Refused, _ = count(-2, -2)
		t.queryOne(params{&s.LastRefused}, "SELECT coalesce(max(id), 0) FROM tenure.outbox WHERE ticket = -2")
		s.Refusals = query(t, func(r *outbox.Refusal) params { return params{&r.Row, &r.Sort, &r.Created, &r.Problem} },
			"SELECT id, sort, "+createdMicros+", coalesce(problem, '') FROM tenure.outbox WHERE ticket = -2 ORDER BY id LIMIT $1", outbox.MaxShown)
	})
	return s, err
}

// Carry does a part of an order, and returns how many rows that has changed. The order is done once that is below [SweepRows].
func (h *Holder) Carry(ctx context.Context, o outbox.Order) (changed int64, _ error) {
	const refused = " WHERE ctid = ANY (ARRAY(SELECT ctid FROM tenure.outbox WHERE ticket = -2 AND id BETWEEN $1 AND $2 ORDER BY id LIMIT $3))"
	err := h.write(ctx, 0, func(t *tx) {
		switch o.Do {
		case outbox.Retry:
			changed = t.exec(backToWaiting+refused, o.First, o.Last, SweepRows)
		case outbox.Delete:
			changed = t.exec("DELETE FROM tenure.outbox"+refused, o.First, o.Last, SweepRows)
		case outbox.DeleteHeld:
			changed = t.exec("DELETE FROM tenure.outbox WHERE ticket IN (-1, -2) AND id = $1", o.First)
		case outbox.Erase:
			owners := []string{OwnedByTenant(o.Tenant)}
			for _, topic := range o.Topics {
				owners = append(owners, OwnedByTopic(topic))
			}
			for _, table := range []string{"tenure.outbox", "tenure.once"} {
				const isOwned = " WHERE owner = ANY (ARRAY(SELECT jsonb_array_elements_text($1::text::jsonb))) LIMIT $2))"
				changed += t.exec("DELETE FROM "+table+" WHERE ctid = ANY (ARRAY(SELECT ctid FROM "+table+isOwned, asJSON(owners), SweepRows)
			}
		}
	})
	return changed, err
}
