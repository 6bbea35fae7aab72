//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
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
		stored, _, err := s.count(ctx)
		return large, errors.Join(err, expect("jobs", stored, 1_000_002))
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

// soak passes jobs through a node that compacts, as fast as it takes them.
func soak(ctx context.Context, l *lab) error {
	const n, step = 2_000_000, 10_000
	sizes, err := onEtcd(ctx, l, 1, func(s *site) (sizes [2][]float64, err error) {
		node, err := s.spawn(ctx, "node", "-jobs", "-compact")
		if err != nil {
			return sizes, err
		}
		began := time.Now()
		for stored := step; stored <= n; stored += step {
			if err := errors.Join(s.fill(ctx, make([]time.Time, step)), node.await(ctx, stored-step)); err != nil {
				return sizes, err
			}
			status, err := s.Client.Status(ctx, s.endpoints()[0])
			resident, unread := node.resident()
			if err = errors.Join(err, unread); err != nil {
				return sizes, err
			}
			if sizes[0], sizes[1] = append(sizes[0], float64(status.DbSize>>20)), append(sizes[1], resident); stored%(n/20) == 0 {
				fmt.Fprintf(os.Stderr, "%d jobs: database %d MiB, node %.0f MiB\n", stored, status.DbSize>>20, resident)
			}
		}
		if err := node.await(ctx, n); err != nil {
			return sizes, err
		}
		l.add("soak: jobs/s", true, n/time.Since(began).Seconds())
		if _, err := s.lastWrite(ctx); err != nil {
			return sizes, err
		}
		kept, succeeded, err := s.count(ctx)
		return sizes, errors.Join(err, node.stop(), expect("jobs that ran", len(node.seen()), n), expect("jobs kept that succeeded", succeeded, kept))
	})
	for i, figure := range []string{"soak_db_growth", "soak_rss_growth"} {
		if quarter := len(sizes[i]) / 4; err == nil {
			second, last := slices.Max(sizes[i][quarter:2*quarter]), slices.Max(sizes[i][3*quarter:])
			l.add(figure, false, last/second)
			l.add(figure+": most in the last quarter, MiB", true, last)
		}
	}
	return err
}
