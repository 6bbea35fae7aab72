package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A load is one tenant's endless supply of jobs.
type load struct {
	weight int
	takes  time.Duration
}

// simulate runs the loads on one worker, and returns each tenant's slot time and longest time without a slot.
func simulate(slots int, loads map[string]load, span time.Duration, each func(d *Dispatcher, now stamp.Time)) (used, starved map[string]time.Duration) {
	d, now, serial := New(0), epoch, int64(0)
	used, starved = map[string]time.Duration{}, map[string]time.Duration{}
	d.SetWorker(schema.Worker{Offer: schema.Offer{Kinds: []string{"a"}, Capacity: slots}, ID: "w"})
	enqueue := func(tenant string) {
		serial++
		d.SetJob(schema.Job{ID: fmt.Sprint(serial), Created: serial, Revision: serial, Record: schema.Record{Kind: "a", State: schema.Pending, Tenant: tenant, Enqueued: now}})
	}
	busyUntil := map[string]stamp.Time{}
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		d.SetTenant(name, schema.TenantLimits{Weight: loads[name].weight})
		busyUntil[name] = now
		for range slots + 1 {
			enqueue(name)
		}
	}
	var running []schema.Job
	for now < epoch.Add(span) {
		each(d, now)
		for _, a := range d.Step(now).Assignments {
			for _, j := range a.Jobs {
				l, known := loads[j.Tenant]
				j.Revision, j.Finished = math.MaxInt32, now.Add(cmp.Or(l.takes, time.Second))
				d.SetJob(j)
				running = append(running, j)
				if known {
					used[j.Tenant] += l.takes
					starved[j.Tenant] = max(starved[j.Tenant], now.Sub(busyUntil[j.Tenant]))
					busyUntil[j.Tenant] = max(busyUntil[j.Tenant], j.Finished)
					enqueue(j.Tenant)
				}
			}
			d.SettleAssignment(a)
		}
		slices.SortStableFunc(running, func(a, b schema.Job) int { return cmp.Compare(a.Finished, b.Finished) })
		j := running[0]
		running, now = running[1:], j.Finished
		j.State, j.Worker = schema.Succeeded, ""
		d.SetJob(j)
		d.DropJob(j.ID)
	}
	for name, until := range busyUntil {
		starved[name] = max(starved[name], now.Sub(until))
	}
	return used, starved
}

func undisturbed(*Dispatcher, stamp.Time) {}

func TestTenantsShareSlotTimeByWeightAndNoneStarves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots, loads, weights := rapid.SampledFrom([]int{1, 2, 5, 40}).Draw(t, "slots"), map[string]load{}, 0
		for i := range rapid.IntRange(1, 6).Draw(t, "tenants") {
			l := load{weight: rapid.IntRange(1, 5).Draw(t, "weight"), takes: time.Duration(rapid.IntRange(1, 20).Draw(t, "takes")) * time.Second}
			loads[fmt.Sprint("t", i)], weights = l, weights+l.weight
		}
		span := 3 * time.Hour / time.Duration(min(slots, 10))
		used, starved := simulate(slots, loads, span, undisturbed)
		var all time.Duration
		for name, l := range loads {
			// A slot cannot be split, so with several a share is right to within one.
			tolerance := 1.1
			if slots == 1 {
				tolerance = 0.02
			}
			require.InDelta(t, float64(slots*l.weight)/float64(weights), used[name].Seconds()/span.Seconds(), tolerance*max(1, float64(l.weight*len(loads))/float64(weights)), name)
			require.LessOrEqual(t, starved[name], time.Duration(weights+len(loads))*20*time.Second, name)
			all += used[name]
		}
		require.GreaterOrEqual(t, all, time.Duration(slots)*span, "no slot is left idle")
	})
}

func TestAStreamOfNewTenantsStarvesNoOldOne(t *testing.T) {
	n := 0
	_, starved := simulate(1, map[string]load{"old": {takes: time.Second}}, 10*time.Minute, func(d *Dispatcher, now stamp.Time) {
		n++
		d.SetJob(schema.Job{ID: fmt.Sprint("new", n), Revision: 1, Record: schema.Record{Kind: "a", State: schema.Pending, Tenant: fmt.Sprint(n), Enqueued: now}})
	})
	require.Less(t, starved["old"], time.Minute)
}

