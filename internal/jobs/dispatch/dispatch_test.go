package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

var epoch = stamp.Of(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

// A world is a queue without etcd. Its leader sees changes late, its commits land
// late and out of order, and it can be replaced at any moment.
type world struct {
	t         require.TestingT
	now       stamp.Time
	revision  int64
	limits    schema.Limits
	rate      stamp.Time
	jobs      map[string]schema.Job
	workers   map[string]schema.Worker
	schedule  *Schedule
	position  schema.Position
	tenants   map[string]schema.TenantLimits
	rates     map[string]storedRate
	full      map[string]bool
	lookahead time.Duration
	ahead     int // that workers ask for

	leader   *Dispatcher
	unseen   []func()
	flights  []func()
	wake     stamp.Time
	starts   []stamp.Time
	ticks    []stamp.Time
	startsOf map[string][]stamp.Time // by tenant
}

type storedRate struct {
	full     stamp.Time
	revision int64
}

func newWorld(t require.TestingT, limits schema.Limits) *world {
	w := &world{t: t, now: epoch, limits: limits, jobs: map[string]schema.Job{}, workers: map[string]schema.Worker{}}
	w.tenants, w.rates, w.full, w.startsOf = map[string]schema.TenantLimits{}, map[string]storedRate{}, map[string]bool{}, map[string][]stamp.Time{}
	w.elect()
	return w
}

// elect replaces the leader. What the old one had in the air is fenced off.
func (w *world) elect() {
	w.leader, w.unseen, w.flights = New(0), nil, nil
	w.leader.SetLimits(w.limits)
	w.leader.SetRate(w.rate)
	w.leader.Lookahead = w.lookahead
	for name, l := range w.tenants {
		w.leader.SetTenant(name, l)
	}
	for name, r := range w.rates {
		w.leader.SetTenantRate(name, r.full, r.revision)
	}
	for name := range w.full {
		w.leader.SetTenantFull(name, true)
	}
	for _, id := range slices.Sorted(maps.Keys(w.jobs)) {
		w.leader.SetJob(w.jobs[id])
	}
	for _, worker := range w.workers {
		w.leader.SetWorker(worker)
	}
	w.leader.SetPosition("s", w.position)
	w.leader.SetSchedule("s", w.schedule)
}

func (w *world) put(j schema.Job) {
	if w.revision++; j.Created == 0 {
		j.Created = w.revision
	}
	j.Revision, w.unseen = w.revision, append(w.unseen, func() { w.leader.SetJob(j) })
	w.jobs[j.ID] = j
}

func (w *world) join(capacity int, kinds ...string) {
	w.revision++
	worker := schema.Worker{Offer: schema.Offer{Kinds: kinds, Capacity: capacity, Ahead: w.ahead}, ID: fmt.Sprint("w", w.revision), Revision: w.revision}
	w.workers[worker.ID], w.unseen = worker, append(w.unseen, func() { w.leader.SetWorker(worker) })
}

func (w *world) kill(id string) {
	delete(w.workers, id)
	w.unseen = append(w.unseen, func() { w.leader.DropWorker(id) })
}

func (w *world) current(jobs ...schema.Job) bool {
	return !slices.ContainsFunc(jobs, func(j schema.Job) bool { return w.jobs[j.ID].Revision != j.Revision })
}

func (w *world) fly(commit, settle func()) {
	w.flights = append(w.flights, func() {
		commit()
		w.unseen = append(w.unseen, settle)
	})
}

func (w *world) step() {
	plan, decided := w.leader.Step(w.now), w.now
	w.wake = plan.Wake
	for _, a := range plan.Assignments {
		w.fly(func() {
			if w.workers[a.Worker.ID].Revision == a.Worker.Revision && w.current(a.Jobs...) {
				for _, t := range a.Ticks {
					w.moveOn(*t, decided)
				}
				for _, j := range a.Jobs {
					require.LessOrEqual(w.t, j.Due(), decided, "started early")
					if j.Revision == 0 {
						j.Created = 0
					} else {
						require.Equal(w.t, schema.Pending, w.jobs[j.ID].State)
					}
					require.Contains(w.t, a.Worker.Kinds, j.Kind)
					w.put(j)
					require.False(w.t, j.HasExpired(decided), "assigned after its expiry")
					require.LessOrEqual(w.t, j.Started, decided.Add(w.lookahead))
					w.starts, w.rate = append(w.starts, j.Started), a.Rate
					w.startsOf[j.Tenant] = append(w.startsOf[j.Tenant], j.Started)
					w.checkLimits(j)
				}
				for _, r := range a.TenantRates {
					w.setRate(r.Tenant, storedRate{r.Full, w.revision})
				}
			}
		}, func() { w.leader.SettleAssignment(a) })
	}
	for _, r := range plan.Recoveries {
		j := r.Job
		j.Record = j.Recovered(r.Wait, decided)
		if r.Job.FailsIfLost() {
			j.State, j.Finished = schema.Failed, decided
		}
		w.fly(func() {
			if w.current(j) {
				require.NotContains(w.t, w.workers, w.jobs[j.ID].Worker, "recovered from a live worker")
				w.put(j)
			}
		}, func() { w.leader.SettleRecovery(r) })
	}
	for _, e := range plan.Endings {
		jobs := e.Jobs
		w.fly(func() {
			if w.current(jobs...) {
				for _, j := range jobs {
					require.True(w.t, e.State == schema.Cancelled || j.State == schema.Pending && j.HasExpired(decided))
					j.State, j.Finished = e.State, decided
					w.put(j)
				}
			}
		}, func() { w.leader.SettleEnding(e) })
	}
	for _, updates := range plan.Tenants {
		w.fly(func() { w.updateTenants(updates) }, func() { w.leader.SettleTenants(updates) })
	}
	for _, jobs := range plan.Trims {
		w.fly(func() {
			if w.current(jobs...) {
				for _, j := range jobs {
					require.False(w.t, w.jobs[j.ID].Trimmed, "it is trimmed twice")
					w.put(j)
				}
			}
		}, func() { w.leader.SettleSweep(jobs) })
	}
	for _, jobs := range plan.Sweeps {
		w.fly(func() {
			for _, j := range jobs {
				if w.current(j) {
					require.True(w.t, j.State.Final() && j.Worker == "")
					delete(w.jobs, j.ID)
					w.unseen = append(w.unseen, func() { w.leader.DropJob(j.ID) })
				}
			}
		}, func() { w.leader.SettleSweep(jobs) })
	}
	for _, t := range plan.Ticks {
		w.fly(func() {
			if w.moveOn(t, decided); t.Instant != 0 {
				w.put(schema.Job{ID: schema.TickID("s", 1, t.Instant), Record: schema.Record{Kind: "a", State: schema.Pending, Schedule: "s", Enqueued: decided}})
			}
		}, func() { w.leader.SettleTick(t) })
	}
}

func (w *world) setRate(tenant string, r storedRate) {
	w.rates[tenant], w.unseen = r, append(w.unseen, func() { w.leader.SetTenantRate(tenant, r.full, r.revision) })
	if r.revision == 0 {
		delete(w.rates, tenant)
	}
}

func (w *world) setTenant(name string, l schema.TenantLimits) {
	w.tenants[name], w.unseen = l, append(w.unseen, func() { w.leader.SetTenant(name, l) })
}

func (w *world) updateTenants(updates []schema.TenantUpdate) {
	for _, u := range updates {
		if u.DropRate != 0 && u.DropRate != w.rates[u.Tenant].revision {
			return
		}
	}
	for _, u := range updates {
		if u.DropRate != 0 {
			w.setRate(u.Tenant, storedRate{})
		}
		if u.Full != w.full[u.Tenant] {
			w.unseen = append(w.unseen, func() { w.leader.SetTenantFull(u.Tenant, u.Full) })
		}
		if w.full[u.Tenant] = true; !u.Full {
			delete(w.full, u.Tenant)
		}
	}
}

func (w *world) moveOn(t schema.Tick, decided stamp.Time) {
	w.position, w.unseen = t.Position, append(w.unseen, func() { w.leader.SetPosition("s", t.Position) })
	if t.Instant != 0 {
		require.LessOrEqual(w.t, t.Instant, decided, "ticked early")
		w.ticks = append(w.ticks, t.Instant)
	}
}

func (w *world) checkLimits(started schema.Job) {
	var all, onWorker, onKey, ofTenant int
	for _, j := range w.jobs {
		if _, alive := w.workers[j.Worker]; alive {
			if all++; j.Worker == started.Worker {
				onWorker++
				together := j.ID != started.ID && min(j.Suspicion(), started.Suspicion()) != schema.Clear
				require.False(w.t, together && max(j.Suspicion(), started.Suspicion()) == schema.Isolated, "%s runs beside %s", started.ID, j.ID)
			}
			if j.Tenant == started.Tenant {
				ofTenant++
			}
			if j.Key == started.Key {
				onKey++
			}
		}
		if started.Key == "ordered" && j.Key == started.Key && j.Created < started.Created && j.At == 0 && started.At == 0 && !j.HasExpired(w.now) {
			require.True(w.t, j.State.Final(), "%s overtook %s", started.ID, j.ID)
		}
	}
	require.LessOrEqual(w.t, all, w.limits.WithDefaults().Concurrency)
	require.LessOrEqual(w.t, onWorker, w.workers[started.Worker].Capacity+w.workers[started.Worker].Ahead)
	tenant := w.tenants[started.Tenant].InQueue(started.Tenant, w.limits.Tenants)
	require.False(w.t, tenant.Paused)
	require.LessOrEqual(w.t, ofTenant, cmp.Or(tenant.Concurrency, all))
	if started.Key != "" {
		require.LessOrEqual(w.t, onKey, max(1, int(started.KeyLimit)))
	}
}

func (w *world) see(n int) {
	for ; n > 0 && len(w.unseen) > 0; n-- {
		event := w.unseen[0]
		w.unseen = w.unseen[1:]
		event()
	}
}

func (w *world) land(i int) {
	flight := w.flights[i]
	w.flights = slices.Delete(w.flights, i, i+1)
	flight()
}

// quiesce lets everything happen that needs no time.
func (w *world) quiesce() {
	for w.step(); len(w.unseen)+len(w.flights) > 0; w.step() {
		for len(w.flights) > 0 {
			w.land(0)
		}
		w.see(len(w.unseen))
	}
}

// held returns the jobs on live workers, in the order of their assignment.
func (w *world) held() (jobs []schema.Job) {
	for _, j := range w.jobs {
		if _, alive := w.workers[j.Worker]; alive {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b schema.Job) int { return int(a.Revision - b.Revision) })
	return jobs
}

func (w *world) finish(j schema.Job, state schema.State) {
	if j.Worker = ""; j.State == schema.Running {
		j.State, j.Retry = state, w.now.Add(time.Second)
	}
	if j.State.Final() {
		j.Finished = w.now
	}
	w.put(j)
}

func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := schema.Limits{
			Concurrency: rapid.IntRange(0, 4).Draw(t, "concurrency"), Rate: rapid.SampledFrom([]float64{0, 0, 2}).Draw(t, "rate"), Burst: 2,
			Succeeded: schema.Retention{Count: 2, Bytes: 3 * schema.MinSize}, Failed: schema.Retention{Age: time.Second, Bytes: schema.MinSize},
		}
		limits.Tenants.MaxBacklog = 3
		w := newWorld(t, limits)
		w.ahead = rapid.IntRange(0, 3).Draw(t, "ahead")
		w.lookahead = rapid.SampledFrom([]time.Duration{0, MaxLookahead}).Draw(t, "lookahead")
		w.tenants = map[string]schema.TenantLimits{
			"limited": {Concurrency: 1, Weight: 5},
			"paced":   {Rate: rapid.SampledFrom([]float64{1, 70}).Draw(t, "tenant's rate"), Burst: rapid.IntRange(1, 2).Draw(t, "burst")},
			"paused":  {Paused: true},
		}
		w.elect()
		for range rapid.IntRange(20, 400).Draw(t, "steps") {
			switch op := rapid.IntRange(0, 19).Draw(t, "op"); {
			case op < 4:
				j := schema.Job{ID: fmt.Sprint("j", w.revision), Record: schema.Record{
					Kind: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "kind"), State: schema.Pending, Enqueued: w.now,
					Priority: rapid.Int32Range(0, 2).Draw(t, "priority"), Key: rapid.SampledFrom([]string{"", "ordered", "pair"}).Draw(t, "key"),
					At: rapid.SampledFrom([]stamp.Time{0, 0, w.now.Add(time.Second)}).Draw(t, "at"),
				}}
				j.Lost, j.Size = rapid.SampledFrom([]int32{0, 0, 1, schema.IsolatedAfter}).Draw(t, "lost"), schema.MinSize
				j.Tenant = rapid.SampledFrom([]string{"", "", "plain", "limited", "paced", "paced", "paused"}).Draw(t, "tenant")
				j.Expires = rapid.SampledFrom([]stamp.Time{0, 0, 0, w.now.Add(1200 * time.Millisecond)}).Draw(t, "expires")
				j.Named = rapid.Bool().Draw(t, "named")
				if j.Key == "pair" {
					j.KeyLimit = 2
				}
				w.put(j)
			case op < 7:
				w.see(rapid.IntRange(1, 8).Draw(t, "events"))
			case op < 10:
				w.step()
			case op < 13 && len(w.flights) > 0:
				w.land(rapid.IntRange(0, len(w.flights)-1).Draw(t, "flight"))
			case op < 15 && len(w.held()) > 0:
				w.finish(rapid.SampledFrom(w.held()).Draw(t, "job"), rapid.SampledFrom([]schema.State{schema.Succeeded, schema.Pending, schema.Failed}).Draw(t, "outcome"))
			case op == 15 && len(w.jobs) > 0:
				if j := w.jobs[rapid.SampledFrom(slices.Sorted(maps.Keys(w.jobs))).Draw(t, "victim")]; !j.State.Final() {
					j.State, j.Finished = schema.Cancelled, w.now
					w.put(j)
				}
			case op == 16 && len(w.workers) > 1:
				w.kill(rapid.SampledFrom(slices.Sorted(maps.Keys(w.workers))).Draw(t, "worker"))
			case op == 17:
				w.elect()
			case len(w.workers) < 3:
				w.join(rapid.IntRange(1, 3).Draw(t, "capacity"), rapid.SampledFrom([][]string{{"a"}, {"b"}, {"a", "b"}}).Draw(t, "kinds")...)
			default:
				w.now = w.now.Add(300 * time.Millisecond)
			}
		}

		// Nothing starves: with a worker for every kind, and time moving only to when
		// the dispatcher asks to be woken, everything finishes and is swept.
		w.join(1, "a", "b")
		w.setTenant("paused", schema.TenantLimits{})
		for w.quiesce(); len(w.held()) > 0 || w.wake != 0; w.quiesce() {
			if held := w.held(); len(held) > 0 {
				w.finish(held[0], schema.Succeeded)
			} else {
				require.Greater(t, w.wake, w.now)
				w.now = w.wake
			}
		}
		require.Empty(t, w.jobs)
		require.Zero(t, len(w.leader.jobs)+len(w.leader.ready.keys)+w.leader.running+w.leader.backlog+len(w.leader.unchecked))
		require.Empty(t, w.leader.classes.active)
		require.Empty(t, w.rates)
		require.Empty(t, w.full)
		require.Subset(t, []string{"", "limited", "paced"}, slices.Collect(maps.Keys(w.leader.tenants.byName)))
		require.Zero(t, w.leader.succeeded.bytes+w.leader.failed.bytes)

		requireWithinRate(t, w.starts, limits.Rate, limits.Burst)
		requireWithinRate(t, w.startsOf["paced"], w.tenants["paced"].Rate, w.tenants["paced"].Burst)
	})
}

