//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// counting is a workflow whose result is the number of its steps.
var counting = workflow.New[int, int]("counting")

func countSteps(ctx context.Context, run *workflow.Run, steps int) (count int, err error) {
	for i := 0; i < steps && err == nil; i++ {
		count, err = workflow.Do(ctx, run, strconv.Itoa(i), func(context.Context, *workflow.Step) (int, error) { return count + 1, nil })
	}
	return count, err
}

// A runner starts a workflow of so many steps, and waits for its result.
type runner func(steps int) (int, error)

func (run runner) check(steps int) error {
	count, err := run(steps)
	return errors.Join(err, expect("steps that were counted", count, steps))
}

func (l *lab) withWorkflows(ctx context.Context, measure func(runner) (float64, error)) (float64, error) {
	return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
		if err := workflow.Handle(s.jobs, counting, countSteps); err != nil {
			return 0, err
		}
		s.background(ctx, s.jobs.Run)
		return measure(func(steps int) (int, error) {
			receipt, err := s.jobs.Enqueue(ctx, counting.Job(steps))
			if err != nil {
				return 0, err
			}
			return counting.Wait(ctx, receipt.JobRef)
		})
	})
}

// workflowRate has 64 callers each start a run of five steps, and wait for it.
func workflowRate(run runner) (float64, error) {
	const steps, warm, runs = 5, 640, 5000
	one := func(int) error { return run.check(steps) }
	cold := inParallel(warm, one)
	began := time.Now()
	err := inParallel(runs, one)
	return runs / time.Since(began).Seconds(), errors.Join(cold, err)
}

func workflowVsDBOS(ctx context.Context, l *lab) error {
	return l.compare("workflow_vs_dbos", "runs/s",
		side{name: "Tenure", measure: func() (float64, error) { return l.withWorkflows(ctx, workflowRate) }},
		side{name: "DBOS", measure: func() (float64, error) { return l.withDBOS(ctx, workflowRate) }})
}

func stepsGrowth(ctx context.Context, l *lab) error {
	const allSteps = 3000
	ofLength := func(steps int) side {
		return side{name: strconv.Itoa(steps) + " steps", measure: func() (float64, error) {
			return l.withWorkflows(ctx, func(run runner) (float64, error) {
				err := run.check(1)
				began := time.Now()
				for range allSteps / steps {
					err = errors.Join(err, run.check(steps))
				}
				return milliseconds(time.Since(began)) / allSteps, err
			})
		}}
	}
	return l.compare("steps_growth", "ms a step", ofLength(1000), ofLength(10))
}

// parkedRuns compares a node that leads 100,000 waiting runs with one that leads none.
func parkedRuns(ctx context.Context, l *lab) error {
	const n = 100_000
	kib, err := onEtcd(ctx, l, 1, func(s *site) (float64, error) {
		empty, err := s.startNode(ctx)
		if err != nil {
			return 0, err
		}
		if err := s.park(ctx, n); err != nil {
			return 0, err
		}
		full, err := s.startNode(ctx)
		return (full.mib - empty.mib) * 1024 / n, err
	})
	l.figure("parked_run_kib", kib)
	return err
}

// park starts runs that wait for a signal, and returns once they all do.
func (s *site) park(ctx context.Context, n int) error {
	waiting := workflow.New[payload, int]("waiting")
	err := workflow.Handle(s.jobs, waiting, func(ctx context.Context, run *workflow.Run, _ payload) (int, error) {
		return workflow.NewSignal[int]("go").Receive(ctx, run, "wait", 24*time.Hour)
	})
	if err != nil {
		return err
	}
	if _, err := s.jobs.EnqueueMany(ctx, slices.Repeat([]scheduler.Job{waiting.Job(hundredBytes)}, n)); err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	var node errgroup.Group
	node.Go(func() error { return s.jobs.Run(working) })
	err = until(ctx, 2*time.Second, func() (bool, error) {
		counts, err := s.jobs.Queue("").Counts(ctx)
		return counts.States[scheduler.Waiting] == n, err
	})
	stop()
	return errors.Join(err, node.Wait())
}
