package tables

import (
	"context"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// A Subject is the rows that one tally counts. Only jobs and batches have a state.
type Subject struct {
	Sort         history.Sort
	Place, State string
}

// A Tally is how many rows a subject has, and about what they take with their indexes. It spares counts and sizes a scan.
type Tally struct{ Count, Bytes int64 }

type tallies map[Subject]Tally

// add counts a row in or, for a delta of -1, out.
func (all tallies) add(s Subject, delta, size int64) {
	t := all[s]
	all[s] = Tally{Count: t.Count + delta, Bytes: t.Bytes + delta*size}
}

func (t *tx) addTallies(changes tallies) {
	var rows []params
	hasShrunk := false
	for s, change := range changes {
		rows = append(rows, params{string(s.Sort), kv.Escape(s.Place), s.State, change.Count, change.Bytes})
		hasShrunk = hasShrunk || change.Count <= 0
	}
	upsert := inserting("tenure_tallies", "sort", "place", "state", "count", "bytes")
	upsert.after = " ON CONFLICT (sort, place, state) DO UPDATE SET count = tenure_tallies.count + excluded.count, bytes = tenure_tallies.bytes + excluded.bytes"
	t.repeat(upsert, rows)
	if hasShrunk {
		t.exec("DELETE FROM tenure_tallies WHERE count = 0")
	}
}

func (t *tx) tallies(w where) map[Subject]Tally {
	all := map[Subject]Tally{}
	var s Subject
	var tally Tally
	places := params{&s.Sort, nameIn(&s.Place), &s.State, &tally.Count, &tally.Bytes}
	t.query("SELECT sort, place, state, count, bytes FROM tenure_tallies"+w.String(), w.values, places, func() bool {
		all[s] = tally
		return true
	})
	return all
}

// Tallies returns all that are not zero.
func (w *Writer) Tallies(ctx context.Context) (all map[Subject]Tally, err error) {
	err = w.read(ctx, func(t *tx) { all = t.tallies(where{}) })
	return all, err
}

// Bytes is their sum.
func (w *Writer) Bytes(ctx context.Context) (bytes int64, err error) {
	err = w.read(ctx, func(t *tx) {
		t.queryOne("SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM tenure_tallies", nil, &bytes)
	})
	return bytes, err
}

func (w *Writer) read(ctx context.Context, do func(*tx)) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	return w.db.read(ctx, do)
}
