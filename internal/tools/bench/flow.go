//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// work runs a node in this process, whose handler for the benchmark's kind is handle.
func (s *site) work(ctx context.Context, handle func(*scheduler.Attempt)) error {
	st, err := s.open(ctx)
	if err != nil {
		return err
	}
	jobs, err := scheduler.New(st, scheduler.Config{})
	if err != nil {
		return err
	}
	s.background(ctx, jobs.Run)
	return scheduler.Handle(jobs, kind, func(_ context.Context, job *scheduler.Attempt, _ payload) error {
		handle(job)
		return nil
	})
}

func quietTenantWait(ctx context.Context, l *lab) error {
	const flood, probes, takes = 100_000, 100, 50 * time.Millisecond
	waits, err := onEtcd(ctx, l, 1, func(s *site) (waits []time.Duration, _ error) {
		loud := kind.Job(hundredBytes).With(scheduler.Options{Tenant: "loud"})
		if _, err := s.jobs.EnqueueMany(ctx, slices.Repeat([]scheduler.Job{loud}, flood)); err != nil {
			return nil, err
		}
		started := make(chan sample, probes)
		var ran atomic.Int64
		err := s.work(ctx, func(job *scheduler.Attempt) {
			ran.Add(1)
			if job.Tenant() == "quiet" {
				started <- sample{at: time.Now()}
			}
			time.Sleep(takes)
		})
		if err != nil {
			return nil, err
		}
		if err := until(ctx, time.Millisecond, func() (bool, error) { return ran.Load() > 1000, nil }); err != nil {
			return nil, err
		}
		for range probes {
			time.Sleep(takes + rand.N(takes)) // at any point in the flood's rhythm
			began := time.Now()
			if _, err := s.jobs.Enqueue(ctx, kind.Job(hundredBytes).With(scheduler.Options{Tenant: "quiet"})); err != nil {
				return nil, err
			}
			start, err := take(ctx, started, 1)
			if err != nil {
				return nil, err
			}
			waits = append(waits, start[0].at.Sub(began))
		}
		return waits, expect("floods that had not yet drained", ran.Load() < flood, true)
	})
	if err != nil {
		return err
	}
	l.figure("quiet_tenant_wait", float64(median(waits))/float64(takes))
	l.detail("quiet_tenant_wait", "the longest", float64(slices.Max(waits))/float64(takes))
	return nil
}

// rateAchieved counts from the moment that the queue is resumed, so that a slow first start
// cannot make the rest look faster than the limit.
func rateAchieved(ctx context.Context, l *lab) error {
	const seconds = 4
	rates := []int{10, 200, 2000}
	var shares []float64
	for _, rate := range rates {
		share, err := onEtcd(ctx, l, 1, func(s *site) (float64, error) {
			queue := s.jobs.Queue("")
			n := seconds*rate + 1
			started := make(chan sample, n)
			err := errors.Join(
				queue.Configure(ctx, scheduler.QueueConfig{Rate: float64(rate)}),
				queue.Pause(ctx),
				s.fill(ctx, make([]time.Time, n)),
				s.work(ctx, func(*scheduler.Attempt) { started <- sample{at: time.Now()} }),
				sleep(ctx, time.Second))
			began := time.Now()
			if err := errors.Join(err, queue.Resume(ctx)); err != nil {
				return 0, err
			}
			starts, err := take(ctx, started, n)
			if err != nil {
				return 0, err
			}
			return seconds / starts[n-1].at.Sub(began).Seconds(), nil
		})
		if err != nil {
			return err
		}
		shares = append(shares, share)
	}
	l.figure("rate_achieved", slices.Min(shares))
	for i, rate := range rates {
		l.detail("rate_achieved", fmt.Sprint("at ", rate), shares[i])
	}
	return expect("rates that were exceeded", slices.Max(shares) > 1, false)
}

// idleQueues compares a node that has run a job in each of 1,000 queues with one that has only one queue.
func idleQueues(ctx context.Context, l *lab) error {
	const n = 1000
	var mib [2]float64
	err := inParallel(2, func(i int) (err error) { // since both mostly wait
		mib[i], err = onEtcd(ctx, l, 1, func(s *site) (float64, error) { return s.idleNode(ctx, 1+i*n) })
		return err
	})
	if err != nil {
		return err
	}
	l.figure("idle_queue_kib", (mib[1]-mib[0])*1024/n)
	return nil
}

// idleNode measures a node that has run a job in each of so many queues.
func (s *site) idleNode(ctx context.Context, queues int) (mib float64, _ error) {
	node, err := s.spawn(ctx, "node", "-jobs")
	if err != nil {
		return mib, err
	}
	err = inParallel(queues, func(i int) error {
		_, err := s.jobs.Enqueue(ctx, kind.Job(hundredBytes).With(scheduler.Options{Queue: strconv.Itoa(i)}))
		return err
	})
	if err != nil {
		return mib, err
	}
	if err := errors.Join(node.await(ctx, queues), sleep(ctx, 5*time.Second)); err != nil {
		return mib, err
	}
	mib, err = resident(node.cmd.Process.Pid)
	return mib, errors.Join(err, node.stop())
}
