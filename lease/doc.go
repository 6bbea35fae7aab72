// Package lease keeps etcd leases alive, and says honestly when it cannot.
//
// A [Lease] has a context that ends, with a cause, before etcd can expire it:
// at nine tenths of its TTL, counted from when the last acknowledged renewal was
// sent. A [Keeper] grants leases and renews all of them on one stream. When a
// reply is late it opens another stream, which reaches another endpoint, so one
// frozen member does not cost a lease.
//
// The package trusts this process's monotonic clock to run at nearly the rate of
// etcd's. It cannot end a context while the process is paused, and it learns
// that a lease was revoked from outside only at the next renewal. A lease
// therefore makes an overlap rare, and only a fence makes it harmless: see
// package election.
package lease
