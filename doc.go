// Package tenure runs jobs, cron schedules and webhook deliveries across many
// processes, on etcd alone. Whoever acts holds a term, and every write carries that
// term as a condition: a process that was paused, cut off or deposed can still try
// to write, and etcd refuses it.
//
// This package holds no code. Each of these is useful with only those above it:
//
//   - [github.com/tenure/tenure/lease] is a lease with an honest deadline.
//   - [github.com/tenure/tenure/store] is records, guarded writes and mirrors.
//   - [github.com/tenure/tenure/election] is terms, and groups that spread them.
//   - [github.com/tenure/tenure/compactor] keeps etcd's history from filling it.
//   - [github.com/tenure/tenure/scheduler] is jobs and schedules.
//   - [github.com/tenure/tenure/webhook] is events and their delivery.
package tenure
