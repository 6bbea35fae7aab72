package telemetry

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

type reporter func(value int64, labels ...attribute.KeyValue)

// A gauge asks its sources at each collection, so it shows nothing of a term that
// has ended. It adds up the values that share their labels.
type gauge struct {
	instrument metric.Int64ObservableGauge // nil if there are no metrics
	// shared says that all its sources tell of the same thing, so one of them is enough.
	shared bool

	mu      sync.Mutex
	sources map[*func(reporter)]struct{}
}

// track's stop waits for a collection that is under way.
func (g *gauge) track(source func(reporter)) (stop func()) {
	if g.instrument == nil {
		return func() {}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sources == nil {
		g.sources = map[*func(reporter)]struct{}{}
	}
	g.sources[&source] = struct{}{}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.sources, &source)
	}
}

func (g *gauge) observe(o metric.Observer) {
	type point struct {
		labels attribute.Set
		value  int64
	}
	points := map[attribute.Distinct]point{}
	g.mu.Lock()
	defer g.mu.Unlock()
	for source := range g.sources {
		(*source)(func(value int64, labels ...attribute.KeyValue) {
			set := attribute.NewSet(labels...)
			points[set.Equivalent()] = point{labels: set, value: points[set.Equivalent()].value + value}
		})
		if g.shared {
			break
		}
	}
	for _, p := range points {
		o.ObserveInt64(g.instrument, p.value, metric.WithAttributeSet(p.labels))
	}
}
