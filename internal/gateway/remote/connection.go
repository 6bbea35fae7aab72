package remote

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
)

// A connection is one to a gateway, with the jobs that have come by it.
type connection struct {
	*Worker
	link  *wire.Link
	terms wire.Terms
	moved chan struct{} // closed once the node is stopping
	parts sync.WaitGroup

	mu      sync.Mutex
	cancels map[int64]context.CancelFunc // by task
}

func newConnection(w *Worker, link *wire.Link) *connection {
	return &connection{Worker: w, link: link, moved: make(chan struct{}), cancels: map[int64]context.CancelFunc{}}
}

func (c *connection) receive() (o wire.Order, _ error) {
	line, err := c.link.Receive(wire.MaxLine)
	if err == nil {
		err = json.Unmarshal(line, &o)
	}
	if err == nil && o.Type == wire.Refused && o.Error != nil {
		err = o.Error
	}
	return o, err
}

func (c *connection) awaitWelcome() error {
	o, err := c.receive()
	if err != nil {
		return err
	}
	if o.Terms == nil || o.Terms.PatienceMS <= 0 {
		return errors.New("it does not answer as Tenure does")
	}
	c.terms = *o.Terms
	c.link.SetPatience(time.Duration(c.terms.PatienceMS) * time.Millisecond * 9 / 10) // so that handlers end before their jobs move on
	return nil
}

// serve returns once the gateway has closed the connection, and every handler has returned. The end of ctx asks for that.
func (c *connection) serve(ctx context.Context) {
	defer c.parts.Wait()
	defer context.AfterFunc(ctx, func() { c.link.SendNow(wire.Line(wire.Message{Envelope: wire.Envelope{Type: wire.Stop}})) })()
	c.parts.Go(c.link.Write)
	noteMove := sync.OnceFunc(func() { close(c.moved) })
	for {
		o, err := c.receive()
		switch {
		case err != nil:
			c.link.Abort(err)
			return
		case o.Type == wire.Move:
			noteMove()
		case o.Type == wire.Cancel:
			c.cancel(o.Task)
		case o.Type == wire.StartJob && o.Job != nil:
			c.start(o)
		}
	}
}

func (c *connection) cancel(task int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.cancels[task]; cancel != nil {
		cancel()
		delete(c.cancels, task)
	}
}

func (c *connection) start(o wire.Order) {
	ctx, cancel := context.WithCancel(telemetry.Resume(c.link.Context(), strings.TrimSpace(o.Job.Traceparent+" "+o.Job.Tracestate)))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancels[o.Task] = cancel
	c.parts.Go(func() {
		defer c.cancel(o.Task)
		call := c.newCall(o)
		err := c.callHandler(ctx, call)
		call.EndLog()
		call.Logged()
		done := wire.Message{Envelope: wire.Envelope{Type: wire.Done, Task: o.Task}, Value: call.Output().Result}
		if err != nil {
			done.Failure = wire.FailureOf(err)
		}
		c.send(done)
	})
}

func (c *connection) callHandler(ctx context.Context, call *handler.Call) error {
	return c.slots.use(ctx, c, func() error {
		return callback.Catch(func() error { return c.Handle(ctx, new(kv.Hide[scheduler.Attempt](call)), call.Args) })
	})
}
func (c *connection) send(m wire.Message) {
	_ = c.link.Send(c.link.Context(), wire.Line(m)) // the attempt is lost with the link
}

func (c *connection) newCall(o wire.Order) *handler.Call {
	call := &handler.Call{
		Args:        o.Value,
		ID:          o.Job.ID,
		Kind:        o.Job.Kind,
		Queue:       o.Job.Queue,
		Schedule:    o.Job.Schedule,
		Tenant:      o.Job.Tenant,
		Batch:       o.Job.Batch,
		Number:      o.Job.Attempt,
		Token:       o.Job.Token,
		ScheduledAt: o.Job.ScheduledAt,
		Committer:   sizeLimit{most: c.terms.MaxResult},
	}
	call.Logged = func() {
		var log schema.AttemptLog
		call.Edit(func(output *handler.Output) { log, output.Log = output.Log, log })
		for _, line := range slices.Concat(log.Start, log.End) {
			c.send(wire.Message{Envelope: wire.Envelope{Type: wire.Log, Task: o.Task}, Level: line.Level, Text: line.Text})
		}
	}
	return call
}

// A sizeLimit is all the committer that a handler needs which only sets a result.
type sizeLimit struct {
	handler.Committer
	most int
}

func (l sizeLimit) CheckSize(what string, size, inline int) error {
	if size > l.most && l.most < payload.MaxSize {
		return payload.ErrWithoutBlobs(what, size, inline)
	}
	return check.Size(what, size, l.most)
}
