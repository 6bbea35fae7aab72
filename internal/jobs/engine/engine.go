// Package engine is the acts on stored jobs that packages scheduler and workflow both need: cancels, retries, and what a
// run does to its children. It works on the stored types, and leaves checking input and wording errors to its callers.
package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// An Engine is a store, and the clock by which a process judges its jobs. The zero value fails every call.
type Engine struct {
	DB    *kv.DB
	Clock clock.Clock
	// Grace is how long the process's running jobs get when it stops.
	Grace time.Duration
}

// Now reads the clock.
func (e Engine) Now() stamp.Time {
	if e.Clock == nil {
		return stamp.Now()
	}
	return stamp.Of(e.Clock.Now())
}

// Commit is a commit whose revision is of no interest.
func (e Engine) Commit(ctx context.Context, writes ...kv.Write) error {
	_, err := e.DB.Committer().Commit(ctx, writes...)
	return err
}

// A Queue is one queue of an engine.
type Queue struct {
	Engine
	Stored schema.Queue
}

// Queue refers to one by its name.
func (e Engine) Queue(name string) *Queue {
	return &Queue{Engine: e, Stored: schema.NewQueue(e.DB.Root(), name)}
}

// An Origin is what a job has that comes through an outbox. It is the same job however often it is relayed.
type Origin struct {
	// ID, if it is set, takes the place of the job's own.
	ID       string
	Enqueued stamp.Time
	// Report is as for [schema.Queue.Enqueue].
	Report func(schema.Enqueued)
}

// A Ref is what a reference to a job has beside the job's id.
type Ref struct {
	Queue *Queue // nil in a zero reference
	Seen  kv.Seen
}

// Record reads a job's record. It fails with a [kv.Stale] if that is not as it was seen.
func (q *Queue) Record(ctx context.Context, id string, seen kv.Seen) (schema.Job, error) {
	j, err := q.Stored.ReadJob(ctx, q.DB.Reader(), id)
	if err == nil || errors.Is(err, kv.ErrCorrupt) {
		err = cmp.Or(seen.Check(j.Created, string(j.Phase(q.Now()))), err)
	}
	return j, err
}

// Batch is [Queue.Record] for a batch.
func (q *Queue) Batch(ctx context.Context, name string, seen kv.Seen) (schema.Batch, error) {
	b, err := q.Stored.ReadBatch(ctx, q.DB.Reader(), name)
	if err == nil || errors.Is(err, kv.ErrCorrupt) {
		err = cmp.Or(seen.Check(b.Incarnation, cmp.Or(string(b.State), "corrupt")), err)
	}
	return b, err
}

// BatchIfAny returns a batch without a state if it is missing or corrupt.
func (q *Queue) BatchIfAny(ctx context.Context, name string) (schema.Batch, error) {
	b, err := q.Batch(ctx, name, kv.Seen{})
	if IsGone(err) {
		return b, nil
	}
	return b, err
}

// IsGone reports whether an error shows that there is no such job or batch to wait for.
func IsGone(err error) bool { return errors.Is(err, kv.ErrNotFound) || errors.Is(err, kv.ErrCorrupt) }
