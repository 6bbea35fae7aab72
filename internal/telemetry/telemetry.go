// Package telemetry is the library's OpenTelemetry metrics and traces.
// docs/production.md lists them.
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
	r.requests = counter("tenure.api.requests", "Requests to the API, by their error's code.")
	r.terms = counter("tenure.terms", "Terms that this process has begun, each a change of leader.")
	r.attempts = counter("tenure.job.attempts", "Attempts at jobs, by how they ended.")
	r.lateness = seconds("tenure.job.lateness", "From when an attempt was due until its handler started.")
	r.jobTime = seconds("tenure.job.duration", "How long handlers ran.")
	r.depth.instrument = level("tenure.queue.depth", "Jobs without an outcome, in the queues that this process leads.")
	r.tenantDepth.instrument = level("tenure.tenant.depth", "Each tenant's jobs without an outcome, in the queues that this process leads.")
	r.slots.instrument = level("tenure.process.jobs", "Jobs that hold or wait for one of the process's slots, if it has a total capacity.")
	r.remoteWorkers.instrument = level("tenure.gateway.workers", "Remote workers that are connected to this process.")
	r.expired = counter("tenure.job.expired", "Jobs that expired before they could start.")
	r.merged = counter("tenure.job.merged", "Enqueues that met an unfinished job with their unique or debounce key.")
	r.ticks = counter("tenure.ticks", "Ticks of schedules, by what became of them.")
	r.batches = counter("tenure.batches", "Batches, by how they ended.")
	r.blocked.instrument = level("tenure.workflow.blocked", "Runs that lack the code to go on, in the queues that this process leads.")
	r.paused.instrument = level("tenure.queue.paused", "1 while a queue is paused, for the queues that this process leads.")
	r.deadLetters.instrument = level("tenure.dead_letters", "Jobs that have failed for good and are still stored, in the queues that this process leads.")
	r.deadLetterFill.instrument = level("tenure.dead_letters.cap_percent", "How much of their cap a queue's dead letters take. At 100, new jobs are refused.")
	r.steps = counter("tenure.workflow.steps", "Steps of workflows, by how they ended.")
	r.unread = counter("tenure.workflow.unread_signals", "Signals that runs have ended without receiving, in the queues that this process leads.")
	var err error
	r.chunkSize, err = meter.Int64Histogram("tenure.chunk.size", metric.WithDescription("Jobs in each call of a chunk handler."),
		metric.WithExplicitBucketBoundaries(1, 2, 5, 10, 25, 50, 100, 250, 1000))
	errs = append(errs, err)
	r.calls = counter("tenure.webhook.calls", "Calls to webhooks, by how they ended.")
	r.callTime = seconds("tenure.webhook.duration", "How long calls to webhooks took.")
	r.delivered = counter("tenure.webhook.delivered", "Events that receivers accepted.")
	r.lost = counter("tenure.webhook.given_up", "Events that leaders gave up.")
	r.lag.instrument = level("tenure.webhook.lag", "Events behind the cursor, for the topics that this process leads.")
	r.held.instrument = level("tenure.webhook.held", "Events that wait behind an earlier one of their ordering key, for the topics that this process leads.")
	r.failing.instrument = level("tenure.webhook.failing", "1 while a webhook has a call that waits for a retry, or has given up events in the last hour, for the topics that this process leads.")
	r.archiveLag = gauge{shared: true, instrument: level("tenure.archive.lag_seconds", "How far the archive is behind etcd. It is up to 10 while all is well.")}
	r.archiveBytes = gauge{shared: true, instrument: level("tenure.archive.bytes", "About how large the archive is.")}
	r.archiveFull = gauge{shared: true, instrument: level("tenure.archive.full", "1 while what is owed takes up all of the archive's size.")}
	r.archivedDeadLetters.instrument = level("tenure.archive.dead_letters", "Dead letters in the archive, if this process is the archiver. The latest are in etcd too.")
	r.unarchived = counter("tenure.archive.dropped", "Jobs and events that left an etcd near its quota before they were archived.")
	r.blobCalls = counter("tenure.blob.calls", "Puts, gets and deletes of large payloads, by how they ended.")
	r.blobBytes = counter("tenure.blob.bytes", "The bytes of those puts and gets, as they are stored.")
	r.unreachable.instrument = level("tenure.payloads.unreachable", "1 while this process cannot reach its master key, the archive's blobs, or its own place for blobs.")
	r.outboxLag.instrument = level("tenure.outbox.lag_seconds", "How long the oldest row that is not held has waited. It grows also while nobody relays.")
	r.outboxRows.instrument = level("tenure.outbox.rows", "Rows that are waiting, held or refused, up to 100,000 of each.")
	r.relayed = counter("tenure.outbox.relayed", "Rows that this process has relayed.")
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
