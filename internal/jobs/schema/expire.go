package schema

import "github.com/tenure/tenure/internal/base/stamp"

// HasExpired reports whether it is too late for an attempt to start.
func (r *Record) HasExpired(now stamp.Time) bool { return r.Expires != 0 && r.Expires <= now }

// Expire gives the outcome [Expired] to a job that is waiting.
func (q Queue) Expire(j FullJob, node string, now stamp.Time) Change {
	return q.finish(q.unchanged("expire job", &j.Job), j, outcome{state: Expired, at: now, node: node})
}

// Expire gives the outcome [Expired] to a job that was assigned in time, but could not start in time.
func (a Attempt) Expire(j FullJob, now stamp.Time) Change {
	j.Worker = ""
	return a.Session.queue.finish(a.fenced(recordState), j, outcome{state: Expired, at: now, node: a.Session.node})
}
