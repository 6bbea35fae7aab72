package index

import (
	"cmp"
	"slices"
	"unique"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

const jobsPerPage = 256

// A queue is one queue's part of an [Index].
type queue struct {
	setup  setup
	byID   map[string]*entry
	order  []*entry // oldest first; it keeps the deleted until they are half of it
	sorted int      // how much of order is known to be in order
}

// An entry is what counts and filters need of a job.
type entry struct {
	id         string
	key        string
	kind       unique.Handle[string]
	schedule   unique.Handle[string]
	tenant     unique.Handle[string]
	state      unique.Handle[schema.State]
	batch      unique.Handle[string]
	cause      unique.Handle[schema.Cause] // see [Index.LoadCauses]
	worker     unique.Handle[string]
	labels     label.Set
	run        *schema.RunState
	enqueued   stamp.Time
	due        stamp.Time
	started    stamp.Time
	finished   stamp.Time
	created    int64
	revision   int64
	batchSince int64
	priority   int32
	position   int32
	keyLimit   int32
	lost       int32
	maxLost    int32
	size       int32
	needs      payload.Needs
	trimmed    bool
	reopened   bool
	handedOff  bool
	deleted    bool
}

func newQueue() *queue { return &queue{setup: newSetup(), byID: map[string]*entry{}} }

// compare is the order in which jobs were enqueued.
func (e *entry) compare(other *entry) int {
	if order := cmp.Or(cmp.Compare(e.created, other.created), cmp.Compare(e.position, other.position)); order != 0 {
		return order
	}
	return cmp.Compare(kv.Escape(e.id), kv.Escape(other.id)) // as in the archive
}

// fill sets the fields of a record that the index keeps. It leaves the others alone, so that a walk can use one record
// for all its jobs.
func (e *entry) fill(j *schema.Job) {
	j.ID = e.id
	j.Created = e.created
	j.Position = e.position
	j.Kind = e.kind.Value()
	j.Schedule = e.schedule.Value()
	j.Tenant = e.tenant.Value()
	j.Batch = e.batch.Value()
	j.BatchSince = e.batchSince
	j.Run = e.run
	j.State = e.state.Value()
	j.Enqueued = e.enqueued
	j.At = e.due
	j.Started = e.started
	j.Finished = e.finished
	j.Priority = e.priority
	j.Key = e.key
	j.KeyLimit = e.keyLimit
	j.Lost = e.lost
	j.MaxLost = e.maxLost
	j.Size = e.size
	j.Needs = e.needs
	j.Trimmed = e.trimmed
	j.Reopened = e.reopened
	j.HandedOff = e.handedOff
	j.Revision = e.revision
	j.Worker = e.worker.Value()
	j.Labels = e.labels
}

// set takes in a job's record, and reports whether its state is new.
func (q *queue) set(j *schema.Job) (newState bool) {
	e := q.byID[j.ID]
	if e == nil {
		e = &entry{id: j.ID, created: j.Created, position: j.Position}
		q.byID[j.ID] = e
		q.order = append(q.order, e)
	}
	state := unique.Make(j.State)
	newState = state != e.state && j.Recalled == 0
	e.state = state
	e.kind = intern(e.kind, j.Kind)
	e.schedule = intern(e.schedule, j.Schedule)
	e.tenant = intern(e.tenant, j.Tenant)
	e.batch = intern(e.batch, j.Batch)
	e.run = j.Run
	e.handedOff = j.HandedOff
	e.enqueued = j.Enqueued
	e.due = j.Due()
	e.started = j.Started
	e.finished = j.Finished
	e.revision = j.Revision
	e.batchSince = j.BatchSince
	e.priority = j.Priority
	e.cause = noCauseYet
	e.key = j.Key
	e.keyLimit = j.KeyLimit
	e.lost = j.Lost
	e.maxLost = j.MaxLost
	e.size = j.Size
	e.needs = j.Needs
	e.trimmed = j.Trimmed
	e.reopened = j.Reopened
	e.worker = intern(e.worker, j.Worker)
	e.labels = j.Labels
	return newState
}

// intern is [unique.Make], without its lookup for a value that is unchanged or empty.
func intern(old unique.Handle[string], value string) unique.Handle[string] {
	switch {
	case value == "":
		return empty
	case old != unique.Handle[string]{} && old.Value() == value:
		return old
	}
	return unique.Make(value)
}

var empty = unique.Make("")

func (q *queue) delete(id string) {
	if e := q.byID[id]; e != nil {
		e.deleted = true
		delete(q.byID, id)
	}
}

// sort sorts the new jobs, and drops deleted ones. A new job is newer than all the others, unless it has come back from the archive.
func (q *queue) sort() {
	slices.SortFunc(q.order[q.sorted:], (*entry).compare)
	for i := q.sorted; i > 0 && i < len(q.order) && q.order[i].compare(q.order[i-1]) < 0; i++ {
		old := q.order[i]
		place, _ := slices.BinarySearchFunc(q.order[:i], old, (*entry).compare)
		copy(q.order[place+1:], q.order[place:i])
		q.order[place] = old
	}
	if len(q.order) > 2*len(q.byID) {
		q.order = slices.DeleteFunc(q.order, func(e *entry) bool { return e.deleted })
	}
	q.sorted = len(q.order)
}

// each calls visit with each job, oldest first. The record is valid only during the call.
func (q *queue) each(visit func(*schema.Job, schema.Cause)) {
	var j schema.Job
	for _, e := range q.order {
		if !e.deleted {
			e.fill(&j)
			visit(&j, e.cause.Value())
		}
	}
}

func (q *queue) addTo(t *Tally) { q.each(func(j *schema.Job, _ schema.Cause) { t.Add(j) }) }

// page returns some of the jobs that match and are older than last, and how far it got.
// If last is nil, it starts from the newest.
func (q *queue) page(last *entry, match Match) (jobs []schema.Job, reached *entry) {
	end := len(q.order)
	if last != nil {
		end, _ = slices.BinarySearchFunc(q.order, last, (*entry).compare)
	}
	var j schema.Job
	for i := end - 1; i >= 0 && len(jobs) < jobsPerPage; i-- {
		last = q.order[i]
		last.fill(&j)
		if !last.deleted && match(&j, last.cause.Value()) {
			jobs = append(jobs, j)
		}
	}
	return jobs, last
}
