package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

var errOtherArchive = errors.New("this node's database is not the store's archive")

// Ask implements [history.Database].
func (d *DB) Ask(ctx context.Context, q history.Question) (a history.Answer, _ error) {
	if q.Depth != nil {
		return a, d.write(ctx, func(t *tx) { t.putDepth(q.Archive, q.Depth) })
	}
	if b := q.Blobs; b != nil && (b.Do == history.PutBlob || b.Do == history.DeleteBlob) {
		return a, d.changeBlob(ctx, q.Archive, b)
	}
	err := d.read(ctx, func(t *tx) {
		i := t.identity()
		if i.ID != q.Archive {
			t.fail(errOtherArchive)
		}
		a.Extent = i.Extent
		a.Written = i.Written
		switch {
		case q.Records != nil:
			t.checkSort(q.Records.Sort)
			a.Records, a.More = t.records(q.Records)
		case q.Count != nil:
			t.checkSort(q.Count.Sort)
			a.Groups = t.count(q.Count)
		case q.Events != nil:
			a.Events, a.More = t.events(q.Events)
		case q.Calls != nil:
			a.Calls, a.More = t.calls(q.Calls)
		case q.Ticks != nil:
			a.Ticks, a.More = t.ticks(q.Ticks)
		case q.Audit != nil:
			a.Audit, a.More = t.audit(q.Audit)
		case q.Samples != nil:
			a.Samples = t.samples(q.Samples)
		case q.Blobs != nil:
			t.readBlobs(q.Blobs, &a)
		}
	})
	return a, err
}

// checkSort guards the one part of a question that is written into a statement.
func (t *tx) checkSort(sort history.Sort) {
	if sort != history.Jobs && sort != history.Batches {
		t.fail(fmt.Errorf("%.40q has no records", sort))
	}
}

// page reads up to limit rows, and at least one. item returns the one that has been scanned, and its size.
func page[Item any](t *tx, statement string, values params, limit int, places params, item func() (Item, int)) (items []Item, more bool) {
	bytes := 0
	t.query(statement+" LIMIT "+strconv.Itoa(limit+1), values, places, func() bool {
		more = len(items) >= limit || bytes > history.PageBytes
		if !more {
			one, size := item()
			items = append(items, one)
			bytes += size
		}
		return !more
	})
	return items, more
}

func (t *tx) events(q *history.EventQuery) ([]history.Event, bool) {
	s := selection{from: " FROM tenure_events e", ordered: "e"}
	if len(q.Labels) > 0 || q.Labelled != "" {
		s.from = " FROM tenure_event_labels l" + fmt.Sprintf(t.dialect.lookUp, "tenure_events", "e", "e.topic = l.topic AND e.number = l.number AND e.revision = l.revision")
		s.ordered = "l"
		s.addName("l.value = ?", q.Labelled)
	}
	for i, pair := range t.rarestFirst("tenure_event_labels", q.Labels) {
		name, value := cutLabel(pair)
		if i == 0 {
			s.add("l.value = ? AND l.name = ?", value, name)
		} else {
			s.add("EXISTS (SELECT 1 FROM tenure_event_labels o WHERE o.value = ? AND o.name = ? AND o.topic = l.topic AND o.number = l.number AND o.revision = l.revision)", value, name)
		}
	}
	s.addName(s.own("t.topic = ?"), q.Topic)
	s.addName("e.id = ?", q.ID)
	s.addNumber("e.revision >= ?", q.Since)
	s.addNumber(s.own("t.number >= ?"), q.From)
	s.addNumber(s.own("t.number <= ?"), q.To)
	order := s.own(" ORDER BY t.number")
	if q.NewestFirst {
		order = " ORDER BY e.revision DESC"
	} else {
		s.add("NOT EXISTS (SELECT 1 FROM tenure_events later WHERE later.topic = e.topic AND later.number = e.number AND later.revision > e.revision)")
	}

	var e history.Event
	columns := "SELECT e.topic, e.number, e.revision, e.time, e.metadata"
	places := params{nameIn(&e.Topic), &e.Number, &e.Revision, &e.Time, &e.Metadata}
	if q.WithPayload {
		columns += ", e.payload"
		places = append(places, &e.Payload)
	}
	return page(t, columns+s.from+s.String()+order, s.values, q.Limit, places, func() (history.Event, int) { return e, len(e.Metadata) + len(e.Payload) })
}

func (t *tx) calls(q *history.CallQuery) ([]history.Call, bool) {
	var w where
	w.addName("webhook = ?", q.Webhook)
	w.addNumber("revision >= ?", q.Since)
	w.addNumber("time >= ?", int64(q.From))
	w.addNumber("time <= ?", int64(q.To))
	if q.OnlyFailed {
		w.add("failed = 1")
	}
	if q.Before.Time != 0 {
		w.add("(time, number) < (?, ?)", int64(q.Before.Time), q.Before.Number)
	}
	statement := "SELECT time, number, line FROM tenure_calls" + w.String()
	values := w.values
	if q.ID != "" {
		id := params{kv.Escape(q.ID)}
		statement += " AND size > 0 AND event_id = ? UNION " + statement + " AND call_id <> '' AND call_id = ?"
		values = slices.Concat(values, id, values, id)
	}
	var c history.Call
	return page(t, statement+" ORDER BY time DESC, number DESC", values, q.Limit, params{&c.Time, &c.Number, &c.Line}, func() (history.Call, int) { return c, len(c.Line) })
}

func (t *tx) ticks(q *history.TickQuery) ([]history.Ticks, bool) {
	var w where
	w.add("queue = ? AND schedule = ? AND incarnation = ?", kv.Escape(q.Queue), kv.Escape(q.Schedule), q.Incarnation)
	w.addNumber("first < ?", int64(q.Before))
	var s history.Ticks
	return page(t, "SELECT fate, first, last, count FROM tenure_ticks"+w.String()+" ORDER BY first DESC", w.values, q.Limit,
		params{&s.Fate, &s.First, &s.Last, &s.Count}, func() (history.Ticks, int) { return s, 0 })
}

func (t *tx) audit(q *history.AuditQuery) ([]history.AuditEntry, bool) {
	var w where
	w.addName("id >= ?", q.From)
	w.addName("id <= ?", q.To)
	var e history.AuditEntry
	return page(t, "SELECT id, value FROM tenure_audit"+w.String()+" ORDER BY id", w.values, q.Limit,
		params{nameIn(&e.ID), &e.Value}, func() (history.AuditEntry, int) { return e, len(e.Value) })
}
