// Package schema owns how queues, jobs, workers, schedules, tenants, batches and the steps of runs are stored. It is the only code
// that spells their keys, builds an attempt's fence, or makes a write to a job's record.
//
// Each transition is one function that returns guarded writes. Its caller commits them:
//
//	transition                       function              caller
//	new -> pending                   [Queue.Enqueue]       scheduler, and the leader for a tick
//	                                 [Queue.EnqueueChild]  workflow, for a run's child
//	new -> running                   [Queue.EnqueueAssigned] scheduler, for its own idle worker
//	pending -> pending               [Queue.Replace]       scheduler
//	                                 [Queue.Enqueue]       scheduler, for a debounce
//	pending -> running               [Queue.Assign]        leader
//	running -> pending               [Attempt.Retry]       worker
//	                                 [Attempt.HandBack]    worker
//	                                 [Queue.Recover]       leader, when the worker is gone
//	running -> pending, as a run     [Attempt.Park]        worker
//	                                 [Attempt.Block]       worker
//	                                 [Attempt.Continue]    worker
//	running -> any outcome, as a run [Attempt.EndRun]      worker, after its undo steps
//	running -> succeeded             [Attempt.Succeed]     worker
//	running -> failed                [Attempt.Fail]        worker
//	                                 [Queue.FailLost]      leader, when the worker is gone
//	pending or running -> cancelled  [Queue.Cancel]        scheduler, and the leader for a tick
//	pending -> expired               [Queue.Expire]        leader
//	running -> expired               [Attempt.Expire]      worker, before the handler starts
//	finished -> pending              [Queue.RunNow]        scheduler
//	                                 [Queue.RestartChild]  workflow, when the parent is retried
//	archived -> finished             [Recall.Job]          scheduler and workflow, before a retry
//	finished -> trimmed or deleted   [Queue.Trim]          leader
//	                                 [Queue.DeleteJob]     leader and scheduler
//
// Every final outcome goes through one function, finish in outcome.go, which also releases the
// job's claim, tells its parent and adds its follow-up. A new kind of outcome belongs there.
//
// A write applies only if the record is still at the revision that was read. The package reads
// no clock: times are arguments. docs/inside/storage.md lists the keys and fields.
package schema
