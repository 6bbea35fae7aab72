// Package receive is the receiving end of a webhook, from Tenure or any other
// Standard Webhooks sender. It needs no etcd.
//
// A [Handler] verifies each delivery and passes it to the [Route] of its path.
// Mount it in your own server, or run it in a [Server]. Routes can be added and
// removed at any time, from any goroutine. All set-up is in [Handler.Add], so a
// route that comes late is no different from one that came first.
//
// What a route remembers, to drop repeats and refuse stale tokens, is in this
// process's memory. If that must outlast a restart, or hold across several
// receivers, store the delivery's id and token in the transaction of its effect.
//
// A delivery's timestamp is checked against this machine's wall clock.
package receive
