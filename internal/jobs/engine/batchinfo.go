package engine

import (
	"cmp"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Link is scheduler.Link.
type Link = struct{ Queue, Name string }

// BatchInfo converts to scheduler.BatchInfo, which describes its fields.
type BatchInfo[State ~string] struct {
	Queue, Name                                              string
	State                                                    State
	Incarnation                                              int64
	Total, Unfinished, Succeeded, Failed, Cancelled, Expired int
	OpenedAt, ClosedAt, FinishedAt, CloseBy                  time.Time
	TimedOut, CancelOnFailure                                bool
	Problem                                                  string
	Parent                                                   *Link
	FollowUps                                                []Link
}

// NewBatchInfo describes a batch that has so many unfinished members.
func NewBatchInfo[State ~string](queue string, b *schema.Batch, unfinished int) BatchInfo[State] {
	info := BatchInfo[State]{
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
	if b.Parent != nil {
		info.Parent = &Link{Queue: b.Parent.Queue, Name: b.Parent.ID}
	}
	for _, job := range b.FollowUps {
		info.FollowUps = append(info.FollowUps, Link{Queue: job.Queue, Name: job.ID})
	}
	return info
}
