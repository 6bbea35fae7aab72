package telemetry

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// MaxCarried bounds what [Carry] returns.
const MaxCarried = 320

// Carry returns the trace context of ctx as it is stored, or "": the W3C traceparent
// and, after a space, the tracestate if it is short.
func Carry(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, fields)
	if both := fields["traceparent"] + " " + fields["tracestate"]; len(both) <= MaxCarried {
		return strings.TrimSpace(both)
	}
	return fields["traceparent"]
}

// Resume returns ctx in the trace that was carried, or in none.
func Resume(ctx context.Context, carried string) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	if carried == "" {
		return ctx
	}
	parent, state, _ := strings.Cut(carried, " ")
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": state})
}

// Inject adds the trace context of ctx to a request's headers.
func Inject(ctx context.Context, h http.Header) {
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(h))
}

// StartAttempt begins the span of a job's handler, in the trace that was carried.
func (r *Recorder) StartAttempt(ctx context.Context, carried, queue, kind, id string, number int) (_ context.Context, end func(failed bool)) {
	ctx = Resume(ctx, carried)
	if r.tracer == nil {
		return ctx, func(bool) {}
	}
	return r.start(ctx, "process "+kind, trace.SpanKindConsumer,
		attribute.String("tenure.queue", queue), attribute.String("tenure.job.id", id), attribute.Int("tenure.job.attempt", number))
}

// StartCall is [Recorder.StartAttempt] for a call to a webhook.
func (r *Recorder) StartCall(ctx context.Context, carried, webhook, id string, number int64) (_ context.Context, end func(failed bool)) {
	ctx = Resume(ctx, carried)
	if r.tracer == nil {
		return ctx, func(bool) {}
	}
	return r.start(ctx, "deliver event", trace.SpanKindClient,
		attribute.String("tenure.webhook", webhook), attribute.String("tenure.event.id", id), attribute.Int64("tenure.event.number", number))
}

func (r *Recorder) start(ctx context.Context, name string, kind trace.SpanKind, labels ...attribute.KeyValue) (context.Context, func(bool)) {
	ctx, span := r.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(labels...))
	return ctx, func(failed bool) {
		if failed {
			span.SetStatus(codes.Error, "")
		}
		span.End()
	}
}

// Extract returns ctx in the trace of a request's headers, unless it is in one already.
func Extract(ctx context.Context, h http.Header) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(h))
}
