//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// everySecond declares n schedules, as a service would when it starts.
func (s *site) everySecond(ctx context.Context, n int, like scheduler.Schedule) error {
	schedules := make([]scheduler.Schedule, n)
	for i := range schedules {
		like.Name = strconv.Itoa(i)
		like.Cron = "@every 1s"
		like.Job = kind.Job(hundredBytes)
		schedules[i] = like
	}
	return s.jobs.DeclareSchedules(ctx, "bench", schedules...)
}

// dueIn returns the samples that were due in a span of time.
func dueIn(samples []sample, from time.Time, span time.Duration) []sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.due.Before(from) || !s.due.Before(from.Add(span)) })
}

// distinct counts samples, and those that repeat another only once.
func distinct(samples []sample) int {
	seen := map[sample]bool{}
	for _, s := range samples {
		s.at = time.Time{}
		seen[s] = true
	}
	return len(seen)
}

// ticksOnTime counts a tick that is skipped as one that is late.
func ticksOnTime(ctx context.Context, l *lab) error {
	const n, seconds = 5000, 30
	ticks, err := onEtcd(ctx, l, 1, func(s *site) ([]sample, error) {
		node, err := s.spawn(ctx, "node", "-jobs")
		if err != nil {
			return nil, err
		}
		if err := s.everySecond(ctx, n, scheduler.Schedule{}); err != nil {
			return nil, err
		}
		from := time.Now().Add(2 * time.Second)
		err = errors.Join(sleep(ctx, time.Until(from)+(seconds+1)*time.Second), node.stop())
		return dueIn(node.seen(), from, seconds*time.Second), err
	})
	if err != nil || len(ticks) == 0 {
		return errors.Join(err, errors.New("no tick was counted"))
	}
	late := slices.Sorted(slices.Values(delays(ticks)))
	onTime, _ := slices.BinarySearch(late, 250*time.Millisecond)
	l.figure("ticks_on_time", float64(onTime)/(n*seconds))
	l.detail("ticks_on_time", "share that ran", float64(len(ticks))/(n*seconds))
	l.detail("ticks_on_time", "median, ms", milliseconds(median(late)))
	l.detail("ticks_on_time", "99th percentile, ms", milliseconds(late[len(late)*99/100]))
	return errors.Join(expect("distinct ticks", distinct(ticks), len(ticks)), expect("ticks that were early", late[0] < 0, false))
}

const (
	fleetSchedules = 1000
	fleetTopics    = 10
	fleetHooks     = 100
	eventsEvery    = 100 * time.Millisecond // in each topic
	leaseTTL       = 10 * time.Second
)

// A fleet is three nodes under a steady load.
type fleet struct {
	*site
	receiver *process
	nodes    []*process // those that have ended too
}

// handover disturbs the node that leads the queue, which is the worst one to lose.
func handover(ctx context.Context, l *lab) error {
	_, err := onEtcd(ctx, l, 1, func(s *site) (*fleet, error) {
		f := &fleet{site: s}
		if err := f.start(ctx); err != nil {
			return f, err
		}
		calm, err := f.watch(ctx, 3*time.Second, func() error { return nil })
		if err != nil {
			return f, err
		}
		added := func(late []time.Duration) time.Duration { return slices.Max(late) - median(calm) }
		leader, err := f.leader(ctx)
		if err == nil && l.wants("handover_ms") {
			stop, unstopped := f.watch(ctx, 2*time.Second, leader.stop)
			join, unjoined := f.watch(ctx, 2*time.Second, func() error { return f.join(ctx, leader.name) })
			if err := errors.Join(unstopped, unjoined); err != nil {
				return f, err
			}
			l.figure("handover_ms", milliseconds(max(added(stop), added(join))))
			l.detail("handover_ms", "stop", milliseconds(added(stop)))
			l.detail("handover_ms", "join", milliseconds(added(join)))
			l.detail("handover_ms", "undisturbed", milliseconds(added(calm)))
			leader, err = f.leader(ctx)
		}
		if err != nil || !l.wants("failover_over_ttl_s") {
			return f, errors.Join(err, f.stop())
		}
		if err := f.awaitRenewal(ctx); err != nil {
			return f, err
		}
		kill, err := f.watch(ctx, leaseTTL+3*time.Second, func() error { leader.kill(); return nil })
		if err == nil {
			l.figure("failover_over_ttl_s", (added(kill) - leaseTTL).Seconds())
		}
		return f, err
	})
	return err
}

