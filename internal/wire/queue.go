package wire

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// QueueSpec is a queue's settings.
type QueueSpec struct {
	Name               string   `json:"name"`
	Concurrency        int      `json:"concurrency,omitempty"`
	Rate               float64  `json:"rate,omitempty"`
	Burst              int      `json:"burst,omitempty"`
	MaxBacklog         int      `json:"max_backlog,omitempty"`
	KeepSucceeded      Duration `json:"keep_succeeded,omitempty"`
	KeepSucceededCount int      `json:"keep_succeeded_count,omitempty"`
	KeepFailed         Duration `json:"keep_failed,omitempty"`
	KeepFailedCount    int      `json:"keep_failed_count,omitempty"`
	Dedup              Duration `json:"dedup,omitempty"`
}

// Config converts them.
func (q QueueSpec) Config() scheduler.QueueConfig {
	return scheduler.QueueConfig{
		Concurrency: q.Concurrency, Rate: q.Rate, Burst: q.Burst, MaxBacklog: q.MaxBacklog, Dedup: time.Duration(q.Dedup),
		KeepSucceeded: scheduler.Retention{Age: time.Duration(q.KeepSucceeded), Count: q.KeepSucceededCount},
		KeepFailed:    scheduler.Retention{Age: time.Duration(q.KeepFailed), Count: q.KeepFailedCount},
	}
}

// QueueSpecOf is the inverse of [QueueSpec.Config].
func QueueSpecOf(q scheduler.QueueInfo) QueueSpec {
	c := q.Config
	return QueueSpec{
		q.Name, c.Concurrency, c.Rate, c.Burst, c.MaxBacklog,
		Duration(c.KeepSucceeded.Age), c.KeepSucceeded.Count, Duration(c.KeepFailed.Age), c.KeepFailed.Count, Duration(c.Dedup),
	}
}

// A Queue is one as it stands.
type Queue struct {
	QueueSpec
	Paused   bool                    `json:"paused"`
	Full     bool                    `json:"full"`
	Workers  []Worker                `json:"workers"`
	Counts   map[scheduler.State]int `json:"counts"`
	Unserved map[string]int          `json:"unserved"` // ready jobs, by kind, that no worker handles
	Corrupt  string                  `json:"corrupt,omitempty"`
}

// A Worker is a process that works a queue.
type Worker struct {
	ID       string   `json:"id"`
	Node     string   `json:"node"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
}

// Queues reads every queue, and counts its jobs in the given way.
func Queues(ctx context.Context, s *scheduler.Scheduler, count func(context.Context, scheduler.QueueRef) (scheduler.Counts, error)) ([]Queue, error) {
	refs, err := s.Queues(ctx)
	queues := make([]Queue, 0, len(refs))
	for _, ref := range refs {
		info, unread := ref.Get(ctx)
		if errors.Is(unread, store.ErrNotFound) {
			continue
		} else if unread != nil && !errors.Is(unread, store.ErrCorrupt) {
			return nil, unread
		}
		counts, err := count(ctx, ref)
		if err != nil {
			return nil, err
		}
		q := Queue{QueueSpecOf(info), info.Paused, info.Full, []Worker{}, counts.States, counts.Unserved, problem(unread)}
		for _, w := range info.Workers {
			q.Workers = append(q.Workers, Worker(w))
		}
		queues = append(queues, q)
	}
	return queues, err
}
