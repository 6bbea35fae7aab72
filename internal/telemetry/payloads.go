package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// BlobCall counts a put, a get or a delete.
func (r *Recorder) BlobCall(ctx context.Context, call string, bytes int, err error) {
	if !r.measuring {
		return
	}
	outcome := "succeeded"
	if err != nil {
		outcome = "failed"
	} else if bytes > 0 {
		r.blobBytes.Add(ctx, int64(bytes), metric.WithAttributes(attribute.String("call", call)))
	}
	r.blobCalls.Add(ctx, 1, metric.WithAttributes(attribute.String("call", call), attribute.String("outcome", outcome)))
}

// TrackUnreachable reports which of the things that payloads need are down, until stop is called.
func (r *Recorder) TrackUnreachable(isDown func() map[string]bool) (stop func()) {
	return r.unreachable.track(func(report reporter) {
		for what, down := range isDown() {
			var level int64
			if down {
				level = 1
			}
			report(level, attribute.String("what", what))
		}
	})
}
