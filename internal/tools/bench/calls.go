//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/webhook"
)

// keyedVsParallel gives each event one of 1,000 keys, at random, so that some meet a key that is busy.
func keyedVsParallel(ctx context.Context, l *lab) error {
	random := rand.New(rand.NewPCG(1, 2))
	events := slices.Repeat([]webhook.Event{event(0)}, 12_000)
	for i := range events {
		events[i].OrderingKey = strconv.Itoa(random.IntN(1000))
	}
	const slow = "0?delay=5ms"
	return l.compare("keyed_vs_parallel", "events/s",
		side{name: "by key", measure: timeBacklog(ctx, l, webhook.Spec{URL: slow, Parallel: 16, OrderedByKey: true}, events)},
		side{name: "in no order", measure: timeBacklog(ctx, l, webhook.Spec{URL: slow, Parallel: 16}, events)})
}

func manyPerCallVsSingle(ctx context.Context, l *lab) error {
	events := slices.Repeat([]webhook.Event{event(0)}, 20_000)
	return l.compare("many_per_call_vs_single", "events/s",
		side{name: "100 a call", measure: timeBacklog(ctx, l, webhook.Spec{URL: "0", CallEvents: 100}, events)},
		side{name: "one a call", measure: timeBacklog(ctx, l, webhook.Spec{URL: "0"}, events)})
}

// timeBacklog measures one webhook's events a second. The spec's URL is relative to the receiver's.
func timeBacklog(ctx context.Context, l *lab, spec webhook.Spec, events []webhook.Event) func() (float64, error) {
	return func() (float64, error) {
		return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
			receiver, url, err := s.startReceiver(ctx)
			if err != nil {
				return 0, err
			}
			hooks, err := s.subscribe(ctx, url, 1, 1)
			if err != nil {
				return 0, err
			}
			placed := spec
			placed.Name = "0"
			placed.Topic = "0"
			placed.URL = url + spec.URL
			_, err = hooks.Put(ctx, placed)
			if err := errors.Join(err, backlog(ctx, hooks, 1, events), sleep(ctx, 500*time.Millisecond)); err != nil {
				return 0, err
			}
			began := time.Now()
			s.background(ctx, hooks.Run)
			if err := receiver.await(ctx, len(events)); err != nil {
				return 0, err
			}
			arrivals := receiver.seen()
			return float64(len(events)) / arrivals[len(events)-1].at.Sub(began).Seconds(), checkArrivals(spec, events, arrivals)
		})
	}
}

// checkArrivals fails unless each event came once, and in the order that the webhook promises.
func checkArrivals(spec webhook.Spec, events []webhook.Event, arrivals []sample) error {
	ordered := spec.OrderedByKey || spec.Parallel <= 1
	last := map[string]int64{}
	seen := map[int64]bool{}
	for _, a := range arrivals {
		key := events[a.number-1].OrderingKey
		if ordered && a.number < last[key] {
			return fmt.Errorf("event %d came after %d", a.number, last[key])
		}
		last[key] = a.number
		seen[a.number] = true
	}
	return expect("events that arrived", len(seen), len(events))
}
