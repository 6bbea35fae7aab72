// Package gateway is the service's front end for remote workers. For each connection it runs an ordinary worker, whose handlers pass
// their jobs on: so the fences, the retries and the steps of workflows are those of Go.
//
// The worker's heartbeat governs its sessions. Once a connection has ended or fallen silent, their leases are revoked, and nothing that
// the worker sends can reach them again. Silence is measured by this node's monotonic clock.
package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service"
)

// startGrace is how long a connection waits for Run to be called. A program starts that beside its server, and either can be first.
const startGrace = 2 * time.Second

// A Gateway takes connections while it runs.
type Gateway struct {
	service     *service.Service
	db          *kv.DB
	connections sync.WaitGroup
	started     chan struct{} // closed by the first Run

	mu      sync.Mutex
	running context.Context // that of the last Run
	isOpen  bool
}

// New returns the gateway of a service.
func New(s *service.Service) *Gateway {
	return &Gateway{service: s, db: (*kv.DB)(s.Store), started: make(chan struct{})}
}

// Run takes workers until ctx ends. It then tells them to move to another node, and returns once their jobs have drained.
func (g *Gateway) Run(ctx context.Context) {
	g.mu.Lock()
	if g.running == nil {
		close(g.started)
	}
	g.running = ctx
	g.isOpen = true
	g.mu.Unlock()

	<-ctx.Done()
	g.mu.Lock()
	g.isOpen = false
	g.mu.Unlock()
	g.connections.Wait()
}

// enter counts a connection, and returns the context of the run that waits for it. That is nil if there is none.
func (g *Gateway) enter() context.Context {
	select {
	case <-g.started:
	case <-time.After(startGrace):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isOpen {
		return nil
	}
	g.connections.Add(1)
	return g.running
}

// Serve carries one connection, of a caller whom a front end has identified.
func (g *Gateway) Serve(w http.ResponseWriter, r *http.Request, admitted service.Request) error {
	if r.Header.Get("Upgrade") == "" {
		return &api.Error{Code: api.Invalid, Message: "this route is a WebSocket: a proxy in front of it must pass on the headers Upgrade and Connection"}
	}
	running := g.enter()
	if running == nil {
		return &api.Error{Code: api.Unavailable, Message: "this node takes no workers now: it is starting or stopping, or its handler's Run has not been called"}
	}
	defer g.connections.Done()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	ctx := context.WithoutCancel(r.Context())
	newConnection(running, g, wire.NewLink(ctx, socket, g.db.Process().Leases.TTL())).serve(admitted)
	return nil
}
