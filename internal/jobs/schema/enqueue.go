package schema

import (
	"fmt"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// maxInlineBody is the largest body that goes in a job's record.
const maxInlineBody = 256

// fitsRecord allows for what encryption adds, which would otherwise cost most jobs a second key.
func fitsRecord(body []byte) bool {
	const args = `{"args":`
	return len(body) <= maxInlineBody || len(body) <= 2*maxInlineBody && payload.IsToken(body[len(args):])
}

// Enqueue is the write that stores j, a new job made by [Template.NewJob]. It fails with
// [kv.ErrExists] or [ErrIDTaken] if the id is taken. admit is a guard on the queue's gate.
//
// If the job is unique or debounced, what the write does depends on the holder of its claim. report,
// unless it is nil, is then called during the commit, and its last call says what applied.
func (q Queue) Enqueue(t *Template, j Job, admit kv.Guard, report func(Enqueued)) kv.Write {
	return q.withClaim(q.create(j, t.encode(), q.withRoom(&j, admit)...), t, j, report)
}

// enqueueRegardless is [Queue.Enqueue] for a job that the library must store, whatever the caps.
func (q Queue) enqueueRegardless(t *Template, j Job, onGate kv.Guard) kv.Write {
	return q.withClaim(q.create(j, t.encode(), onGate), t, j, nil)
}

// enqueueFollowUp enqueues a job in its own queue, of the same store as q.
func (q Queue) enqueueFollowUp(t *Template, now stamp.Time) kv.Write {
	target := NewQueue(q.root, t.Queue)
	return target.enqueueRegardless(t, t.NewJob(now), target.Gate().Ensure())
}

// withRoom adds to admit the guards that neither the job's tenant nor its dead letters are at their caps.
func (q Queue) withRoom(j *Job, admit kv.Guard) []kv.Guard {
	guards := []kv.Guard{admit, q.sourceHasRoom(j.Source())}
	if j.Tenant != "" {
		guards = append(guards, q.tenantHasRoom(j.Tenant))
	}
	return guards
}

// Room is the guards that a job of some kind and tenant is within every cap.
func (q Queue) Room(kind, tenant string) []kv.Guard {
	return q.withRoom(&Job{Record: Record{Kind: kind, Tenant: tenant}}, q.Gate().Admit())
}

// idIsFree holds while no job has the id of j, whose record goes at key. Only a job of the same kind and tenant can be
// what the caller means to enqueue once. Another must not swallow it.
func idIsFree(key string, j *Job) kv.Guard {
	if !j.Named {
		return kv.Absent(key)
	}
	source := j.Source()
	return kv.Absent(key).OrExplain(func(found kv.Entry) error {
		holder, _, err := kv.Decode[Record](found)
		switch {
		case err != nil:
			return fmt.Errorf("%w by a corrupt job: delete that", ErrIDTaken)
		case holder.Tenant != source.Tenant:
			return errIDOfOtherTenant
		case holder.Kind != source.Kind:
			return fmt.Errorf("%w by a job of kind %q: a queue's kinds share its ids, so put the kind in the id", ErrIDTaken, holder.Kind)
		}
		return kv.ErrExists
	})
}

var errIDOfOtherTenant = fmt.Errorf("%w by another tenant's job: a queue's tenants share its ids, so put the tenant's name in the id", ErrIDTaken)

func (q Queue) withClaim(create kv.Write, t *Template, j Job, report func(Enqueued)) kv.Write {
	key := q.claimKey(&j.Record)
	if key == "" {
		return create
	}
	if report == nil {
		report = func(Enqueued) {}
	}
	c := &claimant{queue: q, key: key, template: new(*t), job: j, create: create, report: report}
	return c.take(kv.Entry{})
}

// NameEnqueue is what the draft of an enqueue says of itself.
func (q Queue) NameEnqueue(j *Job) kv.Write {
	w := kv.Write{Verb: "enqueue " + kv.Escape(j.Kind) + " job", Name: j.ID}
	if j.Run != nil {
		w.Waives = q.jobKey(j.ID) // a signal in the same commit need not look for the run
		w.Tenant = j.Tenant
		w.Kind = j.Kind
	}
	return w
}

func (q Queue) create(j Job, body []byte, admit ...kv.Guard) kv.Write {
	ops := q.putNewJob(j, body)
	ops[0].Ordered = true
	w := q.NameEnqueue(&j)
	w.Ops = ops
	// An id that is taken is reported ahead of a queue that is full.
	w.Guards = append(make([]kv.Guard, 0, 1+len(admit)), idIsFree(ops[0].Key, &j))
	w.Guards = append(w.Guards, admit...)
	if j.Batch != "" {
		w.Guards = append(w.Guards, q.joinBatch(&j)...)
	}
	return w
}

// Replace is the write that stores a new job in place of old, which must not have started. If
// old is nil, the id must be free. Either way a lost race fails with [kv.ErrConflict].
func (q Queue) Replace(old *Job, t *Template, j Job) (kv.Write, error) {
	if old == nil {
		w := q.create(j, t.encode(), q.withRoom(&j, q.Gate().Admit())...)
		w.Guards[0] = kv.Absent(q.jobKey(j.ID)).Or(kv.ErrConflict)
		return q.takeClaim(w, &j), nil
	}
	if old.Tenant != j.Tenant && old.Tenant != "" && j.Tenant != "" {
		return kv.Write{}, errIDOfOtherTenant
	}
	if old.State != Pending || old.Started != 0 {
		return kv.Write{}, fmt.Errorf("%w: it has started, or has an outcome", ErrState)
	}
	if old.Batch != "" || old.Parent != nil {
		return kv.Write{}, fmt.Errorf("%w: a batch or a run is waiting for it", ErrState)
	}
	if old.Run != nil && old.Retry != 0 {
		return kv.Write{}, fmt.Errorf("%w: it is a run that has steps", ErrState)
	}
	j.Position = old.Position
	j.Born = old.Born
	j.Reopened = old.Reopened
	w := q.unchanged("store", old)
	w.Ops = q.putNewJob(j, t.encode())
	if len(w.Ops) == 1 {
		w.Ops = append(w.Ops, kv.Delete(q.partKey(j.ID, bodyPart)))
	}
	if old.Retry != 0 { // it has run before a manual retry
		w.Ops = append(w.Ops, kv.Delete(q.partKey(j.ID, errorsPart)), kv.Delete(q.partKey(j.ID, labelsPart)), kv.DeleteSpan(q.logsSpan(j.ID)))
	}
	if j.Tenant != old.Tenant && j.Tenant != "" {
		w.Guards = append(w.Guards, q.tenantHasRoom(j.Tenant))
	}
	if q.claimKey(&old.Record) != q.claimKey(&j.Record) {
		w.Ops = q.releaseClaim(w.Ops, &old.Record)
		w = q.takeClaim(w, &j)
	}
	return w, nil
}

// putNewJob puts a job's record, and then its body if that has a key of its own.
//
// A key costs etcd far more than its bytes do, so a small body goes in the record. The body
// of a job that must wait does not, since the leader keeps every record in memory. Nor does that
// of a debounced job, which is rewritten without its record.
func (q Queue) putNewJob(j Job, body []byte) []kv.Op {
	if fitsRecord(body) && j.At <= j.Enqueued && j.Debounce == "" {
		j.Body = body
	}
	record := kv.Op{Key: q.jobKey(j.ID), Value: j.encode(), Traced: true}
	if j.Body != nil {
		return []kv.Op{record}
	}
	return []kv.Op{record, {Key: q.partKey(j.ID, bodyPart), Value: body}}
}

// A Retry says how a workflow's run goes on. It is zero for an ordinary retry.
type Retry struct {
	FromStep string
	Redo     Redo
	// Again allows an ordinary job that has succeeded.
	Again bool
}

// ErrSucceeded refuses to repeat a success that nobody has asked to repeat. Whoever retries it has not seen it succeed.
// It matches [ErrState] and [kv.ErrConflict].
var ErrSucceeded error = succeededError{}

type succeededError struct{}

func (succeededError) Error() string {
	return "it has succeeded; to do its work a second time, ask for that with --again, or RunAgain"
}

func (succeededError) Unwrap() []error { return []error{ErrState, kv.Stale("it has succeeded")} }

// RunNow is the write that makes a job due now. A job with an outcome starts a new run, with
// all its attempts and no progress or expiry. If it is unique, it takes its claim again.
func (q Queue) RunNow(j Job, how Retry, now stamp.Time) (kv.Write, error) {
	if err := j.CheckIdle(); err != nil {
		return kv.Write{}, err
	}
	if j.Trimmed {
		return kv.Write{}, fmt.Errorf("%w: retention has deleted its arguments, and kept only its id", ErrState)
	}
	if j.State == Succeeded && j.Run == nil && !how.Again {
		return kv.Write{}, ErrSucceeded
	}
	var clearLastRun []kv.Op
	finished := j.State.Final()
	if finished && j.Run != nil {
		run, err := j.Retried(how)
		if err != nil {
			return kv.Write{}, err
		}
		j.Run = run
	}
	if finished {
		j.State = Pending
		j.Expires = 0
		j.Failures = 0
		j.Lost = 0
		j.Started = 0
		j.Finished = 0
		j.Size = 0
		j.Bare = false
		j.Reopened = true
		j.Recalled = 0
		clearLastRun = []kv.Op{kv.Delete(q.partKey(j.ID, resultPart))}
	}
	if finished && j.Run == nil { // the state of a run goes with its steps
		clearLastRun = append(clearLastRun, kv.Delete(q.partKey(j.ID, progressPart)), kv.Delete(q.partKey(j.ID, handoffPart)))
	}
	j.retryIn(0, now)
	w := q.putRecord("store", &j)
	w.Ops = append(clearLastRun, w.Ops...)
	if finished {
		w = q.takeClaim(w, &j)
	}
	return w, nil
}

// CheckIdle fails with [ErrState] while a worker has the job.
func (r *Record) CheckIdle() error {
	if r.Worker == "" {
		return nil
	}
	return fmt.Errorf("%w: worker %q still has it", ErrState, r.Worker)
}
