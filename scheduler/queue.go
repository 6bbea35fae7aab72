package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/kv"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/jobs/access"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A QueueRef refers to a queue, which exists from its first use.
type QueueRef struct {
	grant
	s      *Scheduler
	name   string
	stored schema.Queue
}

// QueueConfig is a queue's settings. They are stored in etcd, hold for all
// processes together, and can be changed at any time. The zero value of each is
// its default.
type QueueConfig struct {
	// Concurrency is how many jobs may run at once. By default only the workers'
	// capacities limit that.
	Concurrency int
	// Rate is how many attempts may start each second, and Burst how many at once
	// after a pause. By default there is no limit, and the burst is 1.
	Rate  float64
	Burst int
	// MaxBacklog is how many jobs without an outcome make the queue full. It opens
	// again at nine tenths of that. The leader enforces it, so it is overshot by
	// what is in flight, and while no scheduler runs. The default is a million.
	MaxBacklog int
	// KeepSucceeded is by default a day, and 100,000 jobs. KeepFailed, which covers
	// cancelled and expired jobs too, is by default 14 days, and 100,000.
	KeepSucceeded, KeepFailed Retention
	// KeepSucceededBytes and KeepFailedBytes limit those jobs by size as well: that of their
	// arguments, errors, progress and results, where these come to 1 KiB or more. The default
	// of each is 128 MiB. A job whose id still deduplicates is [JobInfo.Trimmed] instead of deleted.
	KeepSucceededBytes, KeepFailedBytes int64
	// Dedup is the least time, from its enqueuing, that a job with a chosen id is
	// kept, whatever the retention. The default is an hour.
	Dedup time.Duration
	// TenantDefaults stands in for each setting that a tenant leaves at zero. Jobs that name no tenant take only the Weight.
	TenantDefaults TenantConfig
}

// Validate returns what is wrong with the settings. It uses no etcd.
func (c QueueConfig) Validate() error {
	return errors.Join(
		check.AtLeast("Concurrency", c.Concurrency, 0),
		checkRate("", c.Rate, c.Burst),
		c.TenantDefaults.check("TenantDefaults."),
		check.AtLeast("MaxBacklog", c.MaxBacklog, 0),
		check.AtLeast("Dedup", c.Dedup, 0),
		check.AtLeast("KeepSucceeded.Age", c.KeepSucceeded.Age, 0),
		check.AtLeast("KeepSucceeded.Count", c.KeepSucceeded.Count, 0),
		check.AtLeast("KeepFailed.Age", c.KeepFailed.Age, 0),
		check.AtLeast("KeepFailed.Count", c.KeepFailed.Count, 0),
		check.AtLeast("KeepSucceededBytes", c.KeepSucceededBytes, 0),
		check.AtLeast("KeepFailedBytes", c.KeepFailedBytes, 0))
}

// Retention says when finished jobs are deleted: at an age, or beyond a count,
// oldest first.
type Retention struct {
	Age   time.Duration
	Count int
}

// QueueInfo is a queue as it stands.
type QueueInfo struct {
	Name         string
	Config       QueueConfig
	Paused, Full bool
	Workers      []WorkerInfo
}

// WorkerInfo is a process that works a queue.
type WorkerInfo struct {
	ID, Node string
	Kinds    []string
	// Capacity is zero while it drains. With a [Config.TotalCapacity] it is what the process has room for.
	Capacity int
}

// Queue refers to the named queue, or to the default one if name is empty.
func (s *Scheduler) Queue(name string) QueueRef {
	name = cmp.Or(name, DefaultQueue)
	return QueueRef{grant: access.NewGrant[Job, BatchInfo](inside{s: s}), s: s, name: name, stored: schema.NewQueue(s.db.Root(), name)}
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

// Job refers to one of the queue's jobs.
func (q QueueRef) Job(id string) JobRef { return JobRef{ID: id, queue: q} }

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
	info := QueueInfo{Name: g.Name, Config: queueConfigOf(l), Paused: l.Paused, Full: g.IsFull()}
	for _, w := range workers {
		info.Workers = append(info.Workers, WorkerInfo{ID: w.ID, Node: w.Node, Kinds: w.Kinds, Capacity: w.Capacity})
	}
	return info
}

func queueConfigOf(l schema.Limits) QueueConfig {
	return QueueConfig{
		TenantDefaults:     tenantConfigOf(l.Tenants),
		Concurrency:        l.Concurrency,
		Rate:               l.Rate,
		Burst:              l.Burst,
		MaxBacklog:         l.MaxBacklog,
		Dedup:              l.Dedup,
		KeepSucceeded:      Retention{Age: l.Succeeded.Age, Count: l.Succeeded.Count},
		KeepSucceededBytes: l.Succeeded.Bytes,
		KeepFailed:         Retention{Age: l.Failed.Age, Count: l.Failed.Count},
		KeepFailedBytes:    l.Failed.Bytes,
	}
}

func (c QueueConfig) stored() schema.Limits {
	return schema.Limits{
		Tenants:     c.TenantDefaults.stored(),
		Concurrency: c.Concurrency,
		Rate:        c.Rate,
		Burst:       c.Burst,
		MaxBacklog:  c.MaxBacklog,
		Dedup:       c.Dedup,
		Succeeded:   schema.Retention{Age: c.KeepSucceeded.Age, Count: c.KeepSucceeded.Count, Bytes: c.KeepSucceededBytes},
		Failed:      schema.Retention{Age: c.KeepFailed.Age, Count: c.KeepFailed.Count, Bytes: c.KeepFailedBytes},
	}
}

// Configure replaces the queue's settings, and leaves a pause alone. Jobs that
// are running are not disturbed by a lower limit.
func (q QueueRef) Configure(ctx context.Context, c QueueConfig) error {
	return q.configure(ctx, nil, c)
}

// Reconfigure is [QueueRef.Configure], if the settings are still those that were read. Otherwise it
// fails with [store.ErrConflict], so that two editors cannot undo each other.
func (q QueueRef) Reconfigure(ctx context.Context, was, c QueueConfig) error {
	return q.configure(ctx, &was, c)
}

func (q QueueRef) configure(ctx context.Context, was *QueueConfig, c QueueConfig) error {
	if err := c.Validate(); err != nil {
		return q.wrap("configure", err)
	}
	var stale error
	err := q.edit(ctx, "configure", func(l *schema.Limits) {
		stale = kv.Unchanged(was, queueConfigOf(*l), c)
		if stale == nil {
			paused := l.Paused
			*l = c.stored()
			l.Paused = paused
		}
	})
	return cmp.Or(err, q.wrap("configure", stale))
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
