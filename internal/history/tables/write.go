package tables

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// Changes is what one transaction adds to the archive. Making the same changes again does no harm.
type Changes struct {
	// Position is the archive's after them.
	Position int64

	Records []Record
	// Reopened is the jobs and batches that may have a row, and are unfinished.
	Reopened []Ref
	Ticks    []Ticks
	Events   []Event
	Calls    []Call
	Audit    []AuditEntry
}

// A Ref names the row of a job or a batch.
type Ref struct {
	Sort history.Sort
	history.Key
}

// A Record is one with what it is found by.
type Record struct {
	Sort history.Sort
	history.Record
	Finished                stamp.Time
	Tenant, Schedule, Batch string
	IsRun                   bool
	Labels                  label.Set
	// IsStub says that the job has been trimmed. It then takes the place of no row, and is stored only if it went unarchived.
	IsStub bool
}

// Ticks is a stretch with its schedule.
type Ticks struct {
	Queue, Schedule string
	Incarnation     int64
	history.Ticks
}

// An Event is one with what it is found by.
type Event struct {
	history.Event
	ID     string
	Labels label.Set
}

// A Call is one with what it is found by.
type Call struct {
	history.Call
	Webhook         string
	Revision        int64
	EventID, CallID string
	Failed          bool
}

// An AuditEntry is one with its time.
type AuditEntry struct {
	history.AuditEntry
	Time stamp.Time
}

// About what a row and a label take beside their contents, with their indexes.
const (
	rowBytes   = 350
	labelBytes = 250
)

// Write commits the changes.
func (w *Writer) Write(ctx context.Context, c *Changes) error {
	return w.write(ctx, history.Extent{Position: c.Position, Squeezed: w.Squeezed}, func(t *tx, tallies tallies) {
		t.reopen(c.Reopened, tallies)
		t.putRecords(c.Records, tallies)
		t.putTicks(c.Ticks)
		t.putEvents(c.Events, tallies)
		t.putCalls(c.Calls, tallies)
		t.putAudit(c.Audit, tallies)
	})
}

func (t *tx) putTicks(ticks []Ticks) {
	rows := make([]params, len(ticks))
	for i, s := range ticks {
		rows[i] = params{kv.Escape(s.Queue), kv.Escape(s.Schedule), s.Incarnation, int64(s.First), s.Fate, int64(s.Last), s.Count}
	}
	upsert := inserting("tenure_ticks", "queue", "schedule", "incarnation", "first", "fate", "last", "count")
	upsert.after = " ON CONFLICT (queue, schedule, incarnation, first, fate) DO UPDATE SET last = excluded.last, count = excluded.count"
	t.repeat(upsert, rows)
}

// putEvents takes each topic's events in a row, in the order of their numbers. An event never changes, so one that is there stays.
func (t *tx) putEvents(events []Event, tallies tallies) {
	type identity struct{ number, revision int64 }
	var rows, labels []params
	for ofTopic := range runs(events, func(e *Event) string { return e.Topic }) {
		topic := kv.Escape(ofTopic[0].Topic)
		stored := map[identity]bool{}
		var found identity
		t.query("SELECT number, revision FROM tenure_events WHERE topic = ? AND number BETWEEN ? AND ?",
			params{topic, ofTopic[0].Number, ofTopic[len(ofTopic)-1].Number}, params{&found.number, &found.revision}, func() bool {
				stored[found] = true
				return true
			})
		for _, e := range ofTopic {
			if stored[identity{number: e.Number, revision: e.Revision}] {
				continue
			}
			size := int64(rowBytes + len(e.Metadata) + len(e.Payload) + labelBytes*len(e.Labels))
			tallies.add(Subject{Sort: history.Events, Place: e.Topic}, 1, size)
			blobs := blobsColumn(e.Payload)
			t.countNames(blobs, 1, tallies)
			rows = append(rows, params{topic, e.Number, e.Revision, kv.Escape(e.ID), int64(e.Time), size, blobs, e.Metadata, e.Payload})
			for _, pair := range e.Labels {
				name, value := cutLabel(pair)
				labels = append(labels, params{value, name, topic, e.Number, e.Revision})
			}
		}
	}
	t.repeat(inserting("tenure_events", "topic", "number", "revision", "id", "time", "size", "blobs", "metadata", "payload"), rows)
	t.repeat(inserting("tenure_event_labels", "value", "name", "topic", "number", "revision"), labels)
}

// putCalls leaves out those that are there, since a page of a log comes again each time that it grows.
func (t *tx) putCalls(calls []Call, tallies tallies) {
	type identity struct {
		time   stamp.Time
		number int64
	}
	slices.SortFunc(calls, func(a, b Call) int { return cmp.Or(cmp.Compare(a.Webhook, b.Webhook), cmp.Compare(a.Time, b.Time)) })
	var rows []params
	for ofWebhook := range runs(calls, func(c *Call) string { return c.Webhook }) {
		webhook := kv.Escape(ofWebhook[0].Webhook)
		stored := map[identity]bool{}
		var found identity
		t.query("SELECT time, number FROM tenure_calls WHERE webhook = ? AND time BETWEEN ? AND ?",
			params{webhook, int64(ofWebhook[0].Time), int64(ofWebhook[len(ofWebhook)-1].Time)}, params{&found.time, &found.number}, func() bool {
				stored[found] = true
				return true
			})
		for _, c := range ofWebhook {
			own := identity{time: c.Time, number: c.Number}
			if stored[own] {
				continue
			}
			stored[own] = true
			size := int64(rowBytes/2 + len(c.Line))
			tallies.add(Subject{Sort: history.Calls, Place: c.Webhook}, 1, size)
			rows = append(rows, params{webhook, int64(c.Time), c.Number, c.Revision, kv.Escape(c.EventID), kv.Escape(c.CallID), asNumber(c.Failed), size, c.Line})
		}
	}
	t.repeat(inserting("tenure_calls", "webhook", "time", "number", "revision", "event_id", "call_id", "failed", "size", "line"), rows)
}

// putAudit replaces an entry whose operation has ended since.
func (t *tx) putAudit(entries []AuditEntry, tallies tallies) {
	var rows []params
	for some := range slices.Chunk(entries, idsAtOnce) {
		var ids []string
		for _, e := range some {
			size := int64(rowBytes/2 + len(e.Value))
			tallies.add(Subject{Sort: history.Audit}, 1, size)
			rows = append(rows, params{kv.Escape(e.ID), int64(e.Time), size, e.Value})
			ids = append(ids, e.ID)
		}
		var w where
		w.addAmong("id", ids)
		t.deleteRows(Subject{Sort: history.Audit}, w, tallies)
	}
	t.repeat(inserting("tenure_audit", "id", "time", "size", "value"), rows)
}

// runs yields the items in stretches that share a key.
func runs[T any, K comparable](items []T, key func(*T) K) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n := 1
			for n < len(items) && key(&items[n]) == key(&items[0]) {
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

// cutLabel returns a label's two halves, as they are stored.
func cutLabel(pair string) (name, value string) {
	name, value, _ = strings.Cut(pair, "=")
	return kv.Escape(name), kv.Escape(value)
}
