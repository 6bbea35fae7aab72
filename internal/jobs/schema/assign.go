package schema

import (
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// AssignedTo is the record once the job is given to a worker, to start at the given time.
func (r Record) AssignedTo(worker string, start stamp.Time) Record {
	if r.Started != 0 || r.Retry != 0 {
		r.Reruns++
	}
	r.State = Running
	r.Worker = worker
	r.Started = start
	r.Debounce = ""
	r.HandedOff = false
	r.unpark()
	return r
}

// An Assignment gives jobs to one worker.
type Assignment struct {
	Worker Worker
	// Jobs have their records from [Record.AssignedTo]. One without a revision is the job of a
	// tick, and is created by the assignment.
	Jobs []Job
	// Starts has an entry for each of the jobs.
	Starts []Start
	// Calm says that no other job is left waiting for a worker.
	Calm bool
	// Rate is the state of the queue's rate limit to store, or zero.
	Rate stamp.Time
	// TenantRates is the same for the tenants that have a rate limit.
	TenantRates []TenantRate
}

// A Start is what an assignment needs to know of a job, beyond its new record.
type Start struct {
	// Retried says that the job has had an attempt before.
	Retried bool
	// Paced says that a rate limit has put [Record.Started] in the future.
	Paced bool
	// Debounce is what [Record.Debounce] was. The assignment releases that claim.
	Debounce string
	// Woken says that the job has a wake key, which the assignment deletes.
	Woken bool
}

// Assign returns the writes that mark jobs as running, and leave the worker a note. The
// revision of their commit is the token of each attempt.
//
// They compare the worker's offer, so a worker that is stopping gets no more jobs; and the
// queue's settings, which were read at configRevision, so a pause takes effect at once.
func (q Queue) Assign(a Assignment, configRevision int64, sent stamp.Time) []kv.Write {
	writes := make([]kv.Write, 0, len(a.Jobs)+2) // the caller adds its fence
	note := Note{Start: make([]AssignedJob, len(a.Jobs)), Sent: sent, Calm: a.Calm}
	for i := range a.Jobs {
		j := &a.Jobs[i]
		w := q.putRecord("assign job", j)
		start := a.Starts[i]
		note.Start[i].ID = j.ID
		if start.Paced {
			note.Start[i].Start = j.Started
		}
		if start.Debounce != "" {
			w.Ops = q.releaseClaim(w.Ops, &Record{Kind: j.Kind, Tenant: j.Tenant, Debounce: start.Debounce})
		}
		if start.Woken {
			w.Ops = append(w.Ops, kv.Delete(q.wakeKey(j.ID)))
		}
		if j.Body != nil && !start.Retried && !start.Woken {
			note.Start[i].Record = w.Ops[0].Value
		}
		if j.Suspicion() == Isolated {
			w.Ops = append(w.Ops, kv.Op{Key: q.partKey(j.ID, unstartedPart)})
		}
		writes = append(writes, w)
	}
	notify := q.notifyWorker(a.Worker, note, configRevision)
	if a.Rate != 0 {
		notify.Ops = append(notify.Ops, kv.Encode(q.prefix+rateKey, a.Rate, nil))
	}
	for _, rate := range a.TenantRates {
		notify.Ops = append(notify.Ops, kv.Encode(q.tenantRateKey(rate.Tenant), rate.Full, nil))
	}
	return append(writes, notify)
}

// notifyWorker has two guards: on the worker's offer, and then on the queue's settings.
func (q Queue) notifyWorker(worker Worker, note Note, configRevision int64) kv.Write {
	workerKey := q.workerKey(worker.ID)
	return kv.Write{
		Verb:   "assign to worker",
		Name:   worker.ID,
		Guards: []kv.Guard{kv.Modified(workerKey, worker.Revision), kv.Modified(q.configKey(), configRevision)},
		Ops:    note.put(workerKey, worker.Lease),
	}
}
