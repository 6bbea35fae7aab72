// Package store keeps typed records in etcd, and commits guarded writes.
//
// A [Write] is the common currency of the library. Creating a record, a leader's
// fence, enqueuing a job and publishing an event are all writes, and
// [Store.Commit] applies any set of them at one revision, or none. Every write
// has a guard: a create needs the name to be free, and an update or a delete
// needs the record to be as it was read.
//
// A [Collection] holds records of one type. A record has a revision, which
// changes with every write; a generation, which counts changes to its value; and
// an incarnation, which tells it from an earlier record of the same name. Its
// status ([Statuses]) names the generation that it describes. It can own other
// records and elections ([Record.AsOwner]), which go in the transaction that deletes
// it, and finalizers can hold that transaction back. A [Mirror] keeps a
// collection in memory.
//
// # Guarantees
//
// A commit applies at most once. Unless its error matches [ErrUnknown], it is
// certain that it did not apply. An unknown commit is resolved before the store
// sends its next one, so it cannot land on top of that. Reads are linearizable.
// Mirrors are not: they propose, and commits decide.
//
// The one exception is an etcd at its quota. It accepts only deletes, and one
// whose reply is lost there stays unresolved.
//
// The package trusts no clock.
package store
