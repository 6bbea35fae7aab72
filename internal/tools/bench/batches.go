//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// fillBatch stores jobs in a batch and closes it, or stores them in none.
func (s *site) fillBatch(ctx context.Context, name string, n int) error {
	jobs := slices.Repeat([]scheduler.Job{kind.Job(hundredBytes).With(scheduler.Options{Batch: name})}, min(n, 10_000))
	for range n / len(jobs) {
		if _, err := s.jobs.EnqueueMany(ctx, jobs); err != nil {
			return err
		}
	}
	if name == "" {
		return nil
	}
	return s.jobs.Queue("").Batch(name).Close(ctx, scheduler.BatchOptions{})
}

func (s *site) expectBatch(ctx context.Context, name string, n int) error {
	info, err := s.jobs.Queue("").Batch(name).Wait(ctx)
	return errors.Join(err, expect("members that succeeded", info.Succeeded, n))
}

func batchVsPlain(ctx context.Context, l *lab) error {
	const n = 100_000
	drainOf := func(name, batch string) side {
		return side{name: name, measure: func() (float64, error) {
			return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
				if err := errors.Join(s.fillBatch(ctx, batch, n), sleep(ctx, time.Second)); err != nil {
					return 0, err
				}
				started := make(chan sample, n)
				began := time.Now()
				if err := s.work(ctx, func(*scheduler.Attempt) { started <- sample{} }); err != nil {
					return 0, err
				}
				if _, err := take(ctx, started, n); err != nil {
					return 0, err
				}
				end, err := done(ctx, tenureQueue{site: s}, n)
				if err == nil && batch != "" {
					err = s.expectBatch(ctx, batch, n)
				}
				return n / end.Sub(began).Seconds(), err
			})
		}}
	}
	return l.compare("batch_vs_plain", "jobs/s", drainOf("in a batch", "b"), drainOf("in none", ""))
}

// millionMembers times a batch of a million, from the start of a node to the batch's end.
func millionMembers(ctx context.Context, l *lab) error {
	const n = 1_000_000
	_, err := onEtcd(ctx, l, 1, func(s *site) (none float64, _ error) {
		if err := s.fillBatch(ctx, "b", n); err != nil {
			return none, err
		}
		began := time.Now()
		node, err := s.spawn(ctx, "node", "-jobs", "-compact")
		if err != nil {
			return none, err
		}
		if err := s.expectBatch(ctx, "b", n); err != nil {
			return none, err
		}
		l.figure("batch_1m_s", time.Since(began).Seconds())
		mib, err := resident(node.cmd.Process.Pid)
		l.detail("batch_1m_s", "the node's memory, MiB", mib)
		return none, errors.Join(err, node.stop(), expect("jobs that ran", len(node.seen()), n))
	})
	return err
}
