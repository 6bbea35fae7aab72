// Package worker runs the jobs that a queue's leader assigns to this process. It never sees
// the leader, only the notes that the leader leaves in etcd.
//
// From the outside in:
//
//   - The [Registry] has the process's handlers and capacities.
//   - A [Pool] keeps one worker for each queue that the process works, and their shared [slots].
//   - A worker has one session after another. A session is a lease, and a key on it.
//   - The session's inbox reads the notes under that key, and makes an attempt for each job.
//   - The session's line starts each attempt when it has a slot. Its pace says how many jobs may wait there.
//   - An attempt starts in one place, run in start.go, and ends in one, finish in finish.go.
//
// Every write of an attempt comes from package schema, and carries the attempt's fence. So at
// most one outcome is recorded, even if this process was paused and the job has moved on. The
// handler itself may by then have run twice.
//
// The scheduler's clock dates outcomes and retries. Leases and timeouts run on real time.
package worker
