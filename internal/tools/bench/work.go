//go:build linux

package main

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// workVsExec starts the same number of processes, as many at once, with and without a job for each.
func workVsExec(ctx context.Context, l *lab) error {
	const n, atOnce = 4000, 10
	binary, err := cluster.BuildTenure(ctx, l.dir)
	if err != nil {
		return err
	}
	work := func(s *site) (float64, error) {
		queue := s.jobs.Queue("")
		if err := errors.Join(queue.Pause(ctx), s.fillBatch(ctx, "b", n)); err != nil {
			return 0, err
		}
		worker := exec.CommandContext(ctx, binary, "work", kind.Name(), "--endpoints", s.endpoints()[0], "--capacity", strconv.Itoa(atOnce), "--", "true")
		if err := worker.Start(); err != nil {
			return 0, err
		}
		defer func() {
			_ = worker.Process.Kill() // it may have ended
			_ = worker.Wait()
		}()
		if err := sleep(ctx, time.Second); err != nil {
			return 0, err
		}
		began := time.Now()
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := errors.Join(queue.Resume(ctx), s.expectBatch(waiting, "b", n))
		return n / time.Since(began).Seconds(), err
	}
	bare := func() (float64, error) {
		path, err := exec.LookPath("true")
		if err != nil {
			return 0, err
		}
		var loop errgroup.Group
		loop.SetLimit(atOnce)
		began := time.Now()
		for range n {
			loop.Go(exec.CommandContext(ctx, path).Run)
		}
		err = loop.Wait()
		return n / time.Since(began).Seconds(), err
	}
	return l.compare("work_vs_exec", "processes/s",
		side{name: "tenure work", measure: func() (float64, error) { return onEtcd(ctx, l, 1, work) }},
		side{name: "a bare loop", measure: bare})
}
