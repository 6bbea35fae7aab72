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

// soak passes jobs through a node that compacts. Its pace is one that etcd's compaction
// can keep up with on two cores.
func soak(ctx context.Context, l *lab) error {
	const n, step, perSecond = 2_000_000, 5000, 5000
	sizes, err := onEtcd(ctx, l, 1, func(s *site) (sizes [3][]float64, err error) {
		node, err := s.spawn(ctx, "node", "-jobs", "-compact")
		if err != nil {
			return sizes, err
		}
		began := time.Now()
		for stored := step; stored <= n; stored += step {
			next := began.Add(time.Duration(stored) * time.Second / perSecond)
			if err := errors.Join(s.fill(ctx, make([]time.Time, step)), node.await(ctx, stored-step), sleep(ctx, time.Until(next))); err != nil {
				return sizes, err
			}
			status, err := s.Client.Status(ctx, s.endpoints()[0])
			mib, unread := resident(node.cmd.Process.Pid)
			err = errors.Join(err, unread)
			if err != nil {
				return sizes, err
			}
			for i, size := range []float64{float64(status.DbSizeInUse >> 20), float64(status.DbSize >> 20), mib} {
				sizes[i] = append(sizes[i], size)
			}
			if stored%(n/20) == 0 {
				fmt.Fprintf(os.Stderr, "%d jobs: at most %.0f MiB in use, file %d MiB, node %.0f MiB\n", stored, slices.Max(sizes[0][len(sizes[0])-n/20/step:]), status.DbSize>>20, mib)
			}
		}
		if err := node.await(ctx, n); err != nil {
			return sizes, err
		}
		l.add("soak: jobs/s", true, n/time.Since(began).Seconds())
		mib, err := resident(s.Members[0].PID())
		l.add("soak: etcd's memory at the end, MiB", true, mib)
		if err != nil {
			return sizes, err
		}
		if _, err := s.lastRecord(ctx); err != nil {
			return sizes, err
		}
		kept, succeeded, err := s.count(ctx)
		return sizes, errors.Join(err, node.stop(), expect("jobs that ran", len(node.seen()), n), expect("jobs kept that succeeded", succeeded, kept))
	})
	for i, figure := range []string{"soak_db_growth", "soak_file_growth", "soak_rss_growth"} {
		if quarter := len(sizes[i]) / 4; err == nil {
			second := slices.Max(sizes[i][quarter : 2*quarter])
			last := slices.Max(sizes[i][3*quarter:])
			l.add(figure, false, last/second)
			l.add(figure+": most in the last quarter, MiB", true, last)
		}
	}
	return err
}
