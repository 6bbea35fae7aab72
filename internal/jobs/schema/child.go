package schema

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// A Parent is the run that waits for a job or a batch.
type Parent struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
	// Mailbox is the name of the signal by which the run learns of the child's end.
	Mailbox string `json:"mailbox"`
	// Pass is the run's [RunState.Pass] when it started the child. Undo says that the child is one of its undos.
	Pass int32 `json:"pass,omitempty"`
	Undo bool  `json:"undo,omitempty"`
}

// A Child is the job or the batch that a step has started.
type Child struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"` // the job's id, or the batch's name
	Mailbox string `json:"mailbox"`
	// Added is how many of a batch's jobs have been enqueued, and Closed that these are all.
	Added  int  `json:"added,omitempty"`
	Closed bool `json:"closed,omitempty"`
	// Reopened says that the batch's unsuccessful members have yet to be retried.
	Reopened bool `json:"reopened,omitempty"`
	// GivenUp says why the batch could not be filled. The step fails once the batch has ended.
	GivenUp string `json:"given_up,omitempty"`

	// Redo is how much the step repeats of the child that it had before a retry. Stale says that this is still that
	// earlier child, since the step could not start it again.
	Redo  Redo `json:"redo,omitempty"`
	Stale bool `json:"stale,omitempty"`
	// Unsettled is that of the child's report.
	Unsettled bool `json:"unsettled,omitempty"`
}

// Is reports whether a job is this child, and not another that has taken its id.
func (c *Child) Is(r *Record) bool { return r.Parent != nil && r.Parent.Mailbox == c.Mailbox }

// HeldKey is a short name for a concurrency key of a queue.
func HeldKey(queue, key string) string { return Digest(queue, key)[:16] }

// HeldKeys is the keys that a run and those above it keep while they wait. A child that needs one could never start.
func (q Queue) HeldKeys(j *FullJob) []string {
	if !j.Ordered() || strings.HasPrefix(j.Key, Reserved) {
		return j.Work.Held
	}
	return append(slices.Clip(j.Work.Held), HeldKey(q.Name, j.Key))
}

