package scheduler

import (
	"context"
	"iter"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// Jobs yields the queue's jobs in the order of their ids, which for generated ones
// is the order of enqueuing. It reads as it goes: stop when a page is full, and
// continue with [Filter.After]. An error ends it.
//
// It looks in the archive too, if the store has one, and fails with [store.ErrNoArchive] if that cannot be read.
func (q QueueRef) Jobs(ctx context.Context, f Filter) iter.Seq2[JobInfo, error] {
	return q.inFull(ctx, f, q.allRecords(ctx, f))
}

// inFull reads the rest of each record's job.
func (q QueueRef) inFull(ctx context.Context, f Filter, records iter.Seq2[schema.Job, error]) iter.Seq2[JobInfo, error] {
	return func(yield func(JobInfo, error) bool) {
		for records, err := range seq.Chunks(records, 32) {
			var jobs []schema.FullJob
			if err == nil {
				jobs, err = q.engine.LoadEach(ctx, records, f.SkipArchive)
			}
			if err != nil {
				yield(JobInfo{}, q.wrap("list the jobs of", err))
				return
			}
			match := q.matcher(f) // a job may no longer match
			for _, j := range jobs {
				if match.matchesRecord(&j.Job) && !yield(q.newJobInfo(ctx, j, match.now), nil) {
					return
				}
			}
		}
	}
}

// Counts is how many jobs a queue has.
type Counts struct {
	States map[State]int
	// Unserved is the ready jobs, by kind, that no running worker handles.
	Unserved map[string]int
	// Partial says that the archive could not be read, so that only the jobs in etcd are counted.
	Partial bool
}

// Counts counts the queue's jobs. It reads all their records:
// to count often, use a [Mirror].
func (q QueueRef) Counts(ctx context.Context) (Counts, error) {
	return q.counts(ctx, q.eachRecord(ctx))
}

func (q QueueRef) counts(ctx context.Context, each eachRecord) (Counts, error) {
	if err := q.check(); err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	var jobs index.Tally
	archived, err := q.s.countQueues(ctx, q.name, func(overlap *schema.Overlap) error {
		jobs = index.NewTally(q.s.now()).Without(q.name, overlap)
		return each(jobs.Add)
	})
	if err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	workers, err := q.stored.ReadWorkers(ctx, q.s.db.Reader()) // to tell which of the jobs are unserved
	counts := newCounts(&jobs, workers)
	archived.addTo(&counts, q.name)
	return counts, q.wrap("count the jobs of", err)
}

func newCounts(jobs *index.Tally, workers []schema.Worker) Counts {
	return Counts{States: byState(jobs.Phases.Map()), Unserved: jobs.Unserved(workers)}
}

// byState gives counts their public keys.
func byState[K schema.Phase | schema.State, N int | int64](counts map[K]N) map[State]N {
	public := make(map[State]N, len(counts))
	for key, n := range counts {
		public[State(key)] = n
	}
	return public
}
