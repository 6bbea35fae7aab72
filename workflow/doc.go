// Package workflow runs durable workflows: functions of named steps that outlive any process.
//
// A run is a job of package scheduler, so it has a queue, an id that deduplicates, a tenant, a key and a
// priority, and a schedule can start it. Its function is called from the top on each attempt. A step that
// is recorded returns what it returned before, and does not run again.
//
//   - [Do] runs a step, with retries. Its result commits together with the writes that it stages.
//   - [Run.Sleep], [Signal.Receive] and [Select] wait. A waiting run holds no slot, goroutine or lease.
//   - [Call] and [CallBatch] start other jobs or workflows, and wait for them.
//   - [All] runs steps side by side.
//   - [Run.UndoJob] and [Run.Undo] register a step to run if the run fails, expires or is cancelled.
//
// There is one rule: whatever has an effect, or can differ between calls, goes inside a step. Steps are
// found by name, so a deploy can add, drop and reorder them under running workflows.
//
// # Guarantees
//
// A step is recorded once, under the fence of the run's attempt. Its function can still be called more than
// once: after a failure, or if its process dies before the record. Give outside systems [Step.ID] as an
// idempotency key. An acknowledged signal is received at most once, and is kept until it is, or the run is deleted.
//
// An undo is recorded before the next step is called. It runs before the run ends without success, and before a retry
// repeats its step, whatever is deployed, cancelled or deleted, unless a person forces otherwise.
//
// Sleeps and timeouts are measured by the clocks of the worker and of the queue's leader.
//
// # Limits
//
// A run has at most 10,000 steps, 16 MiB of them in etcd, and 1,000 signals. A loop stays within these by [Workflow.Continue].
// A result and a signal are at most 16 MiB of JSON each. One of over 64 KiB is stored outside etcd, and is refused if the
// store has no place for it: see [store.PayloadConfig].
package workflow
