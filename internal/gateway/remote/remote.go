// Package remote is the worker's end of the gateway's protocol, for "tenure work --server". It works one kind of job, with a handler
// that commits nothing itself.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/service/address"
	"github.com/tenure/tenure/scheduler"
)

// dialWait bounds the time until a node has said its terms.
const dialWait = 10 * time.Second

// A Worker keeps a connection to some node. It can run once.
type Worker struct {
	address.Address
	Transport http.RoundTripper
	Hello     api.WorkerHello
	Handle    scheduler.Handler[json.RawMessage]
	Log       *zap.Logger
	// Welcomed is called each time that a node has let it in.
	Welcomed func(node string)

	slots       *slots
	connections sync.WaitGroup
	isConnected atomic.Bool
}

// IsConnected reports whether a node can give it jobs.
func (w *Worker) IsConnected() bool { return w.isConnected.Load() }

// Run works until ctx ends, and returns once its jobs have drained. It fails early only if a node refuses its key or its hello.
func (w *Worker) Run(ctx context.Context) error {
	w.slots = newSlots(w.Hello.Capacity)
	ctx, stop := context.WithCancel(ctx)
	defer w.connections.Wait()
	defer stop()
	var pace backoff.Loop
	var lastProblem string
	for try := 0; ; try++ {
		server := w.Servers[try%len(w.Servers)]
		c, err := w.connect(ctx, server)
		if err == nil {
			pace.Reset()
			lastProblem = ""
			err = w.use(ctx, c)
		} else if slices.Contains([]api.Code{api.Unauthenticated, api.Forbidden, api.Invalid}, api.CodeOf(err)) {
			return fmt.Errorf("%s refuses this worker: %w", server, err)
		}
		if err != nil && ctx.Err() == nil && err.Error() != lastProblem {
			lastProblem = err.Error()
			w.Log.Warn("no jobs come until the worker has reconnected, which it keeps trying", zap.Stringer("server", server), zap.Error(err))
		}
		if !pace.Wait(ctx) {
			return nil
		}
	}
}

// use returns once the connection brings no more jobs. It may still be draining then.
func (w *Worker) use(ctx context.Context, c *connection) error {
	w.isConnected.Store(true)
	defer w.isConnected.Store(false)
	w.Welcomed(c.terms.Node)
	w.slots.follow(c)
	w.connections.Go(func() { c.serve(ctx) })
	select {
	case <-c.moved:
		return nil
	case <-ctx.Done():
		return nil
	case <-c.link.Context().Done():
		return context.Cause(c.link.Context())
	}
}

func (w *Worker) connect(ctx context.Context, server *url.URL) (*connection, error) {
	dialing, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	client := &http.Client{Transport: w.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	options := &websocket.DialOptions{HTTPClient: client, HTTPHeader: http.Header{"Authorization": {strings.TrimSpace("Bearer " + w.Key)}}}
	socket, answer, err := websocket.Dial(dialing, server.JoinPath("api", api.WorkersConnect.Name).String(), options) //nolint:bodyclose // Dial does
	if err != nil {
		return nil, refusalOf(answer, err)
	}
	c := newConnection(w, wire.NewLink(context.WithoutCancel(ctx), socket, dialWait))
	defer context.AfterFunc(ctx, func() { c.link.Abort(context.Cause(ctx)) })()
	hello := w.Hello
	hello.Busy = w.slots.busy(c)
	err = socket.Write(dialing, websocket.MessageBinary, wire.Line(hello))
	if err == nil {
		err = c.awaitWelcome()
	}
	if err != nil {
		c.link.Abort(err)
	}
	return c, err
}

// refusalOf prefers what the node has said.
func refusalOf(answer *http.Response, err error) error {
	if answer == nil || answer.Body == nil {
		return err
	}
	var refusal api.Error
	body, unread := io.ReadAll(answer.Body) // Dial keeps only its start
	if errors.Join(unread, json.Unmarshal(body, &refusal)) != nil || refusal.Code == "" {
		return err
	}
	return &refusal
}
