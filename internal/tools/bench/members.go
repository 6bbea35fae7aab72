//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/scheduler"
)

// onServe measures something on three members that are "tenure serve".
func onServe(ctx context.Context, l *lab, flags []string, measure func(*site) (float64, error)) (float64, error) {
	binary, err := cluster.BuildTenure(ctx, l.dir)
	if err != nil {
		return 0, err
	}
	return onCluster(ctx, l, func(dir string) (*cluster.Cluster, error) { return cluster.Serve(ctx, binary, dir, 3, flags...) }, measure)
}

func (l *lab) onMembers(flags ...string) contender {
	return func(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
		return onServe(ctx, l, flags, func(s *site) (float64, error) { return measure(tenureQueue{site: s, slots: slots, handle: handle}) })
	}
}

// serveVsEtcd also measures members whose own nodes and dashboards are on another prefix, and so have nothing to do.
func serveVsEtcd(ctx context.Context, l *lab) error {
	const figure = "serve_vs_etcd"
	if err := l.compare(figure, "jobs/s", l.onMembers().side(ctx, "serve", slots, drain), l.onTenure(3).side(ctx, "etcd", slots, drain)); err != nil {
		return err
	}
	idle, err := l.onMembers("--prefix", "/idle/").side(ctx, "serve", slots, drain).measure()
	l.detail(figure, "serve with idle nodes, jobs/s", idle)
	return err
}

// memberFailover kills etcd's leader while the members work one job after another. It is the worst case, in which that member also
// leads the queue.
func memberFailover(ctx context.Context, l *lab) error {
	const figure = "member_failover_s"
	for _, leadsQueue := range []bool{true, false} {
		pause, err := onServe(ctx, l, nil, func(s *site) (float64, error) { return s.pauseAtKill(ctx, leadsQueue) })
		if err != nil {
			return err
		}
		if leadsQueue {
			l.figure(figure, pause)
			l.detail(figure, "the leases' TTL", lease.DefaultTTL.Seconds())
		} else {
			l.detail(figure, "if another member leads the queue", pause)
		}
	}
	return nil
}

// pauseAtKill returns the longest time between two jobs' successes, in seconds.
func (s *site) pauseAtKill(ctx context.Context, leadsQueue bool) (float64, error) {
	job := scheduler.Job{Kind: "publish", Args: []byte(`{"topic":"t","type":"x"}`)}
	var mu sync.Mutex
	var longest time.Duration
	last := time.Now()
	var waiting sync.WaitGroup
	defer waiting.Wait()
	flow := func(d time.Duration) error {
		flowing, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		for backoff.Sleep(flowing, 50*time.Millisecond) {
			waiting.Go(func() {
				receipt, err := s.jobs.Enqueue(flowing, job)
				if err == nil {
					_, err = receipt.Wait(flowing)
				}
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					longest = max(longest, time.Since(last))
					last = time.Now()
				}
			})
		}
		waiting.Wait()
		return ctx.Err()
	}

	if err := flow(3 * time.Second); err != nil {
		return 0, err
	}
	victim, err := s.makeLeader(ctx, leadsQueue)
	if err := errors.Join(err, flow(time.Second+rand.N(lease.DefaultTTL/3))); err != nil {
		return 0, err
	}
	longest = 0
	victim.Kill()
	err = flow(lease.DefaultTTL + 6*time.Second)
	return max(longest, time.Since(last)).Seconds(), err
}

// makeLeader moves etcd's leadership to the member that leads the queue, or to another.
func (s *site) makeLeader(ctx context.Context, leadsQueue bool) (*cluster.Member, error) {
	seats, err := election.Seats(ctx, s.store)
	seat := slices.IndexFunc(seats, func(seat election.Seat) bool { return seat.Owner == "tenure.queues/default" })
	if err != nil || seat < 0 {
		return nil, errors.Join(err, errors.New("the queue has no leader"))
	}
	next := s.Members[slices.IndexFunc(s.Members, func(m *cluster.Member) bool { return (m.Name == seats[seat].Leader) == leadsQueue })]
	status, err := s.Client.Status(ctx, next.Endpoint)
	if err != nil {
		return nil, err
	}
	leader, err := s.Leader(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := s.Client.Dial(leader.Endpoint)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_, err = pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: status.Header.GetMemberId()})
	return next, err
}
