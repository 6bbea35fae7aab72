package tables

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// deletesAtOnce is how many rows of one place a statement deletes. Each method here says whether there may be more.
const deletesAtOnce = 2000

var limited = " LIMIT " + strconv.Itoa(deletesAtOnce)

// rowKeys is the primary key of each sort whose rows have no state.
var rowKeys = map[history.Sort]string{history.Events: "topic, number, revision", history.Calls: "webhook, time, number", history.Audit: "id"}

// deleteRows deletes events, calls or entries of the audit trail.
func (t *tx) deleteRows(s Subject, w where, tallies tallies) (more bool) {
	key := rowKeys[s.Sort]
	table := tableOf(s.Sort)
	chosen := " WHERE (" + key + ") IN (SELECT " + key + " FROM " + table + w.String() + " ORDER BY " + key + limited + ")"
	blobs := "''"
	if s.Sort == history.Events {
		blobs = "blobs"
		t.exec("DELETE FROM tenure_event_labels"+chosen, w.values...)
	}
	var size int64
	deleted := 0
	var column string
	var named []string
	t.query("DELETE FROM "+table+chosen+" RETURNING size, "+blobs, w.values, params{&size, &column}, func() bool {
		tallies.add(s, -1, size)
		named = append(named, column)
		deleted++
		return true
	})
	t.countNames(strings.Join(named, " "), -1, tallies)
	return deleted == deletesAtOnce
}

// deleteSome deletes jobs or batches.
func (t *tx) deleteSome(sort history.Sort, w where, tallies tallies) (more bool) {
	heads := t.heads(sort, " FROM "+tableOf(sort)+w.String()+limited, w.values)
	t.deleteRecords(heads, tallies)
	return len(heads) == deletesAtOnce
}

// Delete carries out what people have deleted. While there is more, call it again.
func (w *Writer) Delete(ctx context.Context, deletions []history.Deletion) (more bool, err error) {
	err = w.write(ctx, w.Extent, func(t *tx, tallies tallies) {
		revisions := map[Ref]int64{}
		for _, d := range deletions {
			switch {
			case d.ID != "" && d.Sort == history.Events:
				t.deleteEvent(d, tallies)
			case d.ID != "":
				revisions[Ref{Sort: d.Sort, Key: history.Key{Queue: d.Place, ID: d.ID, Incarnation: d.Incarnation}}] = d.Revision
			case !more:
				more = t.deletePlace(d, tallies)
			}
		}
		heads := t.headsOf(slices.Collect(maps.Keys(revisions)))
		t.deleteRecords(slices.DeleteFunc(heads, func(h head) bool { return h.revision > revisions[h.Ref] }), tallies)
	})
	return more, err
}

func (t *tx) deletePlace(d history.Deletion, tallies tallies) (more bool) {
	columns := map[history.Sort]string{history.Jobs: "queue", history.Batches: "queue", history.Events: "topic", history.Calls: "webhook"}
	var w where
	w.add(columns[d.Sort]+" = ? AND revision <= ?", kv.Escape(d.Place), d.Revision)
	switch d.Sort {
	case history.Jobs:
		t.exec("DELETE FROM tenure_ticks WHERE queue = ? AND incarnation <= ?", w.values...)
		return t.deleteSome(d.Sort, w, tallies)
	case history.Batches:
		return t.deleteSome(d.Sort, w, tallies)
	case history.Events, history.Calls:
		return t.deleteRows(Subject{Sort: d.Sort, Place: d.Place}, w, tallies)
	}
	return false // it is of a later release
}

// DeleteDeadLetters deletes all of them.
func (w *Writer) DeleteDeadLetters(ctx context.Context) (err error) {
	var dead where
	dead.add("state <> 'succeeded' AND state IN (?, ?)", failed, history.Reopened)
	for more := true; more && err == nil; {
		err = w.write(ctx, w.Extent, func(t *tx, tallies tallies) { more = t.deleteSome(history.Jobs, dead, tallies) })
	}
	return err
}

