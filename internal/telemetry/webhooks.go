package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Called records one call to a webhook, with so many events.
func (r *Recorder) Called(ctx context.Context, webhook string, events int, succeeded bool, took time.Duration) {
	if !r.measuring {
		return
	}
	name := r.webhooks.of("webhook", webhook)
	outcome := attribute.String("outcome", "failed")
	if succeeded {
		outcome = attribute.String("outcome", "succeeded")
		r.delivered.Add(ctx, int64(events), metric.WithAttributes(name))
	}
	r.calls.Add(ctx, 1, metric.WithAttributes(name, outcome))
	r.callTime.Record(ctx, took.Seconds(), metric.WithAttributes(outcome))
}

// CallBlocked counts a call that this process could not make.
func (r *Recorder) CallBlocked(ctx context.Context, webhook string) {
	if r.measuring {
		r.calls.Add(ctx, 1, metric.WithAttributes(r.webhooks.of("webhook", webhook), attribute.String("outcome", "blocked")))
	}
}

// GaveUp counts events that were given up.
func (r *Recorder) GaveUp(ctx context.Context, webhook, reason string, events int64) {
	if r.measuring {
		r.lost.Add(ctx, events, metric.WithAttributes(r.webhooks.of("webhook", webhook), attribute.String("reason", reason)))
	}
}

// WebhookLevels is one webhook's part of the gauges.
type WebhookLevels struct {
	Name      string
	Lag, Held int64
	Failing   bool
}

// TrackWebhooks is [Recorder.TrackDepth] for some webhooks.
func (r *Recorder) TrackWebhooks(read func() []WebhookLevels) (stop func()) {
	track := func(g *gauge, level func(WebhookLevels) int64) (stop func()) {
		return g.track(func(report reporter) {
			for _, w := range read() {
				report(level(w), r.webhooks.of("webhook", w.Name))
			}
		})
	}
	stopLag := track(&r.lag, func(w WebhookLevels) int64 { return w.Lag })
	stopHeld := track(&r.held, func(w WebhookLevels) int64 { return w.Held })
	stopFailing := track(&r.failing, func(w WebhookLevels) int64 {
		if w.Failing {
			return 1
		}
		return 0
	})
	return func() {
		stopLag()
		stopHeld()
		stopFailing()
	}
}
