// Package scheduler runs jobs and cron schedules across processes.
//
// A [Kind] names a type of job and its arguments. [Handle] gives it a handler,
// [Scheduler.Enqueue] stores a job, and [Scheduler.Run] works jobs and takes a
// share of leading. Each queue has one elected leader, which assigns its jobs
// to the workers that have room, and turns each tick of its schedules
// ([Scheduler.PutSchedule]) into a job.
//
// A handler gets an [Attempt], with a fencing token. What it commits through the
// attempt is refused once the job has been cancelled or given to someone else,
// and what it stages with [Attempt.OnSuccess] commits with its success or not at
// all.
//
// # Guarantees
//
// A job that was acknowledged runs at least once, unless it is cancelled or expires, and
// gets exactly one recorded outcome. A schedule creates at most one job for each
// instant, and skips one only as its policies say. Handlers, queues and schedules
// can be added and removed at any time, from any goroutine.
//
// A handler can run more than once for a job, and even twice at the same time if
// its process was paused or cut off. Pass the job's id and the token to outside
// systems, so that they can refuse a repeated or stale call. Limits on
// concurrency do not count a handler that outlives its worker's lease.
//
// The leader's wall clock says what is due, but for the last 3 ms, which the worker
// waits out by its own. Delays are counted from the clock of the process that asks
// for them. A wrong clock can make a job early or late, but
// never repeats a tick or an outcome, and schedules go on once its process has left.
package scheduler
