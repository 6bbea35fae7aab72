package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unicode/utf8"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

const (
	// maxUnhandled is the bytes of a worker's messages that may wait for their tasks. The connection is not read beyond that.
	maxUnhandled = wire.MaxLine + 16<<20
	// messageOverhead is what each counts for beside its bytes.
	messageOverhead = 1 << 10
	// shortLine is the bytes up to which a message is first given to the fast parser, which does not bound nesting.
	shortLine = 4 << 10
	// closeWait is how long the last lines may take.
	closeWait = time.Second
)

// A connection is one remote worker.
type connection struct {
	*Gateway
	link      *wire.Link
	running   context.Context // ends when the node stops
	worker    *service.Worker
	unhandled *semaphore.Weighted
	// alive ends when the worker is gone, and its attempts with it.
	alive context.Context
	lose  context.CancelCauseFunc
	parts sync.WaitGroup

	mu       sync.Mutex
	tasks    map[int64]*task
	lastTask int64
}

func newConnection(running context.Context, g *Gateway, link *wire.Link) *connection {
	c := &connection{Gateway: g, link: link, running: running, unhandled: semaphore.NewWeighted(maxUnhandled), tasks: map[int64]*task{}}
	c.alive, c.lose = context.WithCancelCause(context.Background())
	return c
}

// serve returns once the connection is over, and all that it has started.
func (c *connection) serve(admitted service.Request) {
	written := make(chan struct{})
	c.parts.Go(func() {
		defer close(written)
		c.link.Write()
	})
	admitted.Decode = c.readHello
	if err := c.service.Work(c.link.Context(), admitted, c.work); err != nil {
		c.link.SendNow(wire.Line(wire.Order{Type: wire.Refused, Error: api.ErrorOf(err)}))
	}
	c.lose(fmt.Errorf("%w: the connection is over", kv.ErrFenced))
	c.link.Close()
	select {
	case <-written:
	case <-time.After(closeWait):
	}
	c.link.Abort(nil)
	c.parts.Wait()
}

// readHello looks at the version first, since another one may have other keys.
func (c *connection) readHello(into reflect.Value) error {
	defer context.AfterFunc(c.running, func() { c.link.Abort(scheduler.ErrStopping) })()
	late := time.AfterFunc(c.db.Process().Leases.TTL(), func() { c.link.Abort(wire.ErrSilent) })
	defer late.Stop()
	line, err := c.link.Receive(api.MaxBody)
	if err != nil {
		return err
	}
	var hello struct {
		Protocol int `json:"protocol"`
	}
	if json.Unmarshal(line, &hello) == nil && hello.Protocol != wire.Version {
		return check.Invalid(fmt.Errorf("the worker speaks version %d of the protocol, and this node version %d: upgrade the older one", hello.Protocol, wire.Version))
	}
	return field.Decode(line, into)
}

// work runs the worker's scheduler until the worker or the node stops. ctx ends with the link, and with the worker's key.
func (c *connection) work(ctx context.Context, w *service.Worker) error {
	c.worker = w
	patient, hurry := context.WithCancel(c.alive)
	defer hurry()
	jobs, err := w.NewScheduler(c.alive, patient)
	for _, kind := range w.Kinds {
		if err == nil {
			err = c.handle(jobs, kind)
		}
	}
	if err != nil {
		return err
	}
	proc := c.db.Process()
	defer proc.Telemetry.TrackRemoteWorker()()
	c.link.SendNow(wire.Line(wire.Order{Type: wire.Welcome, Terms: c.terms(ctx)}))

	working, stop := context.WithCancel(c.alive)
	defer stop()
	defer context.AfterFunc(ctx, func() { c.giveUp(context.Cause(ctx)) })()
	c.parts.Go(func() { c.giveUp(c.receive(stop)) })
	c.parts.Go(func() { c.moveAtStop(stop, hurry) })
	err = jobs.Run(working)
	if cause := context.Cause(c.alive); cause != nil {
		proc.Log.Warn("a remote worker is gone, and its running jobs count as lost", zap.String("worker", w.Name), zap.Error(cause))
		return cause
	}
	if errors.Is(err, scheduler.ErrStuck) {
		return nil
	}
	return err
}

func (c *connection) terms(ctx context.Context) *wire.Terms {
	proc := c.db.Process()
	terms := &wire.Terms{Node: proc.Node, PatienceMS: proc.Leases.TTL().Milliseconds(), MaxResult: payload.MaxSize}
	if payload.Of(c.db).CheckSize(ctx, "a result", payload.MaxSize, payload.MaxOutput) != nil {
		terms.MaxResult = payload.MaxOutput
	}
	return terms
}

// giveUp fences the worker off.
func (c *connection) giveUp(cause error) {
	failure := api.ErrorOf(cause)
	if failure.Code == api.Internal {
		failure.Code = api.Unavailable
	}
	c.lose(fmt.Errorf("%w: %w", kv.ErrFenced, failure))
}

// moveAtStop sends the worker to another node when this one stops. Its jobs here then get no longer than the node's own.
func (c *connection) moveAtStop(stop, hurry func()) {
	select {
	case <-c.alive.Done():
		return
	case <-c.running.Done():
	}
	c.link.SendNow(wire.Line(wire.Order{Type: wire.Move}))
	stop()
	backoff.Sleep(c.alive, kv.Reveal(c.service.Jobs).Grace)
	hurry()
}

// receive hands each message to its task, until the connection fails.
func (c *connection) receive(stop func()) error {
	for {
		line, err := c.link.Receive(wire.MaxLine)
		if err != nil {
			return err
		}
		m, err := decode(line)
		if err != nil {
			return err
		}
		switch m.Type {
		case wire.Stop:
			stop()
			continue
		case wire.Busy:
			c.worker.Slots.SetBusy(m.Count)
			continue
		}
		if err := c.unhandled.Acquire(c.link.Context(), m.weight); err != nil {
			return context.Cause(c.link.Context())
		}
		c.deliver(m)
	}
}

// A message is one of the worker's, as it has been read.
type message struct {
	wire.Message
	// mistake says why it cannot be carried out. It has only its envelope then.
	mistake error
	weight  int64
}

// decode fails only for a line that names no task. Any other mistake may be that of one handler, and must not cost the others their jobs.
func decode(line []byte) (*message, error) {
	m := &message{weight: int64(len(line)) + messageOverhead}
	if len(line) <= shortLine && utf8.Valid(line) && lossless.ParseOwn(line, &m.Message) {
		return m, nil
	}
	m.Message = wire.Message{}
	m.mistake = field.Decode(line, reflect.ValueOf(&m.Message).Elem())
	if m.mistake == nil {
		return m, nil
	}
	m.Message = wire.Message{}
	if json.Unmarshal(line, &m.Envelope) != nil || m.Task == 0 {
		return nil, fmt.Errorf("a message is not of the protocol: %w", m.mistake)
	}
	return m, nil
}

// deliver drops a message whose task is over.
func (c *connection) deliver(m *message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tasks[m.Task]
	if t == nil {
		c.unhandled.Release(m.weight)
		return
	}
	t.inbox = append(t.inbox, m)
	t.hasMail.Raise()
}
