package schema

import (
	"encoding/json"

	"github.com/tenure/tenure/internal/kv"
)

// A Parent is the run that waits for a job or a batch.
type Parent struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
	// Mailbox is the name of the signal by which the run learns of the child's end.
	Mailbox string `json:"mailbox"`
}

// A Child is the job or the batch that a step has started.
type Child struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"` // the job's id, or the batch's name
	Mailbox string `json:"mailbox"`
	// Added is how many of a batch's jobs have been enqueued, and Closed that these are all.
	Added  int  `json:"added,omitempty"`
	Closed bool `json:"closed,omitempty"`
}

// A ChildReport is the payload of the signal in a mailbox. It has the child's result, so the
// parent does not depend on the child's retention.
type ChildReport struct {
	State  State           `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// EnqueueChild is the write that stores j, a run's child that was made from t. It takes no notice of
// caps. Otherwise runs that fill a queue could never start the children that let them finish.
func (q Queue) EnqueueChild(t *Template, j Job) kv.Write {
	target := q.Sibling(t.Queue)
	return target.enqueueRegardless(t, j, target.Gate().Alive())
}

// Sibling returns another queue of the same store.
func (q Queue) Sibling(name string) Queue { return NewQueue(q.root, name) }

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
		Ops:    []kv.Op{kv.Encode(q.partKey(p.ID, inboxDir+kv.Escape(p.Mailbox)), signal, nil), {Key: q.wakeKey(p.ID), Repeatable: true}},
	}
}

func (j *FullJob) report() ChildReport {
	report := ChildReport{State: j.State, Result: j.Result}
	if j.State == Failed && len(j.Errors) > 0 {
		report.Error = j.Errors[len(j.Errors)-1].Text
	}
	return report
}
