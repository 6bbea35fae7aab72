package scheduler

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/kv"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv/gate"
)

// A QueueRef refers to a queue, which exists from its first use.
type QueueRef struct {
	engine *engine.Queue
	s      *Scheduler
	name   string
	stored schema.Queue
	seen   kv.Seen
}

// QueueInfo is a queue as it stands.
type QueueInfo struct {
	Name string
	// Incarnation tells it from an earlier queue of the same name.
	Incarnation  int64
	Config       QueueConfig
	Paused, Full bool
	// Deleting says that a delete has begun. If that was interrupted, call [QueueRef.Delete] again.
	Deleting bool
	Workers  []WorkerInfo
}

// WorkerInfo is a process that works a queue.
type WorkerInfo struct {
	ID, Node string
	Kinds    []string
	// Capacity is zero while it drains. With a [Config.TotalCapacity] it is what the process has room for.
	Capacity int
	// Gateway is the node to which a remote worker is connected, and Tenant the only one whose jobs its key lets it work. Either can be empty.
	Gateway, Tenant string
}

// Queue refers to the named queue, or to the default one if name is empty.
func (s *Scheduler) Queue(name string) QueueRef {
	name = cmp.Or(name, DefaultQueue)
	e := kv.Reveal(s).Queue(name)
	return QueueRef{s: s, name: name, engine: e, stored: e.Stored}
}

// Queues returns the queues that exist.
func (s *Scheduler) Queues(ctx context.Context) ([]QueueRef, error) {
	all, err := schema.Gates(s.db.Root()).All(ctx, s.db.Reader())
	queues := make([]QueueRef, len(all))
	for i, g := range all {
		queues[i] = s.Queue(g.Name)
	}
	return queues, err
}

// Name is the queue's name.
func (q QueueRef) Name() string { return q.name }

// AsSeen returns the reference with a condition. [QueueRef.Delete] then fails with [store.ErrConflict] unless the queue
// still has that [QueueInfo.Incarnation].
func (q QueueRef) AsSeen(incarnation int64) QueueRef {
	q.seen = kv.Seen{Incarnation: incarnation}
	return q
}

// Job refers to one of the queue's jobs.
func (q QueueRef) Job(id string) JobRef {
	return JobRef{ID: id, queue: q, opaqueRef: kv.OpaqueOf(engine.Ref{Queue: q.engine})}
}

func (q QueueRef) check() error { return check.Name("the queue's name", q.name) }

func (q QueueRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s queue %.300q: %w", verb, q.name, err)
}

// Get reads the queue. It fails with [store.ErrNotFound] if it was never used.
func (q QueueRef) Get(ctx context.Context) (QueueInfo, error) {
	if err := q.check(); err != nil {
		return QueueInfo{}, q.wrap("get", err)
	}
	reader := q.s.db.Reader()
	workers, err := q.stored.ReadWorkers(ctx, reader)
	if err != nil {
		return QueueInfo{}, q.wrap("get", err)
	}
	g, err := q.stored.Gate().Read(ctx, reader)
	if err != nil {
		return QueueInfo{}, q.wrap("get", err)
	}
	limits, err := q.stored.ReadLimits(ctx, reader) // the defaults, if they are corrupt
	return newQueueInfo(g, limits, workers), q.wrap("get", err)
}

func newQueueInfo(g gate.Gate, l schema.Limits, workers []schema.Worker) QueueInfo {
	info := QueueInfo{Name: g.Name, Incarnation: g.Incarnation, Config: queueConfigOf(l), Paused: l.Paused, Full: g.IsFull(), Deleting: g.Value == gate.Deleting}
	for _, w := range workers {
		info.Workers = append(info.Workers, WorkerInfo{ID: w.ID, Node: w.Node, Kinds: w.Kinds, Capacity: w.Capacity, Gateway: w.Gateway, Tenant: w.Tenant})
	}
	return info
}

// Pause stops jobs being assigned, from the moment that it returns. Those that
// are running finish, and the queue still takes jobs.
func (q QueueRef) Pause(ctx context.Context) error {
	return q.edit(ctx, "pause", func(l *schema.Limits) { l.Paused = true })
}

// Resume undoes [QueueRef.Pause].
func (q QueueRef) Resume(ctx context.Context) error {
	return q.edit(ctx, "resume", func(l *schema.Limits) { l.Paused = false })
}

func (q QueueRef) edit(ctx context.Context, verb string, change func(*schema.Limits)) error {
	if err := q.check(); err != nil {
		return q.wrap(verb, err)
	}
	return q.wrap(verb, q.stored.EditLimits(ctx, q.s.db.Reader(), q.s.db.Committer(), change))
}
