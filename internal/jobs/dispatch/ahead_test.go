package dispatch

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/jobs/schema"
)

func (w *world) joinAhead(id string, capacity, ahead int) {
	w.revision++
	worker := schema.Worker{Offer: schema.Offer{Kinds: []string{"a", "b"}, Capacity: capacity, Ahead: ahead}, ID: id, Revision: w.revision}
	w.workers[id], w.unseen = worker, append(w.unseen, func() { w.leader.SetWorker(worker) })
}

func (w *world) putMany(n int, r schema.Record) {
	r.State = schema.Pending
	for range n {
		w.put(schema.Job{ID: fmt.Sprint("j", w.revision), Record: r})
	}
}

func (w *world) heldBy() map[string]int {
	counts := map[string]int{}
	for _, j := range w.held() {
		counts[j.Worker]++
	}
	return counts
}

func TestEveryFreeSlotIsFilledBeforeAJobIsAssignedAhead(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	w.joinAhead("fast", 2, 10)
	w.joinAhead("slow", 3, 0)
	w.putMany(6, schema.Record{Kind: "a"})
	w.quiesce()
	require.Equal(t, map[string]int{"fast": 3, "slow": 3}, w.heldBy())
	w.putMany(100, schema.Record{Kind: "a"})
	w.quiesce()
	require.Equal(t, map[string]int{"fast": 12, "slow": 3}, w.heldBy())
}

func TestWhatIsAssignedAhead(t *testing.T) {
	for name, c := range map[string]struct {
		limits schema.Limits
		job    schema.Record
		want   int
	}{
		"a plain job":                 {want: 12},
		"under a concurrency limit":   {limits: schema.Limits{Concurrency: 5}, want: 5},
		"of a key":                    {job: schema.Record{Key: "k", KeyLimit: 4}, want: 4},
		"under a rate limit":          {limits: schema.Limits{Rate: 1e6, Burst: 100}, want: 2},
		"under its tenant's rate":     {limits: schema.Limits{Tenants: schema.TenantLimits{Rate: 1e6, Burst: 100}}, job: schema.Record{Tenant: "t"}, want: 2},
		"that has lost an attempt":    {job: schema.Record{Lost: 1}, want: 2},
		"with no attempt to spare":    {job: schema.Record{MaxLost: 1}, want: 2},
		"that a loss would set apart": {job: schema.Record{MaxLost: 2}, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.limits)
			w.joinAhead("w", 2, 10)
			c.job.Kind = "a"
			w.putMany(20, c.job)
			w.quiesce()
			require.Len(t, w.held(), c.want)
		})
	}
}

func TestJobsAheadDoNotStarveOneThatNeedsAFreeSlot(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	w.joinAhead("w", 2, 10)
	w.putMany(100, schema.Record{Kind: "a"})
	w.quiesce()
	w.put(schema.Job{ID: "careful", Record: schema.Record{Kind: "b", State: schema.Pending, MaxLost: 1, Priority: 1}})
	for range 11 {
		w.finish(w.held()[0], schema.Succeeded)
		w.quiesce()
	}
	require.Equal(t, schema.Running, w.jobs["careful"].State)
}

// 1,000 schedules tick every second, and the worker finishes 250 jobs in that time.
func TestPastItsCapacityALeaderWritesOnlyTicksThatRunAndSkipsEvenly(t *testing.T) {
	d := New(0)
	d.SetWorker(schema.Worker{ID: "w", Offer: schema.Offer{Kinds: []string{"a"}, Capacity: 5, Ahead: 20}})
	for i := range 1000 {
		stored := &schema.Schedule{Name: fmt.Sprint(i), Incarnation: 1}
		stored.Cron, stored.Anchor, stored.Since = "@every 1s", epoch, epoch
		s, err := NewSchedule(stored, nil)
		require.NoError(t, err)
		s.Job = &schema.Record{Kind: "a", State: schema.Pending, Schedule: stored.Name}
		d.SetSchedule(stored.Name, s)
	}
	ran, revision := map[string]int{}, int64(1)
	for now := epoch.Add(time.Second); now < epoch.Add(41*time.Second); now = now.Add(100 * time.Millisecond) {
		plan := d.Step(now)
		for _, tick := range plan.Ticks {
			require.Zero(t, tick.Instant, "a tick was stored to wait")
			d.SetPosition(tick.Schedule, tick.Position)
			d.SettleTick(tick)
		}
		for _, a := range plan.Assignments {
			for i, j := range a.Jobs {
				revision++
				j.State, j.Worker, j.Finished, j.Created, j.Revision = schema.Succeeded, "", now, revision, revision
				d.SetJob(j)
				d.SetPosition(j.Schedule, a.Ticks[i].Position)
				ran[j.Schedule]++
			}
			d.SettleAssignment(a)
		}
	}
	require.Len(t, ran, 1000)
	counts := slices.Collect(maps.Values(ran))
	require.GreaterOrEqual(t, slices.Min(counts), 9)
	require.LessOrEqual(t, slices.Max(counts), 11)
}
