package tables

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A row lists the blobs that it names, and tenure_blob_names counts the rows that name each. So the collector need not read any row.
// A blob in the archive counts towards its size while some row names it.

// blobsColumn is that list: "place/owner/name:bytes" for each, with spaces between them.
func blobsColumn(values ...[]byte) string {
	var words []string
	for _, b := range payload.BlobsIn(values...) {
		words = append(words, fmt.Sprintf("%s/%s:%d", b.Place, b.Name, b.Bytes))
	}
	return strings.Join(words, " ")
}

// countNames counts the blobs of a row in or, for a delta of -1, out.
func (t *tx) countNames(column string, delta int64, tallies tallies) {
	const upsert = "INSERT INTO tenure_blob_names VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET count = tenure_blob_names.count + excluded.count RETURNING count"
	for word := range strings.FieldsSeq(column) {
		name, bytes, _ := strings.Cut(word, ":")
		var count int64
		t.queryOne(upsert, params{name, delta}, &count)
		if count <= 0 {
			t.exec("DELETE FROM tenure_blob_names WHERE name = ?", name)
		}
		isFirstOrLast := count == max(delta, 0)
		if isFirstOrLast && strings.HasPrefix(name, string(payload.InArchive)+"/") {
			size, _ := strconv.ParseInt(bytes, 10, 64) // it was written from a number
			tallies.add(Subject{Sort: history.Blobs}, delta, size)
		}
	}
}

// changeBlob puts or deletes one.
func (d *DB) changeBlob(ctx context.Context, archive string, q *history.BlobQuery) error {
	change := func(t *tx) {
		t.exec("DELETE FROM tenure_blobs WHERE name = ?", q.Name)
		if q.Do == history.PutBlob {
			t.exec("INSERT INTO tenure_blobs VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING", q.Name, len(q.Data), q.Data)
		}
		if t.identity().ID != archive {
			t.fail(errOtherArchive)
		}
	}
	if d.Dialect == SQLite {
		return d.write(ctx, change)
	}
	return d.transact(ctx, nil, change)
}

const namesPerPage = 5000

func (t *tx) readBlobs(q *history.BlobQuery, a *history.Answer) {
	if q.Do == history.GetBlob {
		if t.queryOne("SELECT data FROM tenure_blobs WHERE name = ?", params{q.Name}, &a.Data) {
			a.Names = []string{q.Name}
		}
		return
	}
	table := "tenure_blobs"
	if q.Do == history.ListNamedBlobs {
		table = "tenure_blob_names"
	}
	var name string
	a.Names, a.More = page(t, "SELECT name FROM "+table+" WHERE name > ? AND name < ? ORDER BY name", params{max(q.After, q.Name), q.Name + "~"}, namesPerPage,
		params{&name}, func() (string, int) { return name, len(name) })
}

// Loose is [history.State.Loose].
func (w *Writer) Loose(ctx context.Context) (int64, error) {
	var all, named int64
	err := w.read(ctx, func(t *tx) {
		t.queryOne("SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM tenure_blobs", nil, &all)
		t.queryOne("SELECT bytes FROM tenure_tallies WHERE sort = ?", params{string(history.Blobs)}, &named)
	})
	return max(all-named, 0), err
}

// deleteEvent keeps the event's row, since a search by halves must find every number. It takes out the payload and the labels.
func (t *tx) deleteEvent(d history.Deletion, tallies tallies) {
	var number, size int64
	var blobs string
	topic := kv.Escape(d.Place)
	if !t.queryOne("SELECT number, size, blobs FROM tenure_events WHERE id = ? AND topic = ? AND revision = ?", params{kv.Escape(d.ID), topic, d.Incarnation}, &number, &size, &blobs) {
		return
	}
	const row = " WHERE topic = ? AND number = ? AND revision = ?"
	t.exec("DELETE FROM tenure_event_labels"+row, topic, number, d.Incarnation)
	t.exec("UPDATE tenure_events SET payload = ?, blobs = '', size = ?"+row, []byte(payload.Deleted), rowBytes, topic, number, d.Incarnation)
	t.countNames(blobs, -1, tallies)
	tallies.add(Subject{Sort: history.Events, Place: d.Place}, -1, size)
	tallies.add(Subject{Sort: history.Events, Place: d.Place}, 1, rowBytes)
}
