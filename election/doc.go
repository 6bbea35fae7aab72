// Package election elects leaders whose writes etcd refuses once they are
// deposed.
//
// The winner of an [Election] holds a [Term]. A term has a token, larger than
// that of any earlier term, and a fence: a guard that holds only while the term
// does. [Term.Commit] adds the fence to a commit. Give the token to an outside
// system, and it can refuse a stale leader too.
//
// Most programs call [Election.Lead], which leads whenever it can. A [Group]
// spreads many elections over the processes that run it. An election that is
// [Bound] to a record ends, for its leader and all who wait, in the transaction
// that deletes the record.
//
// # Guarantees
//
// At any revision at most one term's fence holds. A term's context ends as soon
// as this process sees that its key is gone and, unless the process is paused or
// etcd drops the lease early, before a lease that it cannot renew expires. Only
// its holder, its lease or the delete of its record removes a key.
//
// A paused process can still believe that it leads, and act on that outside
// etcd. Only the fence and the token protect against this. The one clock that
// the package trusts is this process's monotonic one, for the lease's deadline.
package election
