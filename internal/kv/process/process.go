// Package process holds what everything on one store shares within a process: its name,
// logger, telemetry and leases, and a lifetime that ends when the store is closed.
package process

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/lease"
)

// A Process is the services of one open store. Its fields never change. The zero value
// stands for a store that was never opened, and [Process.Err] says so.
type Process struct {
	Node      string
	Log       *zap.Logger
	Slog      *slog.Logger // the same, for handlers
	Telemetry *telemetry.Recorder
	Leases    *lease.Keeper
	// Timeout bounds each call to etcd.
	Timeout time.Duration

	ctx    context.Context
	cancel func(reason error)
	full   wake.Signal
	locals sync.Map

	mu    sync.Mutex // orders Hold before the wait in Close
	holds sync.WaitGroup
}

// Start begins the lifetime of a process whose fields are set. It also ends if the client
// is closed.
func (p *Process) Start(client *clientv3.Client) {
	p.ctx, p.cancel = rpc.Lifetime(client, "store")
	p.full = wake.New()
}

// Context ends when the store is closed.
func (p *Process) Context() context.Context { return p.ctx }

// Err says why the store cannot be used, if it is closed or was never opened.
func (p *Process) Err() error {
	if p.ctx == nil {
		return check.Refuse("the store is nil or was not opened")
	}
	return context.Cause(p.ctx)
}

// Hold makes [Process.Close] wait until release is called. The holder must call release
// once the process's context has ended, if not before.
func (p *Process) Hold() (release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.Err(); err != nil {
		return nil, err
	}
	p.holds.Add(1)
	return p.holds.Done, nil
}

// Go runs a goroutine that [Process.Close] waits for. Call it only while opening the store.
func (p *Process) Go(run func()) { p.holds.Go(run) }

// Stop ends the context and revokes the leases. It waits for nothing, so the store's own
// goroutines can call it.
func (p *Process) Stop(reason error) error {
	p.mu.Lock()
	p.cancel(reason)
	p.mu.Unlock()
	return p.Leases.Close()
}

// Close is [Process.Stop], and waits for every holder.
func (p *Process) Close() error {
	err := errors.Join(p.Stop(nil), p.Telemetry.Close())
	p.holds.Wait()
	return err
}

// NoteIfFull raises [Process.Full] if err says that etcd is at its quota. Work that a full
// etcd stops only tries again, so the store logs the cause once, on behalf of all of it.
func (p *Process) NoteIfFull(err error) {
	if errors.Is(err, rpc.ErrNoSpace) {
		p.full.Raise()
	}
}

// Full is raised when some call has found etcd at its quota.
func (p *Process) Full() <-chan struct{} { return p.full }

// Local returns the process's one value of type T, zero at first. It lets a package keep
// state for each store without a global variable.
func Local[T any](p *Process) *T {
	stored, ok := p.locals.Load(reflect.TypeFor[T]())
	if !ok {
		stored, _ = p.locals.LoadOrStore(reflect.TypeFor[T](), new(T))
	}
	local, _ := stored.(*T)
	return local
}
