package workflowtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// errCrashed ends an attempt after a step has been recorded.
var errCrashed = errors.New("workflowtest: the process has crashed")

// A journal is a [steps.Journal] in memory.
type journal struct {
	// These change only between attempts.
	now    stamp.Time
	script script

	mu    sync.Mutex
	steps map[string]schema.Step
	inbox schema.Inbox
	woken bool

	succeeded, failed []string
	committed         []store.Write
	added             label.Set
	children          []scheduler.Job
	states            []json.RawMessage
	stream            schema.StreamHead
	chunks            []scheduler.Chunk[json.RawMessage]
	answers           []Answer // whose place is the request's id
}

func newJournal(now stamp.Time) *journal {
	return &journal{now: now, script: script{}, steps: map[string]schema.Step{}}
}

func (j *journal) Now() stamp.Time { return j.now }

// intercept is [steps.Config.Intercept].
func (j *journal) intercept(step string) (json.RawMessage, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if failure := j.script.use(step, failEvent); failure != nil {
		return nil, failure.err
	}
	if stub := j.script.use(step, stubEvent); stub != nil {
		return stub.result, nil
	}
	return nil, nil
}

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
	j.take(e.Received)
	j.publish(e.State)
	if e.Question != nil {
		j.take(e.Question)
		j.answer(e.Question, s.Result, e.Refusal)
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

// take removes a signal, which can be nil, from the inbox.
func (j *journal) take(taken *schema.Signal) {
	j.inbox.Signals = slices.DeleteFunc(j.inbox.Signals, func(s schema.Signal) bool { return taken != nil && s.Key == taken.Key })
}

func (j *journal) publish(state json.RawMessage) {
	if state != nil && !bytes.Equal(state, j.state()) {
		j.states = append(j.states, state)
	}
}

func (j *journal) state() json.RawMessage {
	if len(j.states) == 0 {
		return nil
	}
	return j.states[len(j.states)-1]
}

func (j *journal) answer(question *schema.Signal, value json.RawMessage, refusal string) {
	place, _ := strconv.Atoi(question.Request) // [Ask] has made it
	switch a := &j.answers[place]; {
	case !errors.Is(a.Err, workflow.ErrUnanswered):
	case refusal != "":
		a.Err = &workflow.RefusedError{Reason: refusal}
	default:
		a.Value = value
		a.Err = nil
	}
}

// ForgetRequests keeps them all.
func (j *journal) ForgetRequests(context.Context) error { return nil }

// Open has nothing to do, since content is kept as it is.
func (j *journal) Open(_ context.Context, stored []byte) ([]byte, error) { return stored, nil }

// OpenOfChild is like Open.
func (j *journal) OpenOfChild(_ context.Context, stored []byte) ([]byte, error) { return stored, nil }

// Digest is like Open.
func (j *journal) Digest(_ context.Context, digest string) (string, error) { return digest, nil }

// endChild reports the end of a step's child, as the script has it.
func (j *journal) endChild(s *schema.Step) {
	report := schema.ChildReport{State: schema.Succeeded}
	failure := j.script.use(s.Name, failEvent)
	if s.Kind == schema.BatchStep {
		report = j.endBatch(s, failure != nil)
	} else if given := cmp.Or(j.script.use(s.Name, childEvent), j.script.use(s.Name, stubEvent)); given != nil {
		report.Result = given.result
	}
	if failure != nil {
		report.State = schema.Failed
		report.Error = failure.err.Error()
	}
	payload, _ := lossless.Encode(report, nil) // the library's own types can always be written
	j.deliver(schema.Signal{Name: s.Child.Mailbox, Payload: payload})
}

func (j *journal) endBatch(s *schema.Step, allFail bool) schema.ChildReport {
	failed := 0
	if given := j.script.use(s.Name, batchEvent); given != nil {
		failed = min(given.failed, s.Child.Added)
		given.isUsed = failed == given.failed
	}
	if allFail {
		failed = s.Child.Added
	}
	report := schema.ChildReport{State: schema.Succeeded}
	if failed > 0 || allFail {
		report = schema.ChildReport{State: schema.Failed, Error: fmt.Sprintf("%d of its jobs did not succeed", failed)}
	}
	batch := schema.BatchResult{Queue: s.Child.Queue, Name: s.Child.Name}
	batch.State = schema.BatchState(report.State)
	batch.Counted.Add(schema.Failed, failed)
	batch.Counted.Add(schema.Succeeded, s.Child.Added-failed)
	report.Result, _ = lossless.Encode(batch, nil) // the library's own types can always be written
	return report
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

func (j *journal) unread() (names []string) {
	for _, s := range j.inbox.Signals {
		if !strings.HasPrefix(s.Name, schema.Reserved) {
			names = append(names, s.Name)
		}
	}
	return names
}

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

// Commit implements [handler.Committer]. A run calls it only for its state.
func (j *journal) Commit(_ context.Context, state json.RawMessage, _ []store.Write) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.publish(state)
	return 0, nil
}

// SaveChunks implements [handler.Committer].
func (j *journal) SaveChunks(_ context.Context, next schema.Append) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stream = next.Head
	for _, c := range next.Chunks {
		j.chunks = append(j.chunks, scheduler.Chunk[json.RawMessage]{Number: c.Number, Step: c.Step, Attempt: c.Attempt, Value: c.Data, DropFrom: c.Drop})
	}
	return nil
}

// HandOff implements [handler.Committer]. A run has no way to call it.
func (j *journal) HandOff(context.Context, time.Duration) (string, error) {
	return "", errors.ErrUnsupported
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
