package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
	"github.com/tenure/tenure/workflow"
)

// collect returns each series' value, or for a histogram its count.
func collect(t *testing.T, reader metric.Reader) map[string]int64 {
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	series := map[string]int64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					points = append(points, metricdata.DataPoint[int64]{Attributes: p.Attributes, Value: int64(p.Count)})
				}
			}
			for _, p := range points {
				for _, label := range p.Attributes.ToSlice() {
					require.Contains(t, m.Description, "`"+string(label.Key)+"`", "the manual would not list a label of %s", m.Name)
				}
				series[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
			}
		}
	}
	return series
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	reader, crm := metric.NewManualReader(), newReceiver(t)
	n := newNode(t, Start(t), store.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}).run(t)
	ctx, failures := Context(t), make(chan error, 1)
	failures <- errors.New("once")
	close(failures)
	hook := crm.subscribe(t, n)
	n.pay(t, func(context.Context) error { return <-failures }).enqueue(t, 3)
	crm.await(t, 2)
	Until(t, "both are recorded", func() bool { return Must(hook.Status(ctx))(t).Cursor == 2 })

	require.NoError(t, hook.Pause(ctx))
	Until(t, "it is paused", func() bool { return Must(hook.Status(ctx))(t).Fresh })
	Must(n.hooks.Publish(ctx, webhook.Event{Topic: "payments", Type: "x"}))(t)
	Must(n.jobs.EnqueueMany(ctx, []scheduler.Job{{Kind: "other"}, pay.Job(0).With(scheduler.Options{After: time.Hour})}))(t)
	term := Must(election.New(n.st, "billing").Campaign(ctx))(t)
	require.NoError(t, term.Resign(ctx))
	_, err := term.Commit(ctx)
	require.ErrorIs(t, err, store.ErrFenced)

	want := map[string]int64{
		"tenure.etcd.full ":                                            0,
		"tenure.payloads.unreachable what=archive":                     0,
		"tenure.commits.fenced ":                                       1,
		"tenure.terms election=billing":                                1,
		"tenure.terms election=deliver":                                1,
		"tenure.terms election=dispatch":                               1,
		"tenure.terms election=number":                                 1,
		"tenure.job.attempts kind=pay,outcome=failed,queue=default":    1,
		"tenure.job.attempts kind=pay,outcome=succeeded,queue=default": 2,
		"tenure.job.duration kind=pay,queue=default":                   3,
		"tenure.job.lateness queue=default":                            3,
		"tenure.queue.depth queue=default,state=ready":                 1,
		"tenure.queue.depth queue=default,state=running":               0,
		"tenure.queue.depth queue=default,state=scheduled":             1,
		"tenure.queue.paused queue=default":                            0,
		"tenure.dead_letters queue=default":                            1,
		"tenure.dead_letters.cap_percent queue=default":                0,
		"tenure.workflow.blocked queue=default":                        0,
		"tenure.webhook.calls outcome=succeeded,webhook=crm":           2,
		"tenure.webhook.duration outcome=succeeded":                    2,
		"tenure.webhook.delivered webhook=crm":                         2,
		"tenure.webhook.held webhook=crm":                              0,
		"tenure.webhook.failing webhook=crm":                           0,
		"tenure.webhook.lag webhook=crm":                               1,
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, collect(t, reader)) }, Patience, 10*time.Millisecond)
	require.NoError(t, n.stop())
	require.NotContains(t, collect(t, reader), "tenure.webhook.lag webhook=crm", "a gauge goes with its term")
}

func TestARunThatEndsWithUnreadSignalsIsCountedAndLogged(t *testing.T) {
	t.Parallel()
	reader, ctx := metric.NewManualReader(), Context(t)
	core, logs := observer.New(zap.WarnLevel)
	n := newNode(t, Start(t), store.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), Logger: zap.New(core)}).run(t)
	deaf := workflow.New[int, int]("deaf")
	require.NoError(t, workflow.Handle(n.jobs, deaf, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		return 0, run.Do(ctx, "last", func(ctx context.Context, _ *workflow.Step) error {
			return approved.Send(ctx, n.jobs.Queue("").Job(run.ID()), "late")
		})
	}))
	Must(n.jobs.Enqueue(ctx, deaf.Job(0)))(t)
	Until(t, "it is counted", func() bool { return collect(t, reader)["tenure.workflow.unread_signals kind=deaf,queue=default"] == 1 })
	Until(t, "it is logged", func() bool { return logs.FilterMessageSnippet("signals that it has not received").Len() == 1 })
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	t.Parallel()
	reader := metric.NewManualReader()
	st := Open(t, Start(t).Client(), store.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	for i := range 130 {
		Must(election.New(st, fmt.Sprint("tenant-", i)).Try(Context(t)))(t)
	}
	series := collect(t, reader)
	delete(series, "tenure.etcd.full ")
	require.Len(t, series, 101)
	require.EqualValues(t, 30, series["tenure.terms election=(other)"])
}

func TestTraceRunsFromEnqueueToHandlerToDelivery(t *testing.T) {
	t.Parallel()
	etcd, crm, spans := Start(t), newReceiver(t), tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	worker, handled, headers := newNode(t, etcd, store.Config{TracerProvider: tracers}), make(chan trace.SpanContext, 1), make(chan string, 1)
	worker.pay(t, func(ctx context.Context) error { handled <- trace.SpanContextFromContext(ctx); return nil }).run(t)
	require.NoError(t, crm.Add(receive.Route{Path: "/crm", Secrets: []string{secret}, Handle: func(_ context.Context, d receive.Delivery) error {
		headers <- d.Header.Get("traceparent")
		return nil
	}}))

	// The process that enqueues has no provider of its own.
	client := newNode(t, etcd, store.Config{})
	Must(client.hooks.Create(Context(t), webhook.Spec{Name: "crm", Topic: "payments", URL: crm.url + "/crm", Secret: secret}))(t)
	ctx, request := tracers.Tracer("test").Start(Context(t), "request")
	Must(client.st.Commit(ctx, client.jobs.EnqueueWrite(scheduler.Job{Kind: "pay"})))(t)

	inHandler, header := Receive(t, handled), Receive(t, headers)
	require.NoError(t, worker.stop())
	ended := map[string]sdktrace.ReadOnlySpan{}
	for _, span := range spans.Ended() {
		ended[span.Name()] = span
	}
	attempt, call := ended["process pay"], ended["deliver event"]
	require.Equal(t, request.SpanContext().SpanID(), attempt.Parent().SpanID())
	require.Equal(t, attempt.SpanContext(), inHandler)
	require.Equal(t, inHandler.SpanID(), call.Parent().SpanID())
	require.Equal(t, fmt.Sprintf("00-%s-%s-01", request.SpanContext().TraceID(), call.SpanContext().SpanID()), header)
}
