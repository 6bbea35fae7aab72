//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// steadyCallers are so many that the time for one call does not limit the rate.
const steadyCallers = 512

// Callers wait while either of these is passed, so they are held to the rate that the whole system keeps up with.
const (
	mostBacklog     = 10_000
	mostDatabaseMiB = 768
)

// mostGrowth is how much larger the database and the memory may be in the last third of a run than in the third before.
const mostGrowth = 1.25

// A steady is a queue that is at work, and cleans up after itself.
type steady struct {
	enqueue     func(context.Context, payload) error
	databaseMiB func(context.Context) (float64, error)
	serverPID   int
}

// A meter counts the jobs of a steady queue.
type meter struct {
	sent, started atomic.Int64
	waits         atomic.Pointer[chan time.Duration] // while they are wanted
}

// handle is the queue's handler.
func (m *meter) handle(due time.Time) {
	if waits := m.waits.Load(); waits != nil {
		*waits <- time.Since(due)
	}
	m.started.Add(1)
}

func (m *meter) backlog() int64 { return m.sent.Load() - m.started.Load() }

// drained returns once every job has started, and fails if one has started twice.
func (m *meter) drained(ctx context.Context) error {
	err := until(ctx, 100*time.Millisecond, func() (bool, error) { return m.backlog() <= 0, nil })
	return errors.Join(err, sleep(ctx, time.Second), expect("jobs that started", m.started.Load(), m.sent.Load()))
}

// A reading is taken each second.
type reading struct {
	at                     time.Time
	started                int64
	databaseMiB, memoryMiB float64
}

// A held is what a queue has kept up.
type held struct {
	rate, slowestTenth     float64 // jobs a second
	databaseMiB, memoryMiB float64 // the most
	p99                    time.Duration
}

// sustain drives a queue as fast as it goes for so long, and then for a fifth of that at half the rate.
func (q steady) sustain(ctx context.Context, m *meter, length time.Duration) (h held, err error) {
	debug.FreeOSMemory() // of the contender before
	readings, err := q.flatOut(ctx, m, length)
	if err != nil {
		return h, err
	}
	h, err = judge(readings)
	if err != nil {
		return h, err
	}
	h.p99, err = q.paced(ctx, m, h.rate/2, length/5)
	return h, err
}

func (q steady) flatOut(ctx context.Context, m *meter, length time.Duration) (readings []reading, _ error) {
	var isFull, isOver atomic.Bool
	callers, calling := errgroup.WithContext(ctx)
	for range steadyCallers {
		callers.Go(func() (err error) {
			for err == nil && !isOver.Load() {
				if isFull.Load() || m.backlog() > mostBacklog {
					err = sleep(calling, 10*time.Millisecond)
					continue
				}
				m.sent.Add(1)
				err = q.enqueue(calling, hundredBytes)
			}
			return err
		})
	}
	var err error
	for began := time.Now(); err == nil && time.Since(began) < length; {
		r := reading{at: time.Now(), started: m.started.Load(), memoryMiB: q.memoryMiB()}
		r.databaseMiB, err = q.databaseMiB(calling)
		isFull.Store(r.databaseMiB > mostDatabaseMiB)
		readings = append(readings, r)
		if n := len(readings); n%20 == 0 {
			fmt.Fprintf(os.Stderr, "%4d s: %.0f jobs/s, backlog %d, database %.0f MiB, memory %.0f MiB\n", n, rateOver(readings[n-20:]), m.backlog(), r.databaseMiB, r.memoryMiB)
		}
		err = errors.Join(err, sleep(calling, time.Second))
	}
	isOver.Store(true)
	if err := errors.Join(callers.Wait(), err); err != nil {
		return nil, err
	}
	return readings, m.drained(ctx)
}

// memoryMiB is that of this process, which calls and works, and of the server.
func (q steady) memoryMiB() float64 {
	return allocated(os.Getpid()) + allocatedWithChildren(q.serverPID)
}

func rateOver(readings []reading) float64 {
	first := readings[0]
	last := readings[len(readings)-1]
	return float64(last.started-first.started) / last.at.Sub(first.at).Seconds()
}

// judge leaves out the first third, in which the database fills and nothing is cleaned yet.
func judge(readings []reading) (h held, _ error) {
	third := len(readings) / 3
	middle := peak(readings[third : 2*third])
	end := peak(readings[2*third:])
	h.rate = rateOver(readings[third:])
	h.databaseMiB = max(middle.databaseMiB, end.databaseMiB)
	h.memoryMiB = max(middle.memoryMiB, end.memoryMiB)
	h.slowestTenth = h.rate
	tenth := len(readings) / 10
	for i := range len(readings) - tenth {
		h.slowestTenth = min(h.slowestTenth, rateOver(readings[i:i+tenth+1]))
	}
	if end.databaseMiB > mostGrowth*middle.databaseMiB || end.memoryMiB > mostGrowth*middle.memoryMiB {
		return h, fmt.Errorf("it has not levelled off: the database went from %.0f to %.0f MiB, and the memory from %.0f to %.0f",
			middle.databaseMiB, end.databaseMiB, middle.memoryMiB, end.memoryMiB)
	}
	return h, nil
}

func peak(readings []reading) (most reading) {
	for _, r := range readings {
		most.databaseMiB = max(most.databaseMiB, r.databaseMiB)
		most.memoryMiB = max(most.memoryMiB, r.memoryMiB)
	}
	return most
}

// paced returns the 99th percentile from enqueue to start, once the jobs of the faster time before have been deleted. A job's wait
// counts from when it should have been sent, so a stall that holds up the callers counts too.
func (q steady) paced(ctx context.Context, m *meter, rate float64, length time.Duration) (time.Duration, error) {
	send := func(n int) error {
		began := time.Now()
		err := fromCallers(steadyCallers, n, func(i int) error {
			at := began.Add(time.Duration(float64(i) / rate * float64(time.Second)))
			time.Sleep(time.Until(at))
			m.sent.Add(1)
			return q.enqueue(ctx, sentAt(at))
		})
		if err != nil {
			return err
		}
		return m.drained(ctx)
	}
	if err := send(int(rate * retention.Seconds())); err != nil {
		return 0, err
	}
	n := int(rate * length.Seconds())
	waits := make(chan time.Duration, 2*n) // with room for jobs that start twice, which fails the trial
	m.waits.Store(&waits)
	if err := send(n); err != nil {
		return 0, err
	}
	sorted := make([]time.Duration, n)
	for i := range sorted {
		sorted[i] = <-waits
	}
	slices.Sort(sorted)
	return sorted[n*99/100], nil
}
