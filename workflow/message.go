package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
)

// SendOptions say how a signal or a question is sent. Of several, a later one wins where it is not zero.
type SendOptions struct {
	// RequestID has it sent only once, however often the call is repeated. A run remembers at least its last 1,000 ids, also
	// when it continues and when the next run takes its id, for as long as its own id stays taken.
	RequestID string

	// Start is the run to enqueue under the recipient's id, in the same commit, if there is none: give the workflow's Job.
	//
	// If the run has ended, or ends without receiving this message, a new one starts under its id, and gets the message. The earlier
	// run is then only in the archive. A message that has itself started a run is passed on again only after a cancel.
	Start *scheduler.Job
	// NoReuse has Start used only if there is no run. One that has ended then refuses the message, as it does without Start.
	NoReuse bool
}

// A Message is a signal with its run and its payload, as for the Signal of an outbox in package postgres.
type Message struct {
	// Queue is the default one if it is empty.
	Queue, ID string
	Signal    string
	Payload   json.RawMessage
	SendOptions

	err error
}

func newMessage[T any](queue, id, name string, value T, options []SendOptions) Message {
	m := Message{Queue: queue, ID: id, Signal: name}
	m.Payload, m.err = handler.EncodeOutput("the payload", value, payload.MaxSize)
	for _, o := range options {
		m.SendOptions = SendOptions{RequestID: cmp.Or(o.RequestID, m.RequestID), Start: cmp.Or(o.Start, m.Start), NoReuse: o.NoReuse || m.NoReuse}
	}
	return m
}

func checkSignalName(name string) error {
	if strings.HasPrefix(name, schema.Reserved) {
		return check.Invalid(fmt.Errorf("the signal's name starts with %q, which is reserved", schema.Reserved))
	}
	return check.Name("the signal's name", name)
}

// Validate returns what is wrong with the message itself.
func (m Message) Validate() error {
	_, err := m.sending(false)
	return err
}

func (m Message) sending(asks bool) (engine.Sending, error) {
	start, badStart := m.template()
	err := errors.Join(
		m.err,
		check.OptionalName("Queue", m.Queue),
		check.Between("the length of the run's id", len(m.ID), 1, 2*check.MaxName),
		checkSignalName(m.Signal),
		check.Size("Payload", len(m.Payload), payload.MaxSize),
		check.OptionalName("RequestID", m.RequestID),
		badStart)
	signal := schema.Signal{Name: m.Signal, Payload: m.Payload, Request: m.RequestID, Asks: asks, Starts: start != nil && !m.NoReuse}
	if start != nil {
		signal.Seed = kv.Nonce()
		if origin := kv.Reveal(*m.Start); origin != nil {
			signal.Seed = schema.Seed{Queue: start.Queue, ID: m.ID, Enqueued: origin.Enqueued}.Derive(origin.ID)
		}
	}
	return engine.Sending{ID: m.ID, Signal: signal, Start: start}, err
}

// template is that of the run to start, or nil.
func (m Message) template() (*schema.Template, error) {
	if m.Start == nil && m.NoReuse {
		return nil, check.Refuse("NoReuse is set without Start")
	}
	if m.Start == nil {
		return nil, nil
	}
	queue := cmp.Or(m.Queue, scheduler.DefaultQueue)
	job := *m.Start
	switch {
	case cmp.Or(job.Queue, queue) != queue || cmp.Or(job.ID, m.ID) != m.ID:
		return nil, check.Invalid(fmt.Errorf("the run to start has another queue or id than the one that is sent to: %q and %q", job.Queue, job.ID))
	case job.Batch != "" || job.UniqueKey != "" || job.UniqueArgs || job.Debounce != 0:
		return nil, check.Refuse("the run to start cannot be in a batch, unique or debounced")
	}
	var t schema.Template
	data, err := job.With(scheduler.Options{Queue: queue, ID: m.ID, Workflow: true}).Encode()
	if err == nil {
		err = lossless.Unmarshal(data, &t)
	}
	if err != nil {
		return nil, fmt.Errorf("the run to start: %w", err)
	}
	return &t, nil
}

func (m Message) write(run scheduler.JobRef, asks bool) kv.Write {
	q, badRef := open(run)
	sending, err := m.sending(asks)
	w := schema.NameSignal(m.ID)
	w.Err = cmp.Or(badRef, err)
	if w.Err == nil {
		w = q.Send(sending)
	}
	w.Subject = m
	return w
}

func (m Message) send(ctx context.Context, run scheduler.JobRef, asks bool) error {
	w := m.write(run, asks)
	if w.Err != nil {
		return fmt.Errorf("%s: %w", w, w.Err)
	}
	q := kv.Reveal(run).Queue
	_, err := q.DB.Committer().Commit(ctx, w)
	if errors.Is(err, kv.ErrNotFound) {
		if archived, gone := q.Load(ctx, run.ID, 0); gone == nil && archived.State.Final() {
			return fmt.Errorf("%s: %w", w, archived.ErrEnded())
		}
	}
	return err
}
