// Package telemetry is the library's OpenTelemetry metrics and traces.
// docs/reference/metrics.md is made from the metrics' descriptions, which must name their labels.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/tenure/tenure"

// A Recorder belongs to one store. Without a provider its methods cost next to
// nothing.
type Recorder struct {
	tracer trace.Tracer // nil if there are no traces

	measuring                                                                                   bool
	fenced, terms, attempts, expired, merged, calls, lost                                       metric.Int64Counter
	lateness, jobTime, callTime                                                                 metric.Float64Histogram
	batches, steps, ticks, delivered, requests, unread                                          metric.Int64Counter
	chunkSize                                                                                   metric.Int64Histogram
	depth, tenantDepth, blocked, paused, deadLetters, deadLetterFill, slots, lag, held, failing gauge
	archiveLag, archiveBytes, archiveFull, archivedDeadLetters, unreachable                     gauge
	outboxLag, outboxRows, remoteWorkers                                                        gauge
	unarchived, blobCalls, blobBytes, relayed                                                   metric.Int64Counter
	queues, kinds, tenants, webhooks, elections                                                 label
	full                                                                                        atomic.Int64
	observing                                                                                   metric.Registration
}

// New returns a recorder. Either provider may be nil.
func New(meters metric.MeterProvider, tracers trace.TracerProvider) (*Recorder, error) {
	r := &Recorder{measuring: meters != nil}
	if tracers != nil {
		r.tracer = tracers.Tracer(scope)
	}
	if meters == nil {
		return r, nil
	}
	meter := meters.Meter(scope)
	var errs []error
	counter := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 1800, 7200))
		errs = append(errs, err)
		return h
	}
	level := func(name, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	r.fenced = counter("tenure.commits.fenced", "Commits that etcd refused because their term or attempt was over.")
	r.requests = counter("tenure.api.requests", "Requests to the API, by `code`: ok, or that of their error.")
	r.terms = counter("tenure.terms", "Changes of leader to this process, by `election`: dispatch for queues, number for topics, deliver for webhooks, or your own.")
	r.attempts = counter("tenure.job.attempts", "Attempts, by `queue`, `kind` and `outcome`: succeeded, retried, failed, expired, handed_back, fenced or lost; for a run also parked, blocked or undone.")
	r.lateness = seconds("tenure.job.lateness", "From when an attempt was due until its handler started, by `queue`.")
	r.jobTime = seconds("tenure.job.duration", "How long handlers ran, by `queue` and `kind`.")
	r.depth.instrument = level("tenure.queue.depth", "Unfinished jobs, by `queue` and `state`: scheduled, with runs that wait; ready; or running. The queue's leader reports it.")
	r.tenantDepth.instrument = level("tenure.tenant.depth", "Unfinished jobs, by `queue`, `tenant` and `state`: pending or running. The queue's leader reports it.")
	r.slots.instrument = level("tenure.process.jobs", "Jobs in a process that has a total capacity, by `state`: running, or pending until a slot is free.")
	r.remoteWorkers.instrument = level("tenure.gateway.workers", "Remote workers that are connected to this process.")
	r.expired = counter("tenure.job.expired", "Jobs that expired before they could start, by `queue` and `kind`.")
	r.merged = counter("tenure.job.merged", "Enqueues that met a job with their unique or debounce key, by `queue` and `outcome`: duplicate or replaced. Those inside other commits are not counted.")
	r.ticks = counter("tenure.ticks", "Ticks of schedules, by `queue` and `fate`.")
	r.batches = counter("tenure.batches", "Batches that ended, by `queue` and `outcome`: succeeded, failed or cancelled.")
	r.blocked.instrument = level("tenure.workflow.blocked", "Runs that lack the code to go on, by `queue`. The queue's leader reports it.")
	r.paused.instrument = level("tenure.queue.paused", "1 while a `queue` is paused. The queue's leader reports it.")
	r.deadLetters.instrument = level("tenure.dead_letters", "Dead letters in etcd, by `queue`. The queue's leader reports it.")
	r.deadLetterFill.instrument = level("tenure.dead_letters.cap_percent", "How much of their cap the dead letters of a `queue` take. At 100, new jobs are refused. The queue's leader reports it.")
	r.steps = counter("tenure.workflow.steps", "Steps of workflows, by `queue`, `kind` and `outcome`: succeeded, retried or failed.")
	r.unread = counter("tenure.workflow.unread_signals", "Signals that runs have ended without receiving, by `queue` and `kind`. The queue's leader reports it.")
	var err error
	r.chunkSize, err = meter.Int64Histogram("tenure.chunk.size", metric.WithDescription("Jobs in each call of a chunk handler, by `kind`."),
		metric.WithExplicitBucketBoundaries(1, 2, 5, 10, 25, 50, 100, 250, 1000))
	errs = append(errs, err)
	r.calls = counter("tenure.webhook.calls", "Calls, by `webhook` and `outcome`: succeeded, failed, or blocked by the process's own settings.")
	r.callTime = seconds("tenure.webhook.duration", "How long calls to webhooks took, by `outcome`.")
	r.delivered = counter("tenure.webhook.delivered", "Events that receivers accepted, by `webhook`.")
	r.lost = counter("tenure.webhook.given_up", "Events that were given up, by `webhook` and `reason`.")
	r.lag.instrument = level("tenure.webhook.lag", "Events behind the cursor, by `webhook`. The topic's leader reports it.")
	r.held.instrument = level("tenure.webhook.held", "Events that wait behind an earlier one of their ordering key, by `webhook`. The topic's leader reports it.")
	r.failing.instrument = level("tenure.webhook.failing", "1 while a `webhook` has a call that waits for a retry, or has given up events in the last hour. The topic's leader reports it.")
	r.archiveLag = gauge{shared: true, instrument: level("tenure.archive.lag_seconds", "How far the archive is behind etcd. It is up to 10 while all is well.")}
	r.archiveBytes = gauge{shared: true, instrument: level("tenure.archive.bytes", "About how large the archive is.")}
	r.archiveFull = gauge{shared: true, instrument: level("tenure.archive.full", "1 while what is owed takes up all of the archive's size.")}
	r.archivedDeadLetters.instrument = level("tenure.archive.dead_letters", "Dead letters in the archive, by `queue`. The latest are in etcd too. The archiver reports it.")
	r.unarchived = counter("tenure.archive.dropped", "Jobs and events that left an etcd near its quota before they were archived.")
	r.blobCalls = counter("tenure.blob.calls", "Calls for large payloads, by `outcome` and `call`: put, get or delete.")
	r.blobBytes = counter("tenure.blob.bytes", "The stored bytes of large payloads that were moved, by `call`: put or get.")
	r.unreachable.instrument = level("tenure.payloads.unreachable", "1 while this process cannot reach `what`: the blobs, the archive or the master key.")
	r.outboxLag.instrument = level("tenure.outbox.lag_seconds", "How long the oldest row that is not held has waited, by `database`. It grows also while nobody relays.")
	r.outboxRows.instrument = level("tenure.outbox.rows", "Rows of an outbox, by `database` and `state`: waiting, held or refused. It counts up to 100,000 of each.")
	r.relayed = counter("tenure.outbox.relayed", "Rows of an outbox that this process has relayed.")
	full := level("tenure.etcd.full", "1 while this process finds etcd at its quota, and otherwise 0.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	gauges := []*gauge{&r.depth, &r.tenantDepth, &r.paused, &r.blocked, &r.deadLetters, &r.deadLetterFill, &r.slots, &r.lag, &r.held, &r.failing}
	gauges = append(gauges, &r.archiveLag, &r.archiveBytes, &r.archiveFull, &r.archivedDeadLetters, &r.unreachable, &r.outboxLag, &r.outboxRows, &r.remoteWorkers)
	instruments := []metric.Observable{full}
	for _, g := range gauges {
		instruments = append(instruments, g.instrument)
	}
	r.observing, err = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, g := range gauges {
			g.observe(o)
		}
		o.ObserveInt64(full, r.full.Load())
		return nil
	}, instruments...)
	return r, err
}

