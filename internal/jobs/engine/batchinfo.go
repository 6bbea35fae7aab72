package engine

import (
	"cmp"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// BatchInfo converts to scheduler.BatchInfo, which describes its fields.
type BatchInfo[State ~string] struct {
	Queue, Name                                              string
	State                                                    State
	Incarnation                                              int64
	Total, Unfinished, Succeeded, Failed, Cancelled, Expired int
	OpenedAt, ClosedAt, FinishedAt, CloseBy                  time.Time
	TimedOut, CancelOnFailure                                bool
	Problem                                                  string
}

// NewBatchInfo describes a batch that has so many unfinished members.
func NewBatchInfo[State ~string](queue string, b *schema.Batch, unfinished int) BatchInfo[State] {
	return BatchInfo[State]{
		Queue:           queue,
		Name:            b.Name,
		Incarnation:     b.Incarnation,
		State:           cmp.Or(State(b.State), "corrupt"),
		Total:           unfinished + b.Counted.Succeeded + b.Counted.Unsuccessful(),
		Unfinished:      unfinished,
		Succeeded:       b.Counted.Succeeded,
		Failed:          b.Counted.Failed,
		Cancelled:       b.Counted.Cancelled,
		Expired:         b.Counted.Expired,
		OpenedAt:        b.Opened.Time(),
		ClosedAt:        b.Closed.Time(),
		FinishedAt:      b.Finished.Time(),
		CloseBy:         b.Deadline.Time(),
		TimedOut:        b.TimedOut,
		CancelOnFailure: b.CancelOnFailure,
		Problem:         b.Problem,
	}
}
