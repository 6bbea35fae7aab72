//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// askVsStep compares the round trip of a question to a run that is waiting with the time of one step in a run of ten.
func askVsStep(ctx context.Context, l *lab) error {
	const questions, stepsPerRun = 300, 10
	return l.compare("ask_vs_step", "ms",
		side{name: "a question", measure: func() (float64, error) {
			return onEtcd(ctx, l, 1, func(s *site) (float64, error) { return s.askIdleRuns(ctx, questions) })
		}},
		side{name: "a step", measure: func() (float64, error) {
			return l.withWorkflows(ctx, func(run runner) (float64, error) {
				var took []time.Duration
				for range questions {
					began := time.Now()
					if err := run.check(stepsPerRun); err != nil {
						return 0, err
					}
					took = append(took, time.Since(began)/stepsPerRun)
				}
				return milliseconds(median(took)), nil
			})
		}})
}

// askIdleRuns asks ten runs in turn, so each has parked again before its next question.
func (s *site) askIdleRuns(ctx context.Context, questions int) (float64, error) {
	const runs = 10
	echo := workflow.NewQuestion[int, int]("echo")
	listening := workflow.New[int, int]("listening").Receiving(echo)
	err := workflow.Handle(s.jobs, listening, func(ctx context.Context, run *workflow.Run, _ int) (_ int, err error) {
		for i := 0; err == nil; i++ {
			var asked workflow.Asked[int, int]
			asked, err = echo.Receive(ctx, run, "hear "+strconv.Itoa(i), 0)
			if err == nil {
				err = asked.Answer(ctx, run, "answer "+strconv.Itoa(i), asked.Payload)
			}
		}
		return 0, err
	})
	s.background(ctx, s.jobs.Run)
	var took []time.Duration
	for i := 0; i < runs+questions && err == nil; i++ {
		began := time.Now()
		answer, failure := echo.Ask(ctx, s.jobs.Queue("").Job(strconv.Itoa(i%runs)), i, workflow.SendOptions{Start: new(listening.Job(0))})
		took = append(took, time.Since(began))
		err = errors.Join(failure, expect("the answer", answer, i), sleep(ctx, 10*time.Millisecond))
	}
	if err != nil {
		return 0, err
	}
	return milliseconds(median(took[runs:])), nil
}

// streamCommits has 100 jobs each write 50 chunks a second, and follows them all.
func streamCommits(ctx context.Context, l *lab) error {
	const streams, perSecond, seconds = 100, 50, 5
	var delays []time.Duration
	commits, err := onEtcd(ctx, l, 1, func(s *site) (int64, error) {
		writing := scheduler.NewKind[int]("writing")
		err := scheduler.Handle(s.jobs, writing, func(ctx context.Context, job *scheduler.Attempt, _ int) (err error) {
			pace := time.NewTicker(time.Second / perSecond)
			defer pace.Stop()
			for i := 0; i < perSecond*seconds && err == nil; i++ {
				<-pace.C
				err = scheduler.Emit(ctx, job, time.Now().UnixNano())
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		receipts, err := s.jobs.EnqueueMany(ctx, slices.Repeat([]scheduler.Job{writing.Job(0)}, streams))
		before, unread := s.revision(ctx)
		if err := errors.Join(err, unread); err != nil {
			return 0, err
		}
		s.background(ctx, s.jobs.Run)
		delays, err = followAll(ctx, receipts)
		after, unread := s.revision(ctx)
		return after - before, errors.Join(err, unread, expect("chunks that were read", len(delays), streams*perSecond*seconds))
	})
	if err != nil {
		return err
	}
	l.figure("stream_commits", float64(commits)/float64(len(delays)))
	l.figure("stream_delay_ms", milliseconds(median(delays)))
	return nil
}

// revision counts etcd's transactions.
func (s *site) revision(ctx context.Context) (int64, error) {
	reply, err := s.Client.Get(ctx, "/")
	if err != nil {
		return 0, err
	}
	return reply.Header.GetRevision(), nil
}

// followAll returns how old each chunk was when it was read.
func followAll(ctx context.Context, jobs []scheduler.Receipt) (delays []time.Duration, _ error) {
	var mu sync.Mutex
	var readers errgroup.Group
	for _, job := range jobs {
		readers.Go(func() error {
			for chunk, err := range scheduler.Follow[int64](ctx, job.JobRef, 0) {
				if err != nil {
					return err
				}
				mu.Lock()
				delays = append(delays, time.Since(time.Unix(0, chunk.Value)))
				mu.Unlock()
			}
			return nil
		})
	}
	err := readers.Wait()
	return delays, err
}
