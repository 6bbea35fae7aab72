package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/worker"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/internal/service/kinds"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// The limits of one remote worker.
const (
	maxWorkerCapacity = 10_000
	maxWorkerKinds    = 1000
	maxWorkerQueues   = 100
	maxWorkerGrace    = 24 * time.Hour
)

// A Worker is a remote one that has been let in. It holds all that the worker does to the scope of its key.
type Worker struct {
	api.WorkerHello
	// Slots is told when its Busy changes.
	Slots   *worker.RemoteSlots
	service *Service
	caller  auth.Caller
}

// Work lets a remote worker in, and calls serve. The context of that ends if the worker's key is revoked.
func (s *Service) Work(ctx context.Context, r Request, serve func(context.Context, *Worker) error) error {
	w := &Worker{service: s}
	return s.pass(ctx, api.WorkersConnect, r, reflect.ValueOf(&w.WorkerHello).Elem(), func(ctx context.Context) error {
		w.caller = visitOf(ctx).Caller
		if err := w.chooseQueues(visitOf(ctx)); err != nil {
			return err
		}
		err := errors.Join(
			check.Name("name", w.Name),
			check.Between("capacity", w.Capacity, 1, maxWorkerCapacity),
			check.Between("grace", time.Duration(*cmp.Or(w.Grace, new(api.Duration))), 0, maxWorkerGrace),
			check.Between("the number of kinds", len(w.Kinds), 1, maxWorkerKinds),
			check.Between("the number of queues", len(w.Queues), 0, maxWorkerQueues))
		if err != nil {
			return err
		}
		w.Slots = worker.NewRemoteSlots(w.Capacity)
		w.Slots.SetBusy(w.Busy)
		return serve(ctx, w)
	})
}

// chooseQueues leaves none for a worker of every queue.
func (w *Worker) chooseQueues(v *visit) error {
	for _, queue := range w.Queues {
		if err := v.checkQueue(queue); err != nil {
			return err
		}
	}
	if len(w.Queues) == 0 {
		w.Queues = v.Queues
	}
	if len(w.Queues) == 0 && v.namesPlaces() {
		return forbid(fmt.Sprintf("the scope of %q has no queue to work", v.Name))
	}
	return nil
}

// NewScheduler returns one that works for it, and has no handlers yet. See [worker.Remote] for the contexts.
func (w *Worker) NewScheduler(alive, patient context.Context) (*scheduler.Scheduler, error) {
	cfg := scheduler.Config{Queues: w.Queues, Capacity: w.Capacity, TotalCapacity: w.Capacity, Clock: kv.Reveal(w.service.Jobs).Clock}
	if w.Grace != nil {
		cfg.Grace = max(time.Duration(*w.Grace), time.Millisecond) // to the library, zero is the default
	}
	remote := &worker.Remote{Name: w.Name, Tenant: w.caller.Tenant, Shares: w.caller.IsWhole(), Alive: alive, Patient: patient, Slots: w.Slots}
	return scheduler.New(w.service.Store, kv.With(cfg, remote))
}

// visit makes each of its messages a visit of its own, since a visit remembers what it has looked up.
func (w *Worker) visit(ctx context.Context) context.Context {
	return context.WithValue(ctx, visitKey{}, &visit{Caller: w.caller, service: w.service})
}

// Jobs converts the children of a run.
func (w *Worker) Jobs(ctx context.Context, given []api.NewJob) (_ []scheduler.Job, err error) {
	ctx = w.visit(ctx)
	known := w.service.kinds(ctx)
	jobs := make([]scheduler.Job, len(given))
	for i := range given {
		jobs[i], err = jobIn(ctx, known, given[i], "")
		if err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// Writes converts what a handler stages or commits.
func (w *Worker) Writes(ctx context.Context, given []api.Write) (_ []store.Write, err error) {
	ctx = w.visit(ctx)
	known := w.service.kinds(ctx)
	writes := make([]store.Write, len(given))
	for i := range given {
		writes[i], err = w.service.writeOf(ctx, known, given[i])
		if err != nil {
			return nil, fmt.Errorf("writes[%d]: %w", i, err)
		}
	}
	return writes, nil
}

func (s *Service) writeOf(ctx context.Context, known kinds.Known, given api.Write) (store.Write, error) {
	switch given {
	case api.Write{}:
	case api.Write{Enqueue: given.Enqueue}:
		job, err := jobIn(ctx, known, *given.Enqueue, "")
		return s.Jobs.EnqueueWrite(job), err
	case api.Write{Publish: given.Publish}:
		event, err := eventIn(ctx, *given.Publish)
		return s.Hooks.PublishWrite(event), err
	case api.Write{Signal: given.Signal}:
		return s.signalWrite(ctx, given.Signal)
	}
	return store.Write{}, check.Refuse("it must have exactly one of enqueue, publish and signal")
}

func (s *Service) signalWrite(ctx context.Context, signal *api.NewSignal) (store.Write, error) {
	if v := visitOf(ctx); !v.IsWhole() {
		if err := v.onEntity(ctx, request{value: reflect.ValueOf(signal).Elem()}); err != nil {
			return store.Write{}, err
		}
	}
	options, err := s.sendOptions(ctx, signal.JobName, signal.Message)
	return workflow.NewSignal[json.RawMessage](signal.Signal).SendWrite(s.job(signal.JobName), signal.Payload, options), err
}
