package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/payload"
)

// A Sending is a checked signal for one run.
type Sending struct {
	ID     string
	Signal schema.Signal
	// Start, unless it is nil, is the run to enqueue if there is none. With Signal.Starts, it is also that for one which has ended.
	Start *schema.Template
}

// Send returns the draft of its write. If its request id has been used, the write does nothing.
func (q *Queue) Send(m Sending) kv.Write {
	w := payload.Of(q.DB).Draft(schema.NameSignal(m.ID), func(ctx context.Context, seal *payload.Sealer, commit []kv.Write) kv.Write {
		w, err := q.makeSend(ctx, seal, commit, m)
		seal.Fail(err)
		return w
	})
	w.Origin = q.DB.Origin()
	return w
}

func (q *Queue) makeSend(ctx context.Context, seal *payload.Sealer, commit []kv.Write, m Sending) (kv.Write, error) {
	s := m.Signal
	s.Sent = q.Now()
	to, err := q.Stored.ReadRecipient(ctx, q.DB.Reader().Gathered(), m.ID, s.Request)
	if err != nil {
		return kv.Write{}, err
	}
	seal.Basis = append(seal.Basis, to.Basis(&s)...)
	if to.Earlier.Request != "" {
		return schema.NameSignal(m.ID), checkRepeat(&to, &m)
	}

	kind, tenant := to.Kind, to.Tenant
	enqueued := q.Stored.FindEnqueued(commit, m.ID)
	starts := enqueued == nil && m.Start != nil && errors.Is(to.Err, kv.ErrNotFound) && !to.IsBetweenRuns
	switch {
	case enqueued != nil:
		kind, tenant = enqueued.Kind, enqueued.Tenant
	case starts:
		kind, tenant = m.Start.Kind, m.Start.Tenant
	default:
		err = checkRecipient(&to, &m)
	}
	if err == nil {
		err = q.checkDeclared(ctx, kind, &s)
	}
	if err != nil {
		return kv.Write{}, err
	}

	s.Payload = seal.Value(tenant, "the payload", s.Payload, payload.MaxOutput)
	switch {
	case starts:
		t := m.Start.Sealed(seal, nil)
		return to.StartAndSend(s, t, t.NewJob(s.Sent)), nil
	case s.Starts:
		return to.SendOrRestart(s, m.Start.Sealed(seal, nil)), nil
	}
	return to.Send(s), nil
}

// checkRepeat refuses a request id that other work has had.
func checkRepeat(to *schema.Recipient, m *Sending) error {
	if earlier := to.Earlier; earlier.Name != m.Signal.Name || earlier.Asks != m.Signal.Asks {
		return fmt.Errorf("%w: request %q was another signal or question, %q", schema.ErrIDTaken, earlier.Request, earlier.Name)
	}
	if to.Err == nil || to.IsBetweenRuns {
		return checkStart(to, m.Start)
	}
	return nil
}

func checkStart(to *schema.Recipient, start *schema.Template) error {
	switch {
	case start == nil:
		return nil
	case start.Tenant != to.Tenant:
		return fmt.Errorf("%w by a run of another tenant than the one to start", schema.ErrIDTaken)
	case start.Kind != to.Kind:
		return fmt.Errorf("%w by a job of kind %q", schema.ErrIDTaken, to.Kind)
	}
	return nil
}

func checkRecipient(to *schema.Recipient, m *Sending) error {
	switch {
	case to.IsBetweenRuns && !m.Signal.Starts:
		return fmt.Errorf("%w: it has ended", schema.ErrState)
	case to.Err != nil && !to.IsBetweenRuns:
		return to.Err
	case to.State.Final() && !m.Signal.Starts:
		return to.ErrEnded()
	case m.Signal.Starts && (to.Parent != nil || to.Batch != ""):
		return fmt.Errorf("%w: it is a run's child or a batch's member, so no other run can have its id; give NoReuse, or no Start", schema.ErrState)
	case to.OwesUndos():
		return fmt.Errorf("%w: it has %s and owes an undo, so no other run can have its id; retry it first", schema.ErrState, to.State)
	}
	return checkStart(to, m.Start)
}

// declared is what a process has lately read of workflows' messages.
type declared struct {
	mu     sync.Mutex
	byKind map[string]schema.Messages
	since  time.Time
}

// checkDeclared goes by what is up to a second old, unless that would refuse the signal.
func (q *Queue) checkDeclared(ctx context.Context, kind string, s *schema.Signal) error {
	d := process.Local[declared](q.DB.Process())
	d.mu.Lock()
	if time.Since(d.since) > time.Second {
		d.byKind = map[string]schema.Messages{}
		d.since = time.Now()
	}
	messages, isKnown := d.byKind[kind]
	d.mu.Unlock()
	if isKnown && len(messages.Signals)+len(messages.Questions) > 0 && messages.Check(kind, s) == nil {
		return nil
	}

	stored, _, err := q.DB.Reader().Gathered().Get(ctx, schema.MessagesKey(q.DB.Root(), kind))
	if err != nil {
		return err
	}
	messages, _, _ = kv.Decode[schema.Messages](stored) // a corrupt one declares nothing
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byKind[kind] = messages
	return messages.Check(kind, s)
}
