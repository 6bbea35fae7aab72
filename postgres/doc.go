// Package postgres joins Tenure to your own PostgreSQL transactions, in both directions.
//
// An [Outbox] adds a job, an event or a signal to a transaction. If that commits, it is stored in etcd exactly once, and otherwise
// never. Other languages call the SQL functions tenure.enqueue, tenure.publish and tenure.signal. A node with tenure.Config.Outbox,
// or "tenure serve --outbox", relays the rows.
//
// [Once] runs a transaction for a handler or a step, which takes effect once however often that is attempted.
//
// Both need the tables that [Migrate] makes, in the schema tenure of PostgreSQL 13 or later. Nothing here needs a superuser or keeps
// anything in a session, so it works behind PgBouncer in transaction mode.
package postgres
