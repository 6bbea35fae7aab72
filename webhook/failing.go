package webhook

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// addFailingCalls fills in what the status says of calls that fail: all of them, or those of some events.
func (s *Status) addFailingCalls(cursor *schema.StoredCursor, health *schema.Health) {
	var oldest *schema.OpenCall
	for i := range cursor.Open {
		if open := &cursor.Open[i]; open.Failures > 0 && (oldest == nil || open.Since < oldest.Since) {
			oldest = open
		}
	}
	counted := health.Generation == cursor.Generation
	if counted {
		s.GivenUpInARow = health.GivenUpInARow
	}
	switch {
	case counted && health.FailingSince != 0:
		s.FailingSince = health.FailingSince.Time()
		s.Failing = "its calls fail" + lastFailure(health, 0)
	case oldest != nil:
		s.Failing = fmt.Sprintf("event %d fails while others get through%s", oldest.Number, lastFailure(health, oldest.Number))
	}
	if oldest != nil {
		s.failedAt(oldest.Since)
	}
}

// addFailingReplay takes the open calls of the first of so many replays.
func (s *Status) addFailingReplay(calls []schema.OpenCall, replays int64) {
	var behind string
	if replays > schema.ReplaysInTurn {
		behind = fmt.Sprintf("; while the first %d replays all fail, the other %d wait", schema.ReplaysInTurn, replays-schema.ReplaysInTurn)
	}
	for _, open := range calls {
		if open.Failures > 0 {
			s.Failing = cmp.Or(s.Failing, fmt.Sprintf("event %d is being sent again, and fails%s", open.Number, behind))
			s.failedAt(open.Since)
		}
	}
}

// lastFailure quotes the last attempt that failed, of an event or for zero of any, if the health still has it.
func lastFailure(health *schema.Health, number int64) string {
	for _, a := range slices.Backward(health.Attempts) {
		if !a.Succeeded() && (number == 0 || a.Number == number) {
			return ": " + a.Summary()
		}
	}
	return ""
}

// addRecentLoss takes a record, or none, of a stretch of losses that still goes on.
func (s *Status) addRecentLoss(loss schema.Loss, since stamp.Time) {
	if loss.Reason == "" || loss.Reason == schema.Skipped || loss.Reason == schema.Filtered {
		return
	}
	s.failedAt(since)
	if s.Failing != "" {
		return
	}
	switch loss.Reason {
	case schema.Overflowed:
		s.Failing = "it gives up events, since its backlog is beyond MaxBacklog"
	case schema.Expired:
		s.Failing = "it gives up events, since its topic no longer retains them"
	case schema.Unreadable:
		s.Failing = fmt.Sprintf("%s %d: %s", schema.CannotRead, loss.First, loss.Error)
	default:
		s.Failing = fmt.Sprintf("it has given up event %d: %s", loss.First, loss.Error)
	}
}

func (s *Status) failedAt(t stamp.Time) {
	if t != 0 && (s.FailingSince.IsZero() || t.Time().Before(s.FailingSince)) {
		s.FailingSince = t.Time()
	}
}
