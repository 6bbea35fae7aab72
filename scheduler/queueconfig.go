package scheduler

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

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
	// KeepSucceeded is by default a day, and 100,000 jobs.
	KeepSucceeded Retention
	// KeepFailed is for dead letters. By default they stay until someone retries or deletes them.
	KeepFailed Retention
	// KeepCancelled covers expired jobs too. What it leaves out is as in KeepFailed, or else 14 days, and 100,000 jobs.
	KeepCancelled Retention
	// These limit those jobs by size as well: that of their arguments, errors, progress and results, where these come
	// to 1 KiB or more. The default is 128 MiB, but no limit for dead letters. A job whose id still deduplicates is
	// [JobInfo.Trimmed] instead of deleted.
	KeepSucceededBytes, KeepFailedBytes, KeepCancelledBytes int64
	// MaxDeadLetters and MaxDeadLetterBytes cap the dead letters without deleting any. At the cap, the jobs of each kind
	// and tenant that has a tenth of it fail with [ErrDeadLettersFull]. The defaults are 100,000 and 256 MiB, unless
	// KeepFailed.Count or KeepFailedBytes takes the place of that cap.
	MaxDeadLetters     int
	MaxDeadLetterBytes int64
	// ArchiveFor is how long the archive keeps the queue's finished jobs, batches and ticks, if the store has one. The default is the
	// archive's own, of 90 days. With an archive, the settings above say only when jobs leave etcd, and the archive keeps them for at
	// least as long. Dead letters then move to the archive by themselves, and stay there, unless KeepFailed or KeepFailedBytes is set.
	ArchiveFor time.Duration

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
		check.AtLeast("ArchiveFor", c.ArchiveFor, 0),
		check.AtLeast("KeepSucceeded.Age", c.KeepSucceeded.Age, 0),
		check.AtLeast("KeepSucceeded.Count", c.KeepSucceeded.Count, 0),
		check.AtLeast("KeepFailed.Age", c.KeepFailed.Age, 0),
		check.AtLeast("KeepFailed.Count", c.KeepFailed.Count, 0),
		check.AtLeast("KeepCancelled.Age", c.KeepCancelled.Age, 0),
		check.AtLeast("KeepCancelled.Count", c.KeepCancelled.Count, 0),
		check.AtLeast("KeepCancelledBytes", c.KeepCancelledBytes, 0),
		check.AtLeast("MaxDeadLetters", c.MaxDeadLetters, 0),
		check.AtLeast("MaxDeadLetterBytes", c.MaxDeadLetterBytes, 0),
		check.AtLeast("KeepSucceededBytes", c.KeepSucceededBytes, 0),
		check.AtLeast("KeepFailedBytes", c.KeepFailedBytes, 0))
}

// Retention says when finished jobs are deleted: at an age, or beyond a count,
// oldest first.
type Retention struct {
	Age   time.Duration
	Count int
}

func queueConfigOf(l schema.Limits) QueueConfig {
	return QueueConfig{
		TenantDefaults:     tenantConfigOf(l.Tenants),
		Concurrency:        l.Concurrency,
		Rate:               l.Rate,
		Burst:              l.Burst,
		MaxBacklog:         l.MaxBacklog,
		Dedup:              l.Dedup,
		ArchiveFor:         l.ArchiveFor,
		KeepSucceeded:      Retention{Age: l.Succeeded.Age, Count: l.Succeeded.Count},
		KeepSucceededBytes: l.Succeeded.Bytes,
		KeepFailed:         Retention{Age: l.Failed.Age, Count: l.Failed.Count},
		KeepFailedBytes:    l.Failed.Bytes,
		KeepCancelled:      Retention{Age: l.Cancelled.Age, Count: l.Cancelled.Count},
		KeepCancelledBytes: l.Cancelled.Bytes,
		MaxDeadLetters:     l.MaxDeadLetters,
		MaxDeadLetterBytes: l.MaxDeadLetterBytes,
	}
}

func (c QueueConfig) stored() schema.Limits {
	return schema.Limits{
		Tenants:            c.TenantDefaults.stored(),
		Concurrency:        c.Concurrency,
		Rate:               c.Rate,
		Burst:              c.Burst,
		MaxBacklog:         c.MaxBacklog,
		Dedup:              c.Dedup,
		ArchiveFor:         c.ArchiveFor,
		Succeeded:          schema.Retention{Age: c.KeepSucceeded.Age, Count: c.KeepSucceeded.Count, Bytes: c.KeepSucceededBytes},
		Failed:             schema.Retention{Age: c.KeepFailed.Age, Count: c.KeepFailed.Count, Bytes: c.KeepFailedBytes},
		Cancelled:          schema.Retention{Age: c.KeepCancelled.Age, Count: c.KeepCancelled.Count, Bytes: c.KeepCancelledBytes},
		MaxDeadLetters:     c.MaxDeadLetters,
		MaxDeadLetterBytes: c.MaxDeadLetterBytes,
	}
}

// Configure stores the settings that are not zero. Every process can call it at its start, and it undoes nothing that
// an operator has done to the others:
//
//   - What says how long finished jobs are kept, and how many, stays as it is.
//   - Any other setting goes back to its default only if an earlier Configure has set it.
//
// It leaves a pause alone. Jobs that are running are not disturbed by a lower limit.
func (q QueueRef) Configure(ctx context.Context, c QueueConfig) error {
	if err := c.Validate(); err != nil {
		return q.wrap("configure", err)
	}
	return q.edit(ctx, "configure", func(l *schema.Limits) { l.Declare(c.stored()) })
}

// Reconfigure replaces all the settings, if they are still those that were read. Otherwise it
// fails with [store.ErrConflict], so that two editors cannot undo each other.
func (q QueueRef) Reconfigure(ctx context.Context, was, c QueueConfig) error {
	if err := c.Validate(); err != nil {
		return q.wrap("configure", err)
	}
	var stale error
	err := q.edit(ctx, "configure", func(l *schema.Limits) {
		stale = kv.Unchanged(was, queueConfigOf(*l), c)
		if stale == nil {
			l.Replace(c.stored())
		}
	})
	return cmp.Or(err, q.wrap("configure", stale))
}

// WithRetentionOf returns c with the other's settings for finished jobs, where it has none of its own.
func (c QueueConfig) WithRetentionOf(other QueueConfig) QueueConfig {
	return queueConfigOf(c.stored().WithRetentionOf(other.stored()))
}
