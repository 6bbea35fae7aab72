package schema

import (
	"strconv"

	"github.com/tenure/tenure/internal/base/stamp"
)

// A Seed is what a job's idempotency keys are made from: the ids of its steps, and the keys of its transactions.
//
// After a restore the library enqueues some jobs a second time, with another id and at another time: children, follow-ups and ticks.
// Each has the seed that it had the first time, so what it has done in the world is not done again.
type Seed struct {
	Queue, ID string
	// Enqueued tells apart the jobs that have had one id. It is zero for a tick, whose id is its own.
	Enqueued stamp.Time
	// Given, if it is set, takes the place of the rest: see [Body.Seed].
	Given string
}

// SeedOf returns a job's.
func (q Queue) SeedOf(j *FullJob) Seed {
	s := Seed{Queue: q.Name, ID: j.ID, Enqueued: j.Enqueued, Given: j.Work.Seed}
	if j.Schedule != "" && (j.Run == nil || j.Run.Tick) {
		s.Enqueued = 0
	}
	return s
}

// Derive returns a key that is the same whenever the seed and the names are.
func (s Seed) Derive(names ...string) string {
	parts := []string{s.Queue, s.ID, strconv.FormatInt(int64(s.Enqueued), 10)}
	if s.Given != "" {
		parts = []string{s.Given}
	}
	return Digest(append(parts, names...)...)
}