func requireWithinRate(t require.TestingT, starts []stamp.Time, rate float64, burst int) {
	slices.Sort(starts)
	for i := 0; rate > 0 && i < len(starts); i++ {
		for k := i; k < min(len(starts), i+200); k++ {
			if float64(k-i+1) > float64(burst)+rate*starts[k].Sub(starts[i]).Seconds()+1e-9 {
				require.Failf(t, "the rate is exceeded", "%d starts in %v", k-i+1, starts[k].Sub(starts[i]))
			}
		}
	}
}

func TestTicksAreTheSameWithAndWithoutChangesOfLeader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		instants, err := NewInstants("s", schema.Timetable{
			Cron:   rapid.SampledFrom([]string{"@every 7s", "*/5 * * * * *", "* * * * *"}).Draw(t, "cron"),
			Jitter: rapid.SampledFrom([]time.Duration{0, 3 * time.Second, time.Hour}).Draw(t, "jitter"),
			Missed: rapid.SampledFrom([]string{"", schema.MissedSkip, schema.MissedAll}).Draw(t, "missed"), MaxMissed: 3,
			MaxTicks: rapid.SampledFrom([]int64{0, 5}).Draw(t, "max"),
		}, epoch)
		require.NoError(t, err)
		schedule := &Schedule{Instants: instants, Since: epoch, Incarnation: 1, Generation: 1, Overlap: rapid.SampledFrom([]string{"", schema.OverlapAllow}).Draw(t, "overlap")}
		steady, shaky, capacity := newWorld(t, schema.Limits{}), newWorld(t, schema.Limits{}), rapid.IntRange(1, 10).Draw(t, "capacity")
		for _, w := range []*world{steady, shaky} {
			w.schedule, w.revision = new(*schedule), 1
			if rapid.Bool().Draw(t, "created assigned") {
				w.schedule.Job = &schema.Record{Kind: "a", State: schema.Pending, Schedule: "s"}
			}
			w.join(capacity, "a")
			w.elect()
		}
		for range 40 {
			pass, finish := time.Duration(rapid.SampledFrom([]int{1, 2, 5, 30, 200}).Draw(t, "pass"))*time.Second, rapid.Bool().Draw(t, "finish")
			steady.now, shaky.now = steady.now.Add(pass), shaky.now.Add(pass)
			for range rapid.IntRange(0, 3).Draw(t, "leaders") {
				if shaky.step(); len(shaky.flights) > 0 && rapid.Bool().Draw(t, "lands") {
					shaky.land(0)
				}
				shaky.elect()
			}
			for _, w := range []*world{steady, shaky} {
				for w.quiesce(); finish && len(w.held()) > 0; w.quiesce() {
					w.finish(w.held()[0], schema.Succeeded)
				}
			}
		}
		require.Equal(t, steady.ticks, shaky.ticks)
		require.Equal(t, steady.position.Skipped, shaky.position.Skipped)
		require.True(t, slices.IsSorted(steady.ticks))
		require.Len(t, slices.Compact(slices.Clone(steady.ticks)), len(steady.ticks))
		if instants.MaxTicks == 0 {
			instants, _ := instants.Walk(epoch, steady.position.Through, 1<<40)
			require.Equal(t, instants, int64(len(steady.ticks))+steady.position.Skipped, "each instant fired or was counted")
		} else {
			require.LessOrEqual(t, len(steady.ticks), 5)
		}
	})
}

