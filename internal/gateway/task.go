package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// stopWait is how long a stop waits for a function that it has interrupted. The job is then handed back all the same, since the
// stop may be the node's, and no fault of the job's.
const stopWait = 2 * time.Second

// A task is one function that the worker runs: a job's handler, a workflow's function, or that of a step.
type task struct {
	*connection
	id      int64
	hasMail wake.Signal
	inbox   []*message // under the connection's mutex
}

func (c *connection) newTask() *task {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTask++
	t := &task{connection: c, id: c.lastTask, hasMail: wake.New()}
	c.tasks[t.id] = t
	return t
}

func (t *task) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.tasks, t.id)
	for _, m := range t.inbox {
		t.unhandled.Release(m.weight)
	}
}

// take returns the next message, or nil.
func (t *task) take() *message {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.inbox) == 0 {
		return nil
	}
	m := t.inbox[0]
	t.inbox[0] = nil
	t.inbox = t.inbox[1:]
	t.unhandled.Release(m.weight)
	return m
}

func (t *task) send(ctx context.Context, o wire.Order) error {
	o.Task = t.id
	return t.link.Send(ctx, wire.Line(o))
}

func (t *task) sendNow(o wire.Order) {
	o.Task = t.id
	t.link.SendNow(wire.Line(o))
}

// An effects carries out what the function of a job or a step asks for while it runs.
type effects interface {
	apply(ctx context.Context, m *message) (json.RawMessage, error)
}

// perform has the worker run the function of a job or a step, and returns its result and what it has staged. As in Go, a function whose
// context has ended keeps its slot until it returns.
func (c *connection) perform(ctx context.Context, start wire.Order, e effects) (json.RawMessage, []store.Write, error) {
	t := c.newTask()
	defer t.close()
	if err := t.send(ctx, start); err != nil {
		return nil, nil, t.awaitEnd(ctx, err)
	}
	done, err := t.serve(ctx, e)
	switch {
	case err != nil:
		return nil, nil, err
	case done.mistake != nil:
		return nil, nil, scheduler.Permanent(done.mistake)
	case done.Failure != nil:
		return nil, nil, done.Failure.Err()
	case len(done.Writes) == 0:
		return done.Value, nil, nil
	}
	writes, err := c.writes(done.Writes)
	if err != nil {
		return nil, nil, fmt.Errorf("the staged writes were refused: %w", err)
	}
	return done.Value, writes, nil
}

// awaitEnd is for a task that the link has failed. Its attempt is about to be lost, and must not be recorded as failed before that.
func (t *task) awaitEnd(ctx context.Context, err error) error {
	<-ctx.Done()
	return err
}

// serve returns the task's last message.
func (t *task) serve(ctx context.Context, e effects) (done *message, _ error) {
	var unheard error // the failure of a message that asked for no reply
	ending := ctx.Done()
	var late <-chan time.Time
	for {
		m := t.take()
		if m != nil && m.Type == wire.Done {
			return m, unheard
		}
		if m != nil {
			unheard = cmp.Or(unheard, t.carryOut(ctx, m, e))
			continue
		}
		select {
		case <-t.hasMail:
		case <-ending:
			ending = nil
			reason := wire.ReasonOf(context.Cause(ctx))
			t.sendNow(wire.Order{Type: wire.Cancel, Reason: reason})
			if reason == wire.Stopping {
				late = time.After(stopWait)
			}
		case <-late:
			return nil, context.Cause(ctx)
		case <-t.alive.Done():
			return nil, context.Cause(t.alive)
		}
	}
}

// carryOut returns only the failure that it cannot reply with.
func (t *task) carryOut(ctx context.Context, m *message, e effects) error {
	var value json.RawMessage
	err := m.mistake
	if err == nil {
		value, err = e.apply(ctx, m)
	}
	if m.Request == 0 {
		return err
	}
	reply := wire.Order{Type: wire.Reply, Request: m.Request, Value: value}
	if err != nil {
		reply.Error = api.ErrorOf(err)
	}
	_ = t.send(t.alive, reply) // the connection is over
	return nil
}

// writes converts them even if the attempt's context has ended, as a handler in Go can still stage its own then.
func (c *connection) writes(given []api.Write) ([]store.Write, error) {
	return c.worker.Writes(c.alive, given)
}

var levels = []string{"", "debug", "info", "warn", "error"}

// addLine writes to the job's log alone. The node's own is not the worker's to fill.
func addLine(call *handler.Call, step string, m *message) error {
	if !slices.Contains(levels, m.Level) {
		return check.Invalid(fmt.Errorf("the level of a line is %.40q, and must be one of %q", m.Level, levels))
	}
	call.AddLine(schema.LogLine{At: stamp.Now(), Level: m.Level, Step: step, Text: m.Text})
	return nil
}

func errNotHere(m *message, where string) error {
	return check.Invalid(fmt.Errorf("a message of the type %.40q has no place in %s", m.Type, where))
}