// A ChildReport is the payload of the signal in a mailbox. It has the child's result, so the
// parent does not depend on the child's retention.
type ChildReport struct {
	State  State           `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Unsettled says that the child is a run that may have left an effect without its undo.
	Unsettled bool `json:"unsettled,omitempty"`
}

// EnqueueChild is the write that stores j, a run's child that was made from t. It takes no notice of
// caps. Otherwise runs that fill a queue could never start the children that let them finish.
func (q Queue) EnqueueChild(t *Template, j Job) kv.Write {
	target := q.Sibling(t.Queue)
	return target.enqueueRegardless(t, j, target.Gate().Alive())
}

// RestartChild is [Queue.EnqueueChild] for a child that takes the place of old, which the same step started
// before a retry. It fails with [kv.ErrConflict] if old has changed since it was read.
//
// A run keeps its steps and its undos, and repeats as much as redo says. Any other job starts clean.
func (q Queue) RestartChild(old *FullJob, t *Template, j Job, redo Redo) kv.Write {
	target := q.Sibling(t.Queue)
	w := target.unchanged("restart job", &old.Job)
	j.Born = old.Born
	j.Reopened = true
	keepsSteps := old.Run != nil && old.Kind == j.Kind && !old.Trimmed
	if keepsSteps || old.Run == nil && j.Run == nil && redo != Renew {
		t = new(*t)
		t.Seed = old.Work.Seed
	}
	switch {
	case !old.IsOver():
		w.Err = fmt.Errorf("%w: it has been retried by itself, and has not finished", ErrState)
	case keepsSteps:
		j.Run = old.Run.retried("", redo)
		j.retryIn(max(j.At.Sub(j.Enqueued), 0), j.Enqueued)
		j.Reruns = old.Reruns
		j.LogBytes = old.LogBytes
		j.Labels = j.Labels.Over(old.Labels)
		j.Enqueued = old.Enqueued // which is part of the seed, unless that is given
	case old.OwesUndos():
		w.Err = fmt.Errorf("%w: it is a run of %q that owes an undo; retry it first", ErrState, old.Kind)
	}

	w.Guards = append(w.Guards, target.Gate().Alive())
	if j.Batch != "" {
		w.Guards = append(w.Guards, target.joinBatch(&j)...)
	}
	w.Ops = target.putNewJob(j, t.encode())
	if len(w.Ops) == 1 {
		w.Ops = append(w.Ops, kv.Delete(target.partKey(j.ID, bodyPart)))
	}
	for _, part := range []string{errorsPart, resultPart} {
		w.Ops = append(w.Ops, kv.Delete(target.partKey(j.ID, part)))
	}
	if !keepsSteps {
		for _, part := range []string{progressPart, labelsPart, handoffPart} {
			w.Ops = append(w.Ops, kv.Delete(target.partKey(j.ID, part)))
		}
		w.Ops = append(w.Ops, kv.DeleteSpan(kv.Prefix(target.partKey(j.ID, runParts))))
	}
	return w
}

// CheckWanted fails with [ErrState] if the parent has given its child up, or has undone what the child did. If the
// child then ran by itself, nothing would undo it. Otherwise it returns a guard that this stays so.
func (q Queue) CheckWanted(ctx context.Context, reader *kv.Reader, p *Parent) (kv.Write, error) {
	home := q.Sibling(p.Queue)
	parent, err := home.ReadJob(ctx, reader, p.ID)
	switch {
	case err != nil && !errors.Is(err, kv.ErrNotFound) && !errors.Is(err, kv.ErrCorrupt):
		return kv.Write{}, err
	case !p.Undo && parent.Run != nil && (parent.IsEnding() || p.Pass < parent.Run.Undone):
		return kv.Write{}, fmt.Errorf("%w: run %q in queue %q started it, and has since been undone or gone back; retry that run instead", ErrState, p.ID, p.Queue)
	}
	return home.JobUnchanged(&parent), nil
}

// Sibling returns another queue of the same store.
func (q Queue) Sibling(name string) Queue { return NewQueue(q.root, name) }

// mailboxKey is where a run finds the report of a child.
func (q Queue) mailboxKey(id, mailbox string) string {
	return q.partKey(id, inboxDir+kv.Escape(mailbox))
}

// notify is the write that tells the parent of a child's end. It does nothing if the parent is gone.
func (p *Parent) notify(root kv.Root, report ChildReport) kv.Write {
	q := NewQueue(root, p.Queue)
	const verb = "report to run"
	exists := kv.Present(q.jobKey(p.ID)).OrRebuild(func(kv.Entry) kv.Write { return kv.Write{Verb: verb, Name: p.ID} })
	signal := Signal{Name: p.Mailbox, Payload: kv.Encode("", report, nil).Value}
	return kv.Write{
		Verb:   verb,
		Name:   p.ID,
		Guards: []kv.Guard{exists},
		Ops:    []kv.Op{kv.Encode(q.mailboxKey(p.ID, p.Mailbox), signal, nil), {Key: q.wakeKey(p.ID), Repeatable: true}},
	}
}

// IsUndo reports whether the job undoes a step of its parent.
func (r *Record) IsUndo() bool { return r.Parent != nil && r.Parent.Undo }

func (r *Record) isUnsettled() bool { return r.Run != nil && (r.Run.Forced || r.Run.Owed != "") }

// Report is what the parent of a finished job is told.
func (j *FullJob) Report() ChildReport {
	report := ChildReport{State: j.State, Result: j.Result, Unsettled: j.isUnsettled()}
	if j.State == Failed && len(j.Errors) > 0 {
		report.Error = j.Errors[len(j.Errors)-1].Text
	}
	return report
}
