package tables

import (
	"context"
	"database/sql"
	"time"
)

// The statements of a transaction that takes effect once. The first parameter of each is its key.
const (
	// BeginOnce adds no row if the transaction has been committed before, and waits for one that is open. It also takes the queue, the job and the owner.
	BeginOnce = "INSERT INTO tenure.once (key, queue, job, owner) VALUES ($1, $2, $3, nullif($4::text, '')) ON CONFLICT DO NOTHING"
	// EndOnce also takes the result.
	EndOnce = "UPDATE tenure.once SET result = $2 WHERE key = $1"
	// ReadOnce gives the result.
	ReadOnce = "SELECT result FROM tenure.once WHERE key = $1"
)

// A Once is such a transaction's row.
type Once struct{ Key, Queue, Job string }

// OnceRows is how many are looked at together.
const OnceRows = 1000

// SweepOnce deletes the rows that have been settled for longer than keep, and returns some that are due for a look.
func SweepOnce(ctx context.Context, db *sql.DB, keep time.Duration) (due []Once, deleted int64, _ error) {
	const isDue = " AND checked < now() - make_interval(secs => $1) ORDER BY checked LIMIT $2"
	err := transact(ctx, db, func(t *tx) {
		deleted = t.exec("DELETE FROM tenure.once WHERE ctid = ANY (ARRAY(SELECT ctid FROM tenure.once WHERE settled"+isDue+"))", keep.Seconds(), OnceRows)
		due = query(t, func(o *Once) params { return params{&o.Key, &o.Queue, &o.Job} },
			"SELECT key, queue, job FROM tenure.once WHERE NOT settled"+isDue, keep.Seconds(), OnceRows)
	})
	return due, deleted, err
}

// NoteOnce stores what a look has found of each key: whether its job will never be attempted again.
func NoteOnce(ctx context.Context, db *sql.DB, settled map[string]bool) error {
	return transact(ctx, db, func(t *tx) {
		t.exec(`
			WITH given AS MATERIALIZED (SELECT $1::text::jsonb AS by_key)
			UPDATE tenure.once SET checked = now(), settled = (SELECT by_key ->> key FROM given)::boolean
			WHERE key = ANY (ARRAY(SELECT jsonb_object_keys(by_key) FROM given))`, asJSON(settled))
	})
}
