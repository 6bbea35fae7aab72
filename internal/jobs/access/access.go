// Package access lets package workflow use the inside of a scheduler, without that being exported.
//
// A scheduler.QueueRef embeds a [Grant], whose only method is unexported. Users cannot call or see it,
// and [Open] can.
package access

import (
	"context"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A Scheduler is that inside. J is scheduler.Job, R is scheduler.JobRef, and B is scheduler.BatchInfo.
type Scheduler[J, R, B any] interface {
	DB() *kv.DB
	Now() stamp.Time
	Stored(queue string) schema.Queue
	// Template checks a job.
	Template(job J) (schema.Template, error)
	BatchInfo(result *schema.BatchResult) B
	// ForceCancel ends a run and its children at once.
	ForceCancel(ctx context.Context, run R) error
	// ChildIsLive reports whether a step's job or batch has yet to end, and CancelChild cancels that.
	ChildIsLive(ctx context.Context, s *schema.Step) (bool, error)
	CancelChild(ctx context.Context, s *schema.Step) error
	// RetryMembers retries what has not succeeded of a run's batch, under the run's fence.
	RetryMembers(ctx context.Context, batch *schema.Child, fence kv.Write) error
	// CheckRetry fails as RetryFrom would, and changes nothing.
	CheckRetry(ctx context.Context, queue string, job schema.Job, step string) error
	RetryFrom(ctx context.Context, run R, step string) error
}

// A Grant holds a [Scheduler].
type Grant[J, R, B any] struct{ scheduler Scheduler[J, R, B] }

// NewGrant returns a grant of s.
func NewGrant[J, R, B any](s Scheduler[J, R, B]) Grant[J, R, B] { return Grant[J, R, B]{scheduler: s} }

func (g Grant[J, R, B]) open() Scheduler[J, R, B] { return g.scheduler }

// Open returns the scheduler of a value that embeds a [Grant]. It is nil for a zero one.
func Open[J, R, B any](holder interface{ open() Scheduler[J, R, B] }) Scheduler[J, R, B] {
	return holder.open()
}