// Close takes the gauges off the provider.
func (r *Recorder) Close() error {
	if r.observing == nil {
		return nil
	}
	return r.observing.Unregister()
}

// SetFull says whether etcd is at its quota.
func (r *Recorder) SetFull(full bool) {
	if full {
		r.full.Store(1)
	} else {
		r.full.Store(0)
	}
}

// Requested counts a request to the API. Its code is empty if it has succeeded.
func (r *Recorder) Requested(ctx context.Context, code string) {
	if r.measuring {
		r.requests.Add(ctx, 1, metric.WithAttributes(attribute.String("code", cmp.Or(code, "ok"))))
	}
}

// Fenced counts a commit that a fence refused.
func (r *Recorder) Fenced(ctx context.Context) {
	if r.measuring {
		r.fenced.Add(ctx, 1)
	}
}

// TermBegan counts a change of leader.
func (r *Recorder) TermBegan(ctx context.Context, election string) {
	if r.measuring {
		r.terms.Add(ctx, 1, metric.WithAttributes(r.elections.of("election", election)))
	}
}

// maxValues bounds the values of a label, since users choose the names.
const maxValues = 100

// A label passes the first values that it sees, and gives the rest one between them.
type label struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (l *label) of(key attribute.Key, value string) attribute.KeyValue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[string]bool{}
	}
	if !l.seen[value] && len(l.seen) == maxValues {
		return key.String("(other)")
	}
	l.seen[value] = true
	return key.String(value)
}
