package worker

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Handler works the jobs of one kind.
type Handler struct {
	// Policy fills in what a job's own options leave out.
	Policy handler.Policy
	// Defaults is the options for jobs that are not made from the Go kind, as JSON, or nil.
	Defaults []byte
	// DefaultsHaveArgs says that they have a follow-up, and so count as content.
	DefaultsHaveArgs bool
	// Messages is what a workflow has declared, as JSON, or nil.
	Messages []byte
	// Run makes one attempt. It is user code: it may panic, or never return.
	Run func(ctx context.Context, call *handler.Call, args json.RawMessage) error
}

// A Registry says what this process works: which kinds, and how many jobs of each queue at
// once. It is safe for concurrent use, and can be changed while a [Pool] runs.
type Registry struct {
	defaultCapacity int
	changed         wake.Signal

	mu         sync.Mutex
	handlers   map[string]*Handler
	added      int // how many handlers, ever
	capacities map[string]int
}

// NewRegistry returns a registry without handlers. defaultCapacity applies to each queue that
// is given none of its own.
func NewRegistry(defaultCapacity int) *Registry {
	return &Registry{
		defaultCapacity: defaultCapacity,
		changed:         wake.New(),
		handlers:        map[string]*Handler{},
		capacities:      map[string]int{},
	}
}

// Add gives a kind its handler. It fails if the kind has one already.
func (r *Registry) Add(kind string, h *Handler) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.handlers[kind] != nil {
		return check.Refuse("it has a handler already")
	}
	r.handlers[kind] = h
	r.added++
	r.changed.Raise()
	return nil
}

// Remove takes a kind's handler away.
func (r *Registry) Remove(kind string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.handlers, kind)
	r.changed.Raise()
}

// SetCapacity sets how many jobs of a queue run at once. At zero the queue is not worked.
func (r *Registry) SetCapacity(queue string, capacity int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.capacities[queue] = capacity
	r.changed.Raise()
}

// handler returns nil for a kind that has none.
func (r *Registry) handler(kind string) *Handler {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handlers[kind]
}

// offer is what this process would do for a queue now.
func (r *Registry) offer(node, queue string) schema.Offer {
	r.mu.Lock()
	defer r.mu.Unlock()
	capacity, ok := r.capacities[queue]
	if !ok {
		capacity = r.defaultCapacity
	}
	return schema.Offer{
		Node:     node,
		Kinds:    slices.Sorted(maps.Keys(r.handlers)),
		Capacity: capacity,
		Handlers: r.added,
	}
}

func (r *Registry) all() map[string]*Handler {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.handlers)
}
