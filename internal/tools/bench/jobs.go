//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"math/rand/v2"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	slots     = 100 // the default
	manySlots = 2000
	manyJobs  = 20_000
	timedJobs = 2000
	warmJobs  = 640 // open the connections
)

type payload struct {
	Text string `json:"text"`
	Sent int64  `json:"sent,omitempty"` // in microseconds since 1970
}

var hundredBytes = payload{Text: strings.Repeat("x", 100-len(`{"text":""}`))}

// sentAt is a hundred bytes too, which say when their job was meant to be enqueued.
func sentAt(at time.Time) payload {
	return payload{Text: hundredBytes.Text[len(`,"sent":1234567890123456`):], Sent: at.UnixMicro()}
}

// due is when the job was sent, if the payload says so, or else the time that its queue gives.
func (p payload) due(scheduled time.Time) time.Time {
	if p.Sent == 0 {
		return scheduled
	}
	return time.UnixMicro(p.Sent)
}

// A queue is what Tenure and its peers have in common.
type queue interface {
	enqueue(context.Context) error
	// fill stores a job for each time. Zero means now.
	fill(ctx context.Context, due []time.Time) error
	start(context.Context) error
	// finished returns when the last outcome was recorded, once every handler has run.
	finished(context.Context) (time.Time, error)
	count(context.Context) (stored, succeeded int, err error)
}

// A contender measures something on an empty queue whose jobs call handle.
type contender func(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error)

// A race is one measure of a queue. Each handler's start arrives on started.
type race func(ctx context.Context, q queue, started <-chan sample) (float64, error)

func (c contender) side(ctx context.Context, name string, slots int, run race) side {
	return side{
		name: name,
		measure: func() (float64, error) {
			started := make(chan sample, 2*manyJobs)
			return c(ctx, slots, func(due time.Time) { started <- sample{due: due, at: time.Now()} }, func(q queue) (float64, error) {
				ctx, cancel := context.WithTimeout(ctx, patience)
				value, err := run(ctx, q, started)
				cancel()
				return value, errors.Join(err, expect("handlers that ran too often", len(started), 0))
			})
		},
	}
}

func (l *lab) vsRiver(ctx context.Context, figure, unit string, slots int, run race) error {
	return l.compare(figure, unit, l.onTenure(1).side(ctx, "Tenure", slots, run), contender(l.onRiver).side(ctx, "River", slots, run))
}

func (l *lab) vsAsynq(ctx context.Context, figure string, run race) error {
	return l.compare(figure, "jobs/s", l.onTenure(1).side(ctx, "Tenure", slots, run), contender(l.onAsynq).side(ctx, "asynq", slots, run))
}

// taking returns the contender with handlers that take so long.
func (c contender) taking(d time.Duration) contender {
	return func(ctx context.Context, slots int, handle func(time.Time), measure func(queue) (float64, error)) (float64, error) {
		slow := func(due time.Time) {
			time.Sleep(d)
			handle(due)
		}
		return c(ctx, slots, slow, measure)
	}
}

func take(ctx context.Context, started <-chan sample, n int) ([]sample, error) {
	samples := make([]sample, n)
	for i := range samples {
		select {
		case samples[i] = <-started:
		case <-ctx.Done():
			return nil, fmt.Errorf("only %d of %d handlers ran: %w", i, n, ctx.Err())
		}
	}
	return samples, nil
}

// done waits for n jobs' outcomes, and checks them.
func done(ctx context.Context, q queue, n int) (time.Time, error) {
	end, err := q.finished(ctx)
	if err != nil {
		return end, err
	}
	stored, succeeded, err := q.count(ctx)
	return end, errors.Join(err, expect("jobs", stored, n), expect("jobs that succeeded", succeeded, n))
}

func drain(ctx context.Context, q queue, started <-chan sample) (float64, error) {
	if err := q.fill(ctx, make([]time.Time, manyJobs)); err != nil {
		return 0, err
	}
	if err := sleep(ctx, 500*time.Millisecond); err != nil { // the server flushes what it was given
		return 0, err
	}
	began := time.Now()
	if err := q.start(ctx); err != nil {
		return 0, err
	}
	if _, err := take(ctx, started, manyJobs); err != nil {
		return 0, err
	}
	end, err := done(ctx, q, manyJobs)
	return manyJobs / end.Sub(began).Seconds(), err
}

func drainVsRiver(figure string, slots int) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error { return l.vsRiver(ctx, figure, "jobs/s", slots, drain) }
}

func drainSlowVsRiver(ctx context.Context, l *lab) error {
	const takes = 10 * time.Millisecond
	return l.compare("drain_10ms_vs_river", "jobs/s",
		l.onTenure(1).taking(takes).side(ctx, "Tenure", slots, drain),
		contender(l.onRiver).taking(takes).side(ctx, "River", slots, drain))
}

func drainVsAsynq(ctx context.Context, l *lab) error { return l.vsAsynq(ctx, "drain_vs_asynq", drain) }

func flowVsRiver(ctx context.Context, l *lab) error {
	return l.vsRiver(ctx, "flow_vs_river", "jobs/s", slots, flowing)
}

// flowing enqueues while the queue works.
func flowing(ctx context.Context, q queue, started <-chan sample) (float64, error) {
	flow := func(n int) error {
		if err := inParallel(n, func(int) error { return q.enqueue(ctx) }); err != nil {
			return err
		}
		_, err := take(ctx, started, n)
		return err
	}
	if err := errors.Join(q.start(ctx), flow(warmJobs)); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := flow(manyJobs); err != nil {
		return 0, err
	}
	end, err := done(ctx, q, warmJobs+manyJobs)
	return manyJobs / end.Sub(began).Seconds(), err
}

