package workflowtest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// errCrashed ends an attempt after a step has been recorded.
var errCrashed = errors.New("workflowtest: the process has crashed")

// A journal is a [steps.Journal] in memory.
type journal struct {
	// These change only between attempts.
	now      stamp.Time
	failures map[string]error           // by step
	results  map[string]json.RawMessage // of children, by step

	mu    sync.Mutex
	steps map[string]schema.Step
	inbox schema.Inbox
	woken bool

	succeeded, failed []string
	committed         []store.Write
	added             label.Set
	children          []scheduler.Job
}

func newJournal(now stamp.Time) *journal {
	return &journal{now: now, failures: map[string]error{}, results: map[string]json.RawMessage{}, steps: map[string]schema.Step{}}
}

func (j *journal) Now() stamp.Time { return j.now }

func (j *journal) failureOf(step string) error { return j.failures[step] }

func (j *journal) ReadSteps(context.Context) ([]schema.Step, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Values(j.steps)), nil
}

func (j *journal) ReadInbox(context.Context) (schema.Inbox, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return schema.Inbox{Signals: slices.Clone(j.inbox.Signals), Revision: j.inbox.Revision}, nil
}

func (j *journal) Save(_ context.Context, e *steps.Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range e.Steps() {
		stored := *s
		stored.Writes++
		j.steps[s.Name] = stored
	}
	s := *e.Step
	j.committed = append(j.committed, e.Staged...)
	if e.Received != nil {
		j.inbox.Signals = slices.DeleteFunc(j.inbox.Signals, func(signal schema.Signal) bool { return signal.Key == e.Received.Key })
	}
	for _, child := range e.Children {
		t := child.Template
		j.children = append(j.children, scheduler.Job{Kind: t.Kind, Args: t.Args, Options: scheduler.Options{Queue: t.Queue, Tenant: t.Tenant, Labels: label.Map[scheduler.Labels](t.Labels)}})
	}
	switch {
	case s.State == schema.Succeeded:
		j.succeeded = append(j.succeeded, s.Name)
	case s.State == schema.Failed:
		j.failed = append(j.failed, s.Name)
	case s.Child != nil && (s.Kind != schema.BatchStep || s.Child.Closed):
		j.endChild(&s)
	}
	return errCrashed
}

// Open has nothing to do, since content is kept as it is.
func (j *journal) Open(_ context.Context, stored []byte) ([]byte, error) { return stored, nil }

// OpenOfChild is like Open.
func (j *journal) OpenOfChild(_ context.Context, stored []byte) ([]byte, error) { return stored, nil }

// Digest is like Open.
func (j *journal) Digest(_ context.Context, digest string) (string, error) { return digest, nil }

// endChild reports the end of a step's child, as the script has it.
func (j *journal) endChild(s *schema.Step) {
	report := schema.ChildReport{State: schema.Succeeded, Result: j.results[s.Name]}
	if err := j.failures[s.Name]; err != nil {
		report = schema.ChildReport{State: schema.Failed, Error: err.Error()}
	}
	if s.Kind == schema.BatchStep {
		batch := schema.BatchResult{Queue: s.Child.Queue, Name: s.Child.Name}
		batch.State = schema.BatchState(report.State)
		batch.Counted.Add(report.State, s.Child.Added)
		report.Result = kv.Encode("", batch, nil).Value
	}
	j.deliver(schema.Signal{Name: s.Child.Mailbox, Payload: kv.Encode("", report, nil).Value})
}

func (j *journal) deliver(signal schema.Signal) {
	j.inbox.Revision++
	signal.Key = strconv.FormatInt(j.inbox.Revision, 10)
	j.inbox.Signals = append(j.inbox.Signals, signal)
	j.woken = true
}

// ChildIsLive finds none, since children end as soon as they have started.
func (j *journal) ChildIsLive(context.Context, *schema.Step) (bool, error) { return false, nil }

// CancelChild is never called, for the same reason.
func (j *journal) CancelChild(context.Context, *schema.Step) error { return errors.ErrUnsupported }

// ReadJobs is only for a manual retry, which a script does not have.
func (j *journal) ReadJobs(context.Context, string, ...string) (map[string]*schema.FullJob, error) {
	return nil, errors.ErrUnsupported
}

// RetryMembers is like ReadJobs.
func (j *journal) RetryMembers(context.Context, *schema.Step) error { return errors.ErrUnsupported }

// waiting returns the names of the steps that have no outcome.
func (j *journal) waiting() (names []string) {
	for name, s := range j.steps {
		if s.State == schema.Pending {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Fence implements [handler.Committer].
func (j *journal) Fence() store.Write { return kv.Hide[store.Write](kv.Write{Verb: "fence of run"}) }

// Commit implements [handler.Committer]. A run has no way to call it.
func (j *journal) Commit(context.Context, json.RawMessage, []store.Write) (int64, error) {
	return 0, errors.ErrUnsupported
}

// SaveLabels implements [handler.Committer].
func (j *journal) SaveLabels(_ context.Context, added label.Set) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.added = added
	return nil
}

// CheckSize implements [handler.Committer], as for a store that has a place for large payloads.
func (j *journal) CheckSize(what string, size, _ int) error {
	return check.Size(what, size, payload.MaxSize)
}