func TestTickIsCreatedAssignedOnlyIfNothingStandsInItsWay(t *testing.T) {
	for name, c := range map[string]struct {
		limits  schema.Limits
		other   *schema.Record
		created int
	}{
		"free":             {created: 1},
		"paused":           {limits: schema.Limits{Paused: true}},
		"key is taken":     {other: &schema.Record{Kind: "a", State: schema.Running, Worker: "w2", Key: "k"}},
		"key has a line":   {other: &schema.Record{Kind: "unknown", State: schema.Pending, Key: "k"}},
		"queue is at most": {limits: schema.Limits{Concurrency: 1}, other: &schema.Record{Kind: "a", State: schema.Pending, Enqueued: epoch}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.limits)
			instants, err := NewInstants("s", schema.Timetable{Cron: "@every 1s"}, epoch)
			require.NoError(t, err)
			w.schedule, w.revision = &Schedule{Instants: instants, Since: epoch, Incarnation: 1, Job: &schema.Record{Kind: "a", State: schema.Pending, Schedule: "s", Key: "k"}}, 1
			if w.join(9, "a"); c.other != nil {
				w.put(schema.Job{ID: "other", Record: *c.other})
			}
			w.elect()
			plan, created := w.leader.Step(epoch.Add(time.Second)), 0
			for _, a := range plan.Assignments {
				created += len(a.Ticks)
				w.leader.SettleAssignment(a) // it was refused
			}
			require.Equal(t, []int{c.created, 1 - c.created}, []int{created, len(plan.Ticks)})
			require.Len(t, w.leader.jobs, len(w.jobs), "it knows only the jobs that are stored")
			require.Len(t, w.leader.Step(epoch.Add(time.Second)).Ticks, created, "one that was refused goes by itself")
		})
	}
}