// stop lets each node write its profile.
func (f *fleet) stop() (err error) {
	for _, node := range f.nodes {
		err = errors.Join(err, node.stop())
	}
	return err
}

func (f *fleet) start(ctx context.Context) (err error) {
	var url string
	f.receiver, url, err = f.startReceiver(ctx)
	if err != nil {
		return err
	}
	hooks, err := f.subscribe(ctx, url, fleetHooks, fleetTopics)
	if err != nil {
		return err
	}
	for _, name := range []string{"a", "b", "c"} {
		err = errors.Join(err, f.join(ctx, name))
	}
	// With these policies every tick runs, however late.
	err = errors.Join(err, f.everySecond(ctx, fleetSchedules, scheduler.Schedule{Missed: scheduler.MissedAll, Overlap: scheduler.OverlapAllow}))
	f.background(ctx, func(ctx context.Context) error {
		pace := time.NewTicker(eventsEvery / fleetTopics)
		defer pace.Stop()
		for i := 0; ; i++ {
			<-pace.C
			if _, err := hooks.Publish(context.WithoutCancel(ctx), event(i%fleetTopics)); err != nil || ctx.Err() != nil {
				return err
			}
		}
	})
	return errors.Join(err, sleep(ctx, 3*time.Second))
}

func event(topic int) webhook.Event {
	return webhook.Event{Topic: strconv.Itoa(topic), Type: "bench", Payload: fmt.Appendf(nil, "%-100d", time.Now().UnixMicro())}
}

func (f *fleet) join(ctx context.Context, name string) error {
	node, err := f.spawn(ctx, name, "-jobs", "-hooks", "-mortal")
	if err == nil {
		f.nodes = append(f.nodes, node)
	}
	return err
}

func (f *fleet) leader(ctx context.Context) (*process, error) {
	seats, err := election.Seats(ctx, f.store)
	for _, node := range slices.Backward(f.nodes) {
		if slices.ContainsFunc(seats, func(s election.Seat) bool { return s.Election == "dispatch" && s.Leader == node.name }) {
			return node, nil
		}
	}
	return nil, errors.Join(err, errors.New("the queue has no leader"))
}

// awaitRenewal returns when the lease of the queue's leader has its whole TTL before it.
func (f *fleet) awaitRenewal(ctx context.Context) error {
	key, err := f.Client.Get(ctx, "/tenure/elections/@tenure.queues/", clientv3.WithFirstCreate()...)
	if err != nil || len(key.Kvs) == 0 {
		return errors.Join(err, errors.New("the queue has no leader"))
	}
	last := int64(leaseTTL)
	return until(ctx, 10*time.Millisecond, func() (renewed bool, _ error) {
		left, err := f.Client.TimeToLive(ctx, clientv3.LeaseID(key.Kvs[0].GetLease()))
		if err == nil {
			renewed = left.TTL > last
			last = left.TTL
		}
		return renewed, err
	})
}

// watch does something, and returns the delays of all the ticks and events that were
// due from a second before until some time after. It waits until all have arrived.
func (f *fleet) watch(ctx context.Context, span time.Duration, disturb func() error) ([]time.Duration, error) {
	from := time.Now().Add(-time.Second)
	if err := errors.Join(disturb(), sleep(ctx, time.Until(from)+span+2*time.Second)); err != nil {
		return nil, err
	}
	span += time.Second
	var ticks, calls []sample
	err := until(ctx, 500*time.Millisecond, func() (bool, error) {
		ticks = nil
		calls = f.receiver.seen()
		for _, node := range f.nodes {
			ticks = append(ticks, dueIn(node.seen(), from, span)...)
		}
		past := map[int64]bool{}
		for _, c := range dueIn(calls, from.Add(span), patience) {
			past[c.source] = true
		}
		return distinct(ticks) == fleetSchedules*int(span/time.Second) && len(past) == fleetHooks, nil
	})
	first, gap := firstArrivals(calls)
	return delays(append(ticks, dueIn(first, from, span)...)), errors.Join(err, gap)
}