// An Expiry says which rows of one subject are past their retention.
type Expiry struct {
	Subject
	Before stamp.Time

	// These are for events. Gone is the last that the topic has let go, whatever its age. By its age alone an event goes only if
	// a restore of etcd has left it behind: it is past the topic's Last, or from before its Incarnation.
	// Only the events that were published by the revision AsOf are meant, since the topic may have been made anew.
	Gone, Last, Incarnation, AsOf int64
}

// Expire deletes such rows, and returns the expiries that may have more.
func (w *Writer) Expire(ctx context.Context, expiries []Expiry) (unfinished []Expiry, err error) {
	err = w.write(ctx, w.Extent, func(t *tx, tallies tallies) {
		for i, e := range expiries {
			if t.expire(e, tallies) {
				unfinished = expiries[i:]
				return
			}
		}
	})
	return unfinished, err
}

func (t *tx) expire(e Expiry, tallies tallies) (more bool) {
	place := kv.Escape(e.Place)
	before := int64(e.Before)
	var w where
	switch {
	case e.State == history.Reopened:
		return false
	case e.Sort == history.Samples:
		t.exec("DELETE FROM tenure_samples WHERE minute < ?", int64(e.Before/minute))
		return false
	case e.Sort == history.Jobs && e.State == succeeded:
		w.add("queue = ? AND state = 'succeeded' AND finished < ?", place, before)
	case e.Sort == history.Jobs:
		w.add("queue = ? AND state <> 'succeeded' AND state = ? AND finished < ?", place, e.State, before)
	case e.Sort == history.Batches:
		w.add("size > 0 AND queue = ? AND state = ? AND finished < ?", place, e.State, before)
		w.add("NOT EXISTS (SELECT 1 FROM tenure_jobs j WHERE j.queue = tenure_batches.queue AND j.batch <> '' AND j.batch = tenure_batches.id AND j.state = ?)", failed)
	case e.Sort == history.Calls:
		w.add("webhook = ? AND time < ?", place, before)
	case e.Sort == history.Audit:
		w.add("time < ?", before)
	default:
		var gone, beyond, earlier where
		gone.add("topic = ? AND number <= ? AND revision <= ?", place, e.Gone, e.AsOf)
		beyond.add("topic = ? AND number > ? AND revision <= ? AND time < ?", place, e.Last, e.AsOf, before)
		earlier.add("size > 0 AND topic = ? AND time < ? AND revision < ?", place, before, e.Incarnation)
		return t.deleteRows(e.Subject, gone, tallies) || t.deleteRows(e.Subject, beyond, tallies) || t.deleteRows(e.Subject, earlier, tallies)
	}
	if e.Sort == history.Calls || e.Sort == history.Audit {
		return t.deleteRows(e.Subject, w, tallies)
	}
	if e.Sort == history.Jobs {
		t.exec("DELETE FROM tenure_ticks WHERE queue = ? AND last < ?", place, before)
	}
	return t.deleteSome(e.Sort, w, tallies)
}

// Squeeze records that all which is not owed goes, up to a time.
func (w *Writer) Squeeze(ctx context.Context, upTo stamp.Time) error {
	return w.write(ctx, history.Extent{Position: w.Position, Squeezed: upTo}, func(*tx, tallies) {})
}

// Oldest is about the time of the archive's first row, or zero.
func (w *Writer) Oldest(ctx context.Context) (oldest stamp.Time, err error) {
	err = w.read(ctx, func(t *tx) { t.queryOne("SELECT minute FROM tenure_samples ORDER BY minute LIMIT 1", nil, &oldest) })
	return oldest * minute, err
}

// LastExpired returns, for the expiry of each topic, its last event from before the time, or zero.
func (w *Writer) LastExpired(ctx context.Context, topics []Expiry) ([]int64, error) {
	numbers := make([]int64, len(topics))
	return numbers, w.read(ctx, func(t *tx) {
		for i, e := range topics {
			t.queryOne("SELECT number FROM tenure_events WHERE size > 0 AND topic = ? AND time < ? AND number <= ? AND revision >= ? ORDER BY time DESC, number DESC LIMIT 1",
				params{kv.Escape(e.Place), int64(e.Before), e.Last, e.Incarnation}, &numbers[i])
		}
	})
}