func TestANewWeightAppliesToTheJobsThatWait(t *testing.T) {
	loads := map[string]load{"a": {takes: time.Second}, "b": {takes: time.Second}}
	used, _ := simulate(8, loads, 200*time.Second, func(d *Dispatcher, now stamp.Time) {
		if now == epoch.Add(100*time.Second) {
			d.SetTenant("a", schema.TenantLimits{Weight: 3})
		}
	})
	require.InDelta(t, 400+600, used["a"].Seconds(), 10)
}

func TestPriorityComesBeforeTenants(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	for i, r := range []schema.Record{{Tenant: "big", Priority: 1}, {Tenant: "big", Priority: 1}, {Tenant: "big"}, {Tenant: "small"}} {
		r.Kind, r.State = "a", schema.Pending
		w.put(schema.Job{ID: fmt.Sprint(i), Record: r})
	}
	w.join(3, "a")
	w.quiesce()
	require.Equal(t, []string{"0", "1", "3"}, []string{w.held()[0].ID, w.held()[1].ID, w.held()[2].ID})
}

// Slot time says nothing yet here, since no job has ended and the clock stands still.
func TestTheTenantThatHoldsFewerSlotsGoesFirst(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	w.join(4, "a")
	worker := slices.Collect(maps.Keys(w.workers))[0]
	for i := range 3 {
		w.put(schema.Job{ID: fmt.Sprint("held", i), Record: schema.Record{Kind: "a", State: schema.Running, Worker: worker, Tenant: "big", Started: w.now}})
	}
	for _, tenant := range []string{"big", "small"} {
		w.put(schema.Job{ID: tenant, Record: schema.Record{Kind: "a", State: schema.Pending, Tenant: tenant}})
	}
	w.elect()
	w.quiesce()
	require.Equal(t, schema.Running, w.jobs["small"].State)
}

func TestATenantsRateIsStoredByOneRoundAtATime(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	w.setTenant("t", schema.TenantLimits{Rate: 10, Burst: 10})
	w.join(10, "a")
	for i := range 2 {
		w.put(schema.Job{ID: fmt.Sprint(i), Record: schema.Record{Kind: "a", State: schema.Pending, Tenant: "t"}})
		w.see(len(w.unseen))
		w.step()
	}
	require.Len(t, w.flights, 1, "two could land out of order, and store the older state over the newer")
	w.quiesce()
	require.Len(t, w.starts, 2)
}

// Every commit takes 10 ms here, in which a limit of 5,000 a second allows 50 starts.
func TestARateIsReachedAndNotExceeded(t *testing.T) {
	for name, c := range map[string]struct{ queue, tenant, want float64 }{
		"queue": {5000, 0, 5000}, "slow queue": {10, 0, 10}, "tenant": {0, 2000, 2000}, "tenant in a faster queue": {5000, 700, 700}, "tenant in a slower queue": {700, 5000, 700},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, schema.Limits{Rate: c.queue})
			w.lookahead, w.tenants["t"] = MaxLookahead, schema.TenantLimits{Rate: c.tenant}
			w.join(1000, "a")
			for i := range 600 {
				w.put(schema.Job{ID: fmt.Sprint(i), Record: schema.Record{Kind: "a", State: schema.Pending, Tenant: "t"}})
			}
			for round := 0; len(w.starts) < 600; round++ {
				if round%7 == 0 {
					w.elect()
				}
				w.step()
				w.now = w.now.Add(10 * time.Millisecond)
				for len(w.flights) > 0 {
					w.land(0)
				}
				w.see(len(w.unseen))
			}
			requireWithinRate(t, w.starts, c.want, 1)
			require.InEpsilon(t, c.want, 599/w.starts[599].Sub(w.starts[0]).Seconds(), 0.01)
		})
	}
}

func TestMoreExpiriesThanARoundTakesStartNone(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	for i := range 2 * jobsPerEnding * endingsAtOnce {
		w.put(schema.Job{ID: fmt.Sprint(i), Record: schema.Record{Kind: "a", State: schema.Pending, Expires: epoch.Add(time.Second)}})
	}
	w.quiesce()
	require.Equal(t, epoch.Add(time.Second), w.wake)
	w.now = w.wake
	w.join(9, "a")
	w.quiesce()
	require.Empty(t, w.starts)
	require.Zero(t, w.leader.backlog)
}
