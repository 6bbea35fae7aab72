//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// A tickLoad is how a node did with so many every-second schedules.
type tickLoad struct {
	schedules int
	perSecond float64
	// evenness is the ticks of the schedule at the first percentile, over the mean.
	evenness float64
}

func (t tickLoad) sustained() bool { return t.perSecond >= 0.97*float64(t.schedules) }

// overloadVsPeak raises the load by a quarter at a time until the node falls behind, and then tries twice
// the most that it sustained.
func overloadVsPeak(ctx context.Context, l *lab) error {
	sustained := 0
	peak := 0.0
	for n := 3000; ; n += n / 4 {
		load, err := l.tickFor(ctx, n)
		if err != nil {
			return err
		}
		peak = max(peak, load.perSecond)
		if !load.sustained() {
			break
		}
		sustained = n
	}
	if sustained == 0 {
		return errors.New("the node does not sustain the least load")
	}
	overload, err := l.tickFor(ctx, 2*sustained)
	l.figure("overload_vs_peak", overload.perSecond/peak)
	l.detail("overload_vs_peak", "peak, ticks/s", peak)
	l.detail("overload_vs_peak", "schedules in the overload", float64(overload.schedules))
	l.detail("overload_vs_peak", "evenness", overload.evenness)
	return err
}

func (l *lab) tickFor(ctx context.Context, schedules int) (tickLoad, error) {
	const span = 8 * time.Second
	return onEtcd(ctx, l, 1, func(s *site) (load tickLoad, _ error) {
		if err := s.everySecond(ctx, schedules, scheduler.Schedule{}); err != nil {
			return load, err
		}
		node, err := s.spawn(ctx, "node", "-jobs")
		if err == nil {
			err = node.await(ctx, 1)
		}
		if err != nil {
			return load, err
		}
		from := time.Now().Add(2 * time.Second)
		if err := errors.Join(sleep(ctx, time.Until(from)+span), node.stop()); err != nil {
			return load, err
		}
		counts := make([]float64, schedules)
		total := 0.0
		for _, tick := range node.seen() {
			if !tick.at.Before(from) && tick.at.Before(from.Add(span)) {
				counts[tick.source]++
				total++
			}
		}
		slices.Sort(counts)
		return tickLoad{schedules: schedules, perSecond: total / span.Seconds(), evenness: counts[schedules/100] * float64(schedules) / total}, nil
	})
}
