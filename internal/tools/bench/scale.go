//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// A footprint is what a process needs to start its first job.
type footprint struct{ seconds, mib float64 }

// start has two etcds take turns, so that both sizes meet the machine in one mood.
func start(ctx context.Context, l *lab) error {
	_, err := onEtcd(ctx, l, 1, func(few *site) (footprint, error) {
		return onEtcd(ctx, l, 1, func(many *site) (none footprint, err error) {
			err = few.store100k(ctx, 1)
			if err == nil && l.wants("growth_1m") {
				err = many.store100k(ctx, 10)
			}
			err = errors.Join(err, sleep(ctx, time.Second))
			if err != nil { // etcd flushes what it was given
				return none, err
			}
			before, err := few.startNode(ctx)
			if err != nil {
				return none, err
			}
			l.figure("start_100k_s", before.seconds)
			l.figure("rss_100k_mib", before.mib)
			if !l.wants("growth_1m") {
				return none, few.expectJobs(ctx, 100_001, 1)
			}
			large, err := many.startNode(ctx)
			if err != nil {
				return none, err
			}
			after, err := few.startNode(ctx)
			l.figure("growth_1m", 2*max(large.seconds/(before.seconds+after.seconds), large.mib/(before.mib+after.mib)))
			l.detail("growth_1m", "start, s", large.seconds)
			l.detail("growth_1m", "memory, MiB", large.mib)
			return none, errors.Join(err, few.expectJobs(ctx, 100_002, 2), many.expectJobs(ctx, 1_000_001, 1))
		})
	})
	return err
}

func (s *site) expectJobs(ctx context.Context, all, run int) error {
	stored, succeeded, err := s.count(ctx)
	return errors.Join(err, expect("jobs", stored, all), expect("jobs that succeeded", succeeded, run))
}

// store100k stores so many times 100,000 jobs, due tomorrow in no order.
func (s *site) store100k(ctx context.Context, times int) error {
	due := make([]time.Time, times*100_000)
	tomorrow := time.Now().Add(24 * time.Hour)
	for i := range due {
		due[i] = tomorrow.Add(time.Duration(i*7919%len(due)) * time.Millisecond)
	}
	if err := s.jobs.Queue("").Configure(ctx, scheduler.QueueConfig{MaxBacklog: 2 * len(due)}); err != nil {
		return err
	}
	for part := range slices.Chunk(due, 10_000) {
		if err := s.fill(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// startNode adds a job that is due, and starts a node.
func (s *site) startNode(ctx context.Context) (f footprint, err error) {
	if err := s.enqueue(ctx); err != nil {
		return f, err
	}
	began := time.Now()
	node, err := s.spawn(ctx, "node", "-jobs")
	if err == nil {
		err = node.await(ctx, 1)
	}
	if err != nil {
		return f, err
	}
	f.seconds = node.seen()[0].at.Sub(began).Seconds()
	f.mib, err = resident(node.cmd.Process.Pid)
	return f, errors.Join(err, node.stop(), expect("jobs that ran", len(node.seen()), 1))
}
