package wire

import (
	"time"

	"github.com/tenure/tenure/scheduler"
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
	KeepSucceededBytes int64    `json:"keep_succeeded_bytes,omitempty"`
	KeepFailed         Duration `json:"keep_failed,omitempty"`
	KeepFailedCount    int      `json:"keep_failed_count,omitempty"`
	KeepFailedBytes    int64    `json:"keep_failed_bytes,omitempty"`
	KeepCancelled      Duration `json:"keep_cancelled,omitempty"`
	KeepCancelledCount int      `json:"keep_cancelled_count,omitempty"`
	KeepCancelledBytes int64    `json:"keep_cancelled_bytes,omitempty"`
	MaxDeadLetters     int      `json:"max_dead_letters,omitempty"`
	MaxDeadLetterBytes int64    `json:"max_dead_letter_bytes,omitempty"`
	Dedup              Duration `json:"dedup,omitempty"`
	TenantWeight       Weight   `json:"tenant_weight,omitempty"`
	TenantConcurrency  int      `json:"tenant_concurrency,omitempty"`
	TenantRate         float64  `json:"tenant_rate,omitempty"`
	TenantBurst        int      `json:"tenant_burst,omitempty"`
	TenantMaxBacklog   int      `json:"tenant_max_backlog,omitempty"`
}

// Config converts them.
func (q QueueSpec) Config() scheduler.QueueConfig {
	return scheduler.QueueConfig{
		Concurrency:        q.Concurrency,
		Rate:               q.Rate,
		Burst:              q.Burst,
		MaxBacklog:         q.MaxBacklog,
		Dedup:              time.Duration(q.Dedup),
		KeepSucceeded:      scheduler.Retention{Age: time.Duration(q.KeepSucceeded), Count: q.KeepSucceededCount},
		KeepFailed:         scheduler.Retention{Age: time.Duration(q.KeepFailed), Count: q.KeepFailedCount},
		KeepSucceededBytes: q.KeepSucceededBytes,
		KeepFailedBytes:    q.KeepFailedBytes,
		KeepCancelled:      scheduler.Retention{Age: time.Duration(q.KeepCancelled), Count: q.KeepCancelledCount},
		KeepCancelledBytes: q.KeepCancelledBytes,
		MaxDeadLetters:     q.MaxDeadLetters,
		MaxDeadLetterBytes: q.MaxDeadLetterBytes,
		TenantDefaults: scheduler.TenantConfig{
			Weight:      int(q.TenantWeight),
			Concurrency: q.TenantConcurrency,
			Rate:        q.TenantRate,
			Burst:       q.TenantBurst,
			MaxBacklog:  q.TenantMaxBacklog,
		},
	}
}

// QueueSpecOf is the inverse of [QueueSpec.Config].
func QueueSpecOf(q scheduler.QueueInfo) QueueSpec {
	c := q.Config
	return QueueSpec{
		Name:               q.Name,
		Concurrency:        c.Concurrency,
		Rate:               c.Rate,
		Burst:              c.Burst,
		MaxBacklog:         c.MaxBacklog,
		Dedup:              Duration(c.Dedup),
		KeepSucceeded:      Duration(c.KeepSucceeded.Age),
		KeepSucceededCount: c.KeepSucceeded.Count,
		KeepSucceededBytes: c.KeepSucceededBytes,
		KeepFailed:         Duration(c.KeepFailed.Age),
		KeepFailedCount:    c.KeepFailed.Count,
		KeepFailedBytes:    c.KeepFailedBytes,
		KeepCancelled:      Duration(c.KeepCancelled.Age),
		KeepCancelledCount: c.KeepCancelled.Count,
		KeepCancelledBytes: c.KeepCancelledBytes,
		MaxDeadLetters:     c.MaxDeadLetters,
		MaxDeadLetterBytes: c.MaxDeadLetterBytes,
		TenantWeight:       Weight(c.TenantDefaults.Weight),
		TenantConcurrency:  c.TenantDefaults.Concurrency,
		TenantRate:         c.TenantDefaults.Rate,
		TenantBurst:        c.TenantDefaults.Burst,
		TenantMaxBacklog:   c.TenantDefaults.MaxBacklog,
	}
}

// A Queue is one as it stands.
type Queue struct {
	QueueSpec
	Incarnation int64                   `json:"incarnation"`
	Paused      bool                    `json:"paused"`
	Full        bool                    `json:"full"`
	Workers     []Worker                `json:"workers"`
	Counts      map[scheduler.State]int `json:"counts"`
	Unserved    map[string]int          `json:"unserved"` // ready jobs, by kind, that no worker handles
	Corrupt     string                  `json:"corrupt,omitempty"`
}

// A Worker is a process that works a queue.
type Worker struct {
	ID       string   `json:"id"`
	Node     string   `json:"node"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
}

// QueuesOf converts statuses.
func QueuesOf(statuses []scheduler.QueueStatus) []Queue {
	queues := make([]Queue, len(statuses))
	for i, s := range statuses {
		queues[i] = Queue{
			QueueSpec:   QueueSpecOf(s.Info),
			Incarnation: s.Info.Incarnation,
			Paused:      s.Info.Paused,
			Full:        s.Info.Full,
			Workers:     []Worker{},
			Counts:      s.Counts.States,
			Unserved:    s.Counts.Unserved,
			Corrupt:     problem(s.Err),
		}
		for _, w := range s.Info.Workers {
			queues[i].Workers = append(queues[i].Workers, Worker(w))
		}
	}
	return queues
}
