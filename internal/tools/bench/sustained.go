//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"math"
	"time"

	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/scheduler"
)

var sustainFor = flag.Duration("sustain", 10*time.Minute, "how long the sustained figures run at full speed")

// retention is how long both sides keep a job that has succeeded. River looks for such jobs at that interval.
const retention = 30 * time.Second

// A steadyContender measures something on a steady queue whose jobs call handle.
type steadyContender func(ctx context.Context, handle func(due time.Time), measure func(steady) (float64, error)) (float64, error)

func (l *lab) sustaining(ctx context.Context, figure, name string, c steadyContender) side {
	return side{name: name, measure: func() (float64, error) {
		var m meter
		return c(ctx, m.handle, func(q steady) (float64, error) {
			h, err := q.sustain(ctx, &m, *sustainFor)
			l.detail(figure, name+", jobs/s in the slowest tenth", h.slowestTenth)
			l.detail(figure, name+", database, MiB", h.databaseMiB)
			l.detail(figure, name+", memory, MiB", h.memoryMiB)
			l.detail(figure, name+", 99th percentile at half the rate, ms", milliseconds(h.p99))
			return h.rate, err
		})
	}}
}

func sustainedVsRiver(ctx context.Context, l *lab) error {
	const figure = "sustained_vs_river"
	return l.compare(figure, "jobs/s", l.sustaining(ctx, figure, "Tenure", l.steadyOnServe(withoutArchive...)), l.sustaining(ctx, figure, "River", l.steadyRiver))
}

// sustained records Tenure's own rate.
func sustained(figure string, on func(*lab) steadyContender) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		rate, err := l.sustaining(ctx, figure, "Tenure", on(l)).measure()
		l.figure(figure, rate)
		return err
	}
}

// steadyOnServe has one "tenure serve", which compacts its own etcd.
func (l *lab) steadyOnServe(flags ...string) steadyContender {
	return func(ctx context.Context, handle func(time.Time), measure func(steady) (float64, error)) (float64, error) {
		binary, err := cluster.BuildTenure(ctx, l.dir)
		if err != nil {
			return 0, err
		}
		start := func(dir string) (*cluster.Cluster, error) { return cluster.Serve(ctx, binary, dir, 1, flags...) }
		return onCluster(ctx, l, start, func(s *site) (float64, error) { return s.steadily(ctx, handle, measure) })
	}
}

// steadyOnEtcd has an etcd with its defaults, and the compactor.
func (l *lab) steadyOnEtcd() steadyContender {
	return func(ctx context.Context, handle func(time.Time), measure func(steady) (float64, error)) (float64, error) {
		return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
			history, err := compactor.New(s.store, compactor.Config{})
			if err != nil {
				return 0, err
			}
			s.background(ctx, history.Run)
			return s.steadily(ctx, handle, measure)
		})
	}
}

func (s *site) steadily(ctx context.Context, handle func(time.Time), measure func(steady) (float64, error)) (float64, error) {
	byAgeAlone := scheduler.QueueConfig{
		KeepSucceeded:      scheduler.Retention{Age: retention, Count: math.MaxInt32},
		KeepSucceededBytes: math.MaxInt32,
	}
	err := errors.Join(s.jobs.Queue("").Configure(ctx, byAgeAlone), tenureQueue{site: s, slots: slots, handle: handle}.start(ctx))
	if err != nil {
		return 0, err
	}
	return measure(steady{
		enqueue: func(ctx context.Context, args payload) error {
			_, err := s.jobs.Enqueue(ctx, kind.Job(args))
			return err
		},
		databaseMiB: func(ctx context.Context) (float64, error) {
			status, err := s.Client.Status(ctx, s.Members[0].Endpoint)
			if err != nil {
				return 0, err
			}
			return float64(status.DbSizeInUse >> 20), nil
		},
		serverPID: s.Members[0].PID(),
	})
}

func (l *lab) steadyRiver(ctx context.Context, handle func(time.Time), measure func(steady) (float64, error)) (float64, error) {
	return l.onRiverKeeping(ctx, retention, slots, handle, func(q riverQueue) (float64, error) {
		if err := q.start(ctx); err != nil {
			return 0, err
		}
		return measure(steady{
			enqueue: func(ctx context.Context, args payload) error {
				_, err := q.client.Insert(ctx, args, nil)
				return err
			},
			databaseMiB: func(ctx context.Context) (mib float64, err error) {
				err = q.pool.QueryRow(ctx, "SELECT pg_total_relation_size('river_job') >> 20").Scan(&mib)
				return mib, err
			},
			serverPID: l.postgres.PID(),
		})
	})
}
