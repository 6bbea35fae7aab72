package index

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A setup is what a [Summary] needs of a queue's keys, other than its jobs.
type setup struct {
	config    kv.Entry
	workers   map[string]schema.Worker
	schedules map[string]bool
	calendars map[string]bool
	refused   map[string]bool
	tenants   map[string]schema.StoredTenant
	batches   map[string]schema.Batch
}

func newSetup() setup {
	return setup{
		workers:   map[string]schema.Worker{},
		schedules: map[string]bool{},
		calendars: map[string]bool{},
		refused:   map[string]bool{},
		tenants:   map[string]schema.StoredTenant{},
		batches:   map[string]schema.Batch{},
	}
}

func (s *setup) apply(kind schema.KeyKind, name string, e kv.Entry) {
	switch {
	case kind == schema.ConfigKey:
		s.config = e
	case kind == schema.ScheduleKey && e.Exists():
		s.schedules[name] = true
	case kind == schema.ScheduleKey:
		delete(s.schedules, name)
	case kind == schema.CalendarKey && e.Exists():
		s.calendars[name] = true
	case kind == schema.CalendarKey:
		delete(s.calendars, name)
	case kind == schema.RefusedKey && e.Exists():
		s.refused[name] = true
	case kind == schema.RefusedKey:
		delete(s.refused, name)
	case kind == schema.WorkerKey && e.Exists():
		s.workers[name], _ = schema.DecodeWorker(name, e) // a corrupt one offers nothing
	case kind == schema.WorkerKey:
		delete(s.workers, name)
	case kind == schema.BatchKey:
		s.applyBatch(name, e)
	case kind == schema.TenantKey, kind == schema.TenantFullKey:
		s.applyTenant(kind, name, e)
	}
}

func (s *setup) applyTenant(kind schema.KeyKind, name string, e kv.Entry) {
	t := s.tenants[name]
	if kind == schema.TenantKey {
		t.Limits, t.Err = schema.DecodeTenantLimits(e)
	} else {
		t.Full = e.Exists()
	}
	if t == (schema.StoredTenant{}) {
		delete(s.tenants, name)
	} else {
		s.tenants[name] = t
	}
}

func (s *setup) applyBatch(name string, e kv.Entry) {
	if e.Exists() {
		s.batches[name], _ = schema.DecodeBatch(name, e) // a corrupt one has no state
	} else {
		delete(s.batches, name)
	}
}

func (s *setup) sortedBatches() []schema.Batch {
	return slices.SortedFunc(maps.Values(s.batches), func(a, b schema.Batch) int { return strings.Compare(a.Name, b.Name) })
}

func (s *setup) oldestUnclosed() (batches []schema.Batch) {
	const most = 10
	for _, b := range s.batches {
		if b.State == schema.BatchOpen || b.TimedOut {
			batches = append(batches, b)
		}
	}
	slices.SortFunc(batches, func(a, b schema.Batch) int {
		return cmp.Or(cmp.Compare(a.Opened, b.Opened), strings.Compare(a.Name, b.Name))
	})
	return batches[:min(len(batches), most)]
}

func (s *setup) isEmpty() bool {
	return !s.config.Exists() && len(s.workers) == 0 && len(s.schedules) == 0 && len(s.calendars) == 0 && len(s.tenants) == 0 && len(s.batches) == 0
}

func (s *setup) summary(jobs Tally) Summary {
	limits, err := schema.DecodeLimits(s.config)
	byID := func(a, b schema.Worker) int { return strings.Compare(a.ID, b.ID) }
	var refused []schema.Source
	for _, name := range slices.Sorted(maps.Keys(s.refused)) {
		refused = append(refused, schema.ParseSource(name))
	}
	return Summary{
		Refused:   refused,
		Limits:    limits,
		LimitsErr: err,
		Workers:   slices.SortedFunc(maps.Values(s.workers), byID),
		Schedules: len(s.schedules),
		tenants:   maps.Clone(s.tenants),
		Unclosed:  s.oldestUnclosed(),
		Tally:     jobs,
	}
}