// On a full etcd assignments wait, and sweeps are what makes room.
func TestSweepsGoOnWhileAssignmentsAreStuck(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	w.join(9, "a")
	w.put(schema.Job{ID: "done", Record: schema.Record{Kind: "a", State: schema.Succeeded, Finished: epoch}})
	for i := range maxInflightRounds + 1 {
		w.put(schema.Job{ID: fmt.Sprint(i), Record: schema.Record{Kind: "a", State: schema.Pending}})
		w.see(len(w.unseen))
		w.step()
	}
	require.Len(t, w.flights, maxInflightRounds)
	require.Len(t, w.leader.Step(epoch.Add(25*time.Hour)).Sweeps, 1)
}

func TestPriorityThenDueTime(t *testing.T) {
	w := newWorld(t, schema.Limits{})
	for id, r := range map[string]schema.Record{
		"4": {Priority: -1}, "3": {}, "2": {At: epoch - 5}, "1": {Priority: 1, Kind: "b"}, "0": {Priority: 9, Kind: "unknown"},
	} {
		if r.State, r.Enqueued = schema.Pending, epoch; r.Kind == "" {
			r.Kind = "a"
		}
		w.put(schema.Job{ID: id, Record: r})
	}
	w.join(1, "a", "b")
	var order []string
	for w.quiesce(); len(w.held()) > 0; w.quiesce() {
		order = append(order, w.held()[0].ID)
		w.finish(w.held()[0], schema.Succeeded)
	}
	require.Equal(t, []string{"1", "2", "3", "4"}, order)
}

