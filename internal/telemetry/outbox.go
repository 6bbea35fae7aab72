package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// OutboxLevels is how an outbox stands.
type OutboxLevels struct {
	Database               string
	Lag                    time.Duration
	Waiting, Held, Refused int
}

// TrackOutbox reports the levels until stop is called.
func (r *Recorder) TrackOutbox(levels func() OutboxLevels) (stop func()) {
	stopLag := r.outboxLag.track(func(report reporter) {
		l := levels()
		report(int64(l.Lag.Seconds()), attribute.String("database", l.Database))
	})
	stopRows := r.outboxRows.track(func(report reporter) {
		l := levels()
		for state, rows := range map[string]int{"waiting": l.Waiting, "held": l.Held, "refused": l.Refused} {
			report(int64(rows), attribute.String("database", l.Database), attribute.String("state", state))
		}
	})
	return func() {
		stopLag()
		stopRows()
	}
}

// Relayed counts the rows of an outbox that etcd has had.
func (r *Recorder) Relayed(ctx context.Context, rows int) {
	if r.measuring {
		r.relayed.Add(ctx, int64(rows))
	}
}
