package index

import (
	"context"
	"maps"
	"slices"
	"unique"

	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Found is something whose id, name or label matches a search.
type Found struct {
	What, Queue, Name string
	State             string
	// Label is set if that is what has matched.
	Label       string
	Incarnation int64
}

// A Finder searches an index. Its only method is unexported, so a public type can embed a Finder without
// offering its users a search.
type Finder struct {
	index *Index
	now   func() stamp.Time
}

// NewFinder returns a finder that gives jobs' states by a clock.
func NewFinder(x *Index, now func() stamp.Time) Finder { return Finder{index: x, now: now} }

func (f Finder) open() Finder { return f }

// Find searches the index of a value that embeds a [Finder].
func Find(ctx context.Context, holder interface{ open() Finder }, typed string, limit int) ([]Found, error) {
	f := holder.open()
	return f.index.find(ctx, typed, limit, f.now())
}

// find returns at most limit things of each sort: jobs, runs, batches, schedules, calendars and tenants. A job
// whose id is exactly what was typed is always among them.
func (x *Index) find(ctx context.Context, typed string, limit int, now stamp.Time) (all []Found, err error) {
	text := search.For(typed)
	counts := map[string]int{}
	add := func(f Found, exact bool) {
		if exact || counts[f.What] < limit {
			counts[f.What]++
			all = append(all, f)
		}
	}
	err = x.read(ctx, func() {
		for _, queueName := range slices.Sorted(maps.Keys(x.queues)) {
			q := x.queues[queueName]
			for _, name := range matching(q.setup.schedules, text) {
				add(Found{What: "schedule", Queue: queueName, Name: name}, text.Is(name))
			}
			for _, name := range matching(q.setup.calendars, text) {
				add(Found{What: "calendar", Queue: queueName, Name: name}, text.Is(name))
			}
			for _, name := range matching(q.setup.batches, text) {
				add(Found{What: "batch", Queue: queueName, Name: name, State: string(q.setup.batches[name].State)}, text.Is(name))
			}
			for _, name := range matching(q.tenantNames(), text) {
				add(Found{What: "tenant", Queue: queueName, Name: name}, text.Is(name))
			}
			for _, e := range slices.Backward(q.order) {
				if label := e.labels.Found(typed); !e.deleted && (label != "" || text.Matches(e.id)) {
					var j schema.Job
					e.fill(&j)
					add(FoundJob(queueName, &j, label, now), text.Is(e.id))
				}
			}
		}
	})
	return all, err
}

// tenantNames is those that have settings or jobs.
func (q *queue) tenantNames() map[string]bool {
	names := map[string]bool{}
	for name := range q.setup.tenants {
		names[name] = true
	}
	last := unique.Make("")
	for _, e := range q.order {
		if !e.deleted && e.tenant != last {
			last = e.tenant
			names[last.Value()] = true
		}
	}
	delete(names, "")
	return names
}

func matching[T any](byName map[string]T, text search.Text) (names []string) {
	for name := range byName {
		if text.Matches(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// FoundJob describes a job that has matched.
func FoundJob(queueName string, j *schema.Job, label string, now stamp.Time) Found {
	f := Found{What: "job", Queue: queueName, Name: j.ID, State: string(j.Phase(now)), Label: label, Incarnation: j.Created}
	if j.Run != nil {
		f.What = "run"
	}
	return f
}
