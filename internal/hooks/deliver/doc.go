// Package deliver makes a webhook leader's decisions: what to call, when to try again, what to
// give up, and when to save.
//
// A [Deliverer] is a pure state machine. Changes go in through its Set methods, the outcome of
// each call through [Deliverer.Answered], and the time through [Deliverer.Step]. Calls, reads and
// saves come out as a [Plan]. It does no I/O, starts no goroutine and reads no clock, and is not
// safe for concurrent use. verdict.go decides what follows a failure, and [Config.Backoff] how long the wait is.
//
// Events are gathered into calls (gather.go), which are open until they succeed or are given up. call.go picks the
// open calls that may start.
//
// It guarantees, provided that each plan is carried out:
//
//   - No event is passed without having been delivered, filtered out, or recorded as a loss.
//   - Events are first called in order, and at most Parallel calls are open at once. If order is by key, an
//     event is first called only when the earlier ones of its key are finished, or in the same call.
//   - At most Window events are sent ahead of what is saved, which bounds what a crash repeats.
//   - A failure is saved before its retry, and a Retry-After before any call, so limits hold across handovers.
package deliver
