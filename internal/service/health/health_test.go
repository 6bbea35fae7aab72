package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"

	"github.com/tenure/tenure/scheduler"
)

func worst(t *testing.T, findings []api.Finding) string {
	if len(findings) == 0 {
		return ""
	}
	require.Len(t, findings, 1)
	require.NotEmpty(t, findings[0].Remedy)
	return string(findings[0].Level) + ": " + findings[0].Finding
}

func TestQueueThatStandsStill(t *testing.T) {
	now := time.Now()
	judge := func(led bool, waited time.Duration, change func(*scheduler.QueueStatus)) string {
		q := scheduler.QueueStatus{
			Info:       scheduler.QueueInfo{Name: "q", Workers: []scheduler.WorkerInfo{{}}},
			Counts:     scheduler.Counts{States: map[scheduler.State]int{scheduler.Ready: 3}},
			ReadySince: now.Add(-waited),
		}
		change(&q)
		return worst(t, Queue(q, led, now))
	}
	plain := func(*scheduler.QueueStatus) {}
	require.Empty(t, judge(false, time.Second, plain), "a handover")
	require.Empty(t, judge(true, time.Hour, func(q *scheduler.QueueStatus) { q.LastStart = now }), "a backlog that moves")
	require.Empty(t, judge(true, time.Hour, func(q *scheduler.QueueStatus) { q.Info.Config.Rate = 0.001 }))
	require.Equal(t, "problem: it has no leader, and 3 are ready", judge(false, time.Minute, plain))
	require.Equal(t, "problem: 3 are ready, one for 1h, and none is running", judge(true, time.Hour, plain))
	require.Contains(t, judge(true, time.Hour, func(q *scheduler.QueueStatus) { q.Counts.States[scheduler.Running] = 1 }), "warning: 3 are ready")
	require.Contains(t, judge(true, 0, func(q *scheduler.QueueStatus) { q.Isolated = 2 }), "warning: 2 ready jobs have lost attempts")
}

func TestScheduleThatAClockHasMovedOn(t *testing.T) {
	now := time.Now()
	s := Schedule{Led: true}
	s.Status = scheduler.ScheduleStatus{Fresh: true, Next: now.Add(time.Minute)}
	require.Empty(t, s.Judge(now))
	s.Status.Overdue = now.Add(-time.Hour)
	require.Contains(t, worst(t, s.Judge(now)), "problem: it was due 1h ago")
	s.Status.Ahead = now.Add(time.Hour)
	require.Regexp(t, "^warning: a clock far ahead.*it goes on", worst(t, s.Judge(now)))
	s.Status.Next = now.Add(2 * time.Hour)
	require.Regexp(t, "^problem: a clock far ahead.*fires nothing", worst(t, s.Judge(now)))
}