// BenchmarkDispatch takes one job from enqueue to outcome, behind a backlog that
// outranks it and cannot start, or beside one that can.
func BenchmarkDispatch(b *testing.B) {
	for _, front := range []struct {
		name string
		schema.Record
	}{
		{"ready", schema.Record{Kind: "a", Priority: -1}},
		{"blocked-key", schema.Record{Kind: "a", Key: "k", Priority: 1}},
		{"unknown-kind", schema.Record{Kind: "unknown", Priority: 1}},
	} {
		for _, backlog := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", front.name, backlog), func(b *testing.B) {
				d := New(0)
				d.SetWorker(schema.Worker{Offer: schema.Offer{Kinds: []string{"a"}, Capacity: 2}, ID: "w"})
				d.SetJob(schema.Job{ID: "holder", Record: schema.Record{Kind: "a", State: schema.Running, Worker: "w", Key: "k"}})
				front.State = schema.Pending
				for i := range backlog {
					d.SetJob(schema.Job{ID: fmt.Sprint(i), Created: int64(i), Record: front.Record})
				}
				for b.Loop() {
					d.SetJob(schema.Job{ID: "x", Revision: 1, Record: schema.Record{Kind: "a", State: schema.Pending}})
					a := d.Step(epoch).Assignments[0]
					d.SetJob(schema.Job{ID: a.Jobs[0].ID, Revision: 2, Record: a.Jobs[0].Record})
					d.SettleAssignment(a)
					d.DropJob(a.Jobs[0].ID)
				}
			})
		}
	}
}
