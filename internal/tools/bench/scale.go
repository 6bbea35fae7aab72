//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A footprint is what a process needs to start its first job.
type footprint struct{ seconds, mib float64 }

func start(ctx context.Context, l *lab) error {
	_, err := onEtcd(ctx, l, 1, func(s *site) (large footprint, err error) {
		small, err := s.startWith(ctx, 100_000)
		if err != nil {
			return large, err
		}
		l.figure("start_100k_s", small.seconds)
		if l.figure("rss_100k_mib", small.mib); !l.wants("growth_1m") {
			return large, nil
		}
		if large, err = s.startWith(ctx, 900_000); err != nil {
			return large, err
		}
		l.figure("growth_1m", max(large.seconds/small.seconds, large.mib/small.mib))
		l.detail("growth_1m", "start, s", large.seconds)
		l.detail("growth_1m", "memory, MiB", large.mib)
		stored, succeeded, err := s.count(ctx)
		return large, errors.Join(err, expect("jobs", stored, 1_000_002), expect("jobs that succeeded", succeeded, 2))
	})
	return err
}

// startWith adds n future jobs and one that is due, and starts a node.
func (s *site) startWith(ctx context.Context, n int) (f footprint, err error) {
	if err := s.enqueue(ctx); err != nil {
		return f, err
	}
	due, tomorrow := make([]time.Time, n), time.Now().Add(24*time.Hour)
	for i := range due {
		due[i] = tomorrow.Add(time.Duration(i*7919%n) * time.Millisecond)
	}
	for part := range slices.Chunk(due, 10_000) {
		if err := s.fill(ctx, part); err != nil {
			return f, err
		}
	}
	if err := sleep(ctx, time.Second); err != nil { // etcd flushes what it was given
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
	f.mib, err = node.resident()
	return f, errors.Join(err, node.stop(), expect("jobs that ran", len(node.seen()), 1))
}