func drainThreeNodes(ctx context.Context, l *lab) error {
	return l.compare("drain_3_nodes_vs_1", "jobs/s", l.onTenure(3).side(ctx, "three", slots, drain), l.onTenure(1).side(ctx, "one", slots, drain))
}

// inParallel makes n calls from 64 goroutines.
func inParallel(n int, call func(i int) error) error { return fromCallers(64, n, call) }

func fromCallers(goroutines, n int, call func(i int) error) error {
	var callers errgroup.Group
	for first := range goroutines {
		callers.Go(func() (err error) {
			for i := first; i < n && err == nil; i += goroutines {
				err = call(i)
			}
			return err
		})
	}
	return callers.Wait()
}

func enqueueVsRiver(ctx context.Context, l *lab) error {
	return l.vsRiver(ctx, "enqueue_vs_river", "jobs/s", slots, enqueueAlone)
}

func enqueueVsAsynq(ctx context.Context, l *lab) error {
	return l.vsAsynq(ctx, "enqueue_vs_asynq", enqueueAlone)
}

func enqueueAlone(ctx context.Context, q queue, _ <-chan sample) (float64, error) {
	enqueue := func(int) error { return q.enqueue(ctx) }
	cold := inParallel(warmJobs, enqueue)
	began := time.Now()
	failed := inParallel(manyJobs, enqueue)
	took := time.Since(began)
	stored, _, err := q.count(ctx)
	return manyJobs / took.Seconds(), errors.Join(cold, failed, err, expect("jobs", stored, warmJobs+manyJobs))
}

func latencyVsRiver(ctx context.Context, l *lab) error {
	return l.vsRiver(ctx, "latency_vs_river", "ms", slots, idleLatency)
}

func idleLatency(ctx context.Context, q queue, started <-chan sample) (float64, error) {
	const n, warm = 220, 20
	if err := q.start(ctx); err != nil {
		return 0, err
	}
	waits := make([]time.Duration, n)
	for i := range waits {
		if err := sleep(ctx, 25*time.Millisecond+rand.N(10*time.Millisecond)); err != nil { // at any point between two polls
			return 0, err
		}
		began := time.Now()
		if err := q.enqueue(ctx); err != nil {
			return 0, err
		}
		start, err := take(ctx, started, 1)
		if err != nil {
			return 0, err
		}
		waits[i] = start[0].at.Sub(began)
	}
	_, err := done(ctx, q, n)
	return milliseconds(median(waits[warm:])), err
}

func latenessVsRiver(ctx context.Context, l *lab) error {
	return l.vsRiver(ctx, "lateness_vs_river", "ms", slots, func(ctx context.Context, q queue, started <-chan sample) (float64, error) {
		// River looks for scheduled jobs every 5 s, and gets the time to see them coming.
		due := make([]time.Time, timedJobs)
		first := time.Now().Add(6 * time.Second)
		for i := range due {
			due[i] = first.Add(time.Duration(i) * 10 * time.Second / timedJobs)
		}
		if err := errors.Join(q.fill(ctx, due), q.start(ctx)); err != nil {
			return 0, err
		}
		starts, err := take(ctx, started, timedJobs)
		if err != nil {
			return 0, err
		}
		late := delays(starts)
		_, err = done(ctx, q, timedJobs)
		if slices.Min(late) < 0 {
			err = errors.Join(err, fmt.Errorf("a job started %v early", -slices.Min(late)))
		}
		return milliseconds(median(late)), err
	})
}

// bulkVsEtcd has one caller store the same keys both ways, in order, 100 to a request.
func bulkVsEtcd(ctx context.Context, l *lab) error {
	const n = 50_000
	var records *clientv3.GetResponse
	ours := side{
		name: "Tenure",
		measure: func() (float64, error) {
			return onEtcd(ctx, l, 1, func(s *site) (_ float64, err error) {
				jobs := jobsDue(make([]time.Time, n))
				began := time.Now()
				if _, err := s.jobs.EnqueueMany(ctx, jobs); err != nil {
					return 0, err
				}
				took := time.Since(began)
				records, err = s.Client.Get(ctx, "/tenure/queues/", clientv3.WithPrefix())
				if err != nil {
					return 0, err
				}
				others, err := s.Client.Get(ctx, "/tenure/jobs/", clientv3.WithPrefix())
				if err != nil {
					return 0, err
				}
				return n / took.Seconds(), errors.Join(expect("records", records.Count, n), expect("other keys of jobs", others.Count, 0))
			})
		},
	}
	if l.round%2 == 1 { // etcd goes first, and needs the keys
		if _, err := ours.measure(); err != nil {
			return err
		}
	}
	return l.compare("bulk_vs_etcd", "jobs/s", ours, side{
		name: "etcd",
		measure: func() (float64, error) {
			return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
				var guards []clientv3.Cmp
				var puts []clientv3.Op
				for _, record := range records.Kvs {
					guards = append(guards, clientv3.Compare(clientv3.CreateRevision(string(record.Key)), "=", 0))
					puts = append(puts, clientv3.OpPut(string(record.Key), string(record.Value)))
				}
				began := time.Now()
				for i := 0; i < n; i += 100 {
					if _, err := s.Client.Txn(ctx).If(guards[i : i+100]...).Then(puts[i : i+100]...).Commit(); err != nil {
						return 0, err
					}
				}
				took := time.Since(began)
				stored, _, err := s.count(ctx)
				return n / took.Seconds(), errors.Join(err, expect("jobs", stored, n))
			})
		},
	})
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
