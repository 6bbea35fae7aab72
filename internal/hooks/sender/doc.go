// Package sender is one term of a webhook's leader: the loop around package deliver, and the HTTP
// calls.
//
// The follower gives what the mirror shows to the deliverer. The loop in sender.go asks that for
// a plan, starts its calls through an [Endpoint], and does its reads and saves. The decisions are
// all in package deliver, and the writes all come from package schema.
//
// Every save carries the term's fence. A call cannot: a leader that has been replaced may still
// send up to a window, with its old token. Retries are timed by the leader's wall clock.
package sender
