package schema

import (
	"cmp"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// UnknownRevision is a revision that no key has.
const UnknownRevision = -1

// A Direct is an idle worker that takes a job in the commit that enqueues it.
type Direct struct {
	Worker Worker
	// ConfigRevision is that of the queue's settings, which have no limit and no pause.
	ConfigRevision int64
	// OnLimits is told of the settings, if they are at another revision.
	OnLimits func(revision int64, none bool)
}

// MayWaitAtWorker reports whether the job can be given to a worker that may not have a free slot for it. If
// that worker died, the job would lose an attempt without having started. That must cost it next to nothing.
func (r *Record) MayWaitAtWorker() bool {
	return r.Lost == 0 && cmp.Or(r.MaxLost, DefaultMaxLost) > 2
}

// NeedsNoLeader reports whether only its queue's settings can hold a new job back.
func (r *Record) NeedsNoLeader() bool {
	plain := r.Key == "" && r.Tenant == "" && r.Batch == "" && r.Unique == "" && r.Debounce == ""
	return plain && r.At <= r.Enqueued && r.MayWaitAtWorker()
}

// EnqueueAssigned is [Queue.Enqueue] and [Queue.Assign] in one write, for a job that [Record.NeedsNoLeader]. It has
// the guards of both. If those of the assignment fail, the commit goes on as a plain enqueue.
//
// It needs no term, since it takes nothing that a leader shares out but the worker's own slot.
func (q Queue) EnqueueAssigned(t *Template, j Job, admit kv.Guard, to Direct, sent stamp.Time) kv.Write {
	assigned := j
	assigned.Record = j.AssignedTo(to.Worker.ID, j.Enqueued)
	body := t.encode()
	w := q.create(assigned, body, q.withRoom(&j, admit)...)
	w.Ops[0].Traced = false // the record has its trace already, so that the note's copy does too
	note := Note{Start: []AssignedJob{{ID: j.ID}}, Sent: sent, Calm: true}
	if fitsRecord(body) {
		note.Start[0].Record = w.Ops[0].Value
	}
	notify := q.notifyWorker(to.Worker, note, to.ConfigRevision)
	j.Trace = ""
	plain := func(kv.Entry) kv.Write { return q.Enqueue(t, j, admit, nil) }
	workerUnchanged, limitsUnchanged := notify.Guards[0], notify.Guards[1]
	w.Guards = append(w.Guards, workerUnchanged.OrRebuild(plain), limitsUnchanged.OrRebuild(func(found kv.Entry) kv.Write {
		limits, err := DecodeLimits(found)
		to.OnLimits(found.Revision(), err == nil && !limits.Paused && limits.Concurrency == 0 && limits.Rate == 0)
		return plain(found)
	}))
	w.Ops = append(w.Ops, notify.Ops...)
	return w
}
