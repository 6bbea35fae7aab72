// Package tenure runs jobs, cron schedules, workflows and webhook deliveries across many
// processes, on etcd alone. Whoever acts holds a term, and every write carries that
// term as a condition: a process that was paused, cut off or deposed can still try
// to write, and etcd refuses it.
//
// # Packages
//
// [Open] gives a whole node, with one Run and one Close. Its parts can also be used by themselves:
//
//   - [github.com/tenure/tenure/store] is records, guarded writes and mirrors.
//   - [github.com/tenure/tenure/scheduler] is jobs, batches and schedules.
//   - [github.com/tenure/tenure/workflow] is durable functions of steps, whose runs are jobs.
//   - [github.com/tenure/tenure/httpjob] is a kind of job that calls a URL.
//   - [github.com/tenure/tenure/webhook] is events and their delivery.
//   - [github.com/tenure/tenure/election] is terms, and groups that spread them.
//   - [github.com/tenure/tenure/admin] is a dashboard to mount in your service.
//   - [github.com/tenure/tenure/compactor] keeps etcd's history from filling it.
//   - [github.com/tenure/tenure/archive] keeps finished work in SQLite or PostgreSQL.
//   - [github.com/tenure/tenure/postgres] enqueues in your own transactions.
//   - [github.com/tenure/tenure/payloads] stores large payloads, encrypts all, and erases tenants.
//
// These need no store:
//
//   - [github.com/tenure/tenure/client] calls a server over HTTP, with the operations of [github.com/tenure/tenure/api].
//   - [github.com/tenure/tenure/server] is a member of an etcd cluster, with backup and restore.
//   - [github.com/tenure/tenure/store/embedded] is a real etcd, for tests and development.
//   - [github.com/tenure/tenure/scheduler/schedulertest] tests handlers, and moves time.
//   - [github.com/tenure/tenure/workflow/workflowtest] tests workflows, and skips their waits.
//   - [github.com/tenure/tenure/webhook/receive] is the other end of a webhook.
//   - [github.com/tenure/tenure/lease] is a lease with an honest deadline.
//
// # What they have in common
//
// A zero Config works. Bad input is an error that matches store.ErrInvalid. Whatever
// works in the background does so inside its Run method, which blocks until its context
// ends, sits out outages of etcd, and drains before it returns; [Run] runs several.
// A type whose name ends in Ref only names something stored, and costs nothing to make.
//
// Names that start with "tenure." or "tenure:" are the library's own.
//
// # Compatibility
//
// A program written against one release keeps working in every later one, and so does
// stored data. Structs may gain fields, so name the fields in your literals. Sets of
// constants, such as states and reasons, may grow. No interface gains a method.
package tenure
