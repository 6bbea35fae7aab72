package scheduler

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A Filter selects jobs. The zero value selects all.
type Filter struct {
	// States, if not empty, is the states wanted.
	States []State
	// Kind, Schedule, Tenant and Batch, if not empty, must match.
	Kind, Schedule, Tenant, Batch string
	// Workflows selects only the runs of workflows.
	Workflows bool
	// After is the id of the last job of the previous page.
	After string
}

func (f Filter) matches(j *schema.Job, now stamp.Time) bool {
	return (len(f.States) == 0 || slices.Contains(f.States, State(j.Phase(now)))) &&
		(f.Kind == "" || f.Kind == j.Kind) &&
		(f.Tenant == "" || f.Tenant == j.Tenant) &&
		(f.Batch == "" || f.Batch == j.Batch) &&
		(!f.Workflows || j.Run != nil) &&
		(f.Schedule == "" || f.Schedule == j.Schedule)
}

// records yields the records that match.
func (q QueueRef) records(ctx context.Context, f Filter) iter.Seq2[schema.Job, error] {
	return func(yield func(schema.Job, error) bool) {
		if err := q.check(); err != nil {
			yield(schema.Job{}, err)
			return
		}
		now := q.s.now()
		for j, err := range q.stored.ScanJobs(ctx, q.s.db.Reader(), f.After) {
			if err == nil && !f.matches(&j, now) {
				continue
			}
			if !yield(j, err) {
				return
			}
		}
	}
}

// Jobs yields the queue's jobs in the order of their ids, which for generated ones
// is the order of enqueuing. It reads as it goes: stop when a page is full, and
// continue with [Filter.After]. An error ends it.
func (q QueueRef) Jobs(ctx context.Context, f Filter) iter.Seq2[JobInfo, error] {
	return q.inFull(ctx, f, q.records(ctx, f))
}

// inFull reads the rest of each record's job.
func (q QueueRef) inFull(ctx context.Context, f Filter, records iter.Seq2[schema.Job, error]) iter.Seq2[JobInfo, error] {
	return func(yield func(JobInfo, error) bool) {
		for records, err := range chunks(records, 32) {
			var infos []JobInfo
			if err == nil {
				infos, err = q.infos(ctx, f, records)
			}
			if err != nil {
				yield(JobInfo{}, q.wrap("list the jobs of", err))
				return
			}
			for _, info := range infos {
				if !yield(info, nil) {
					return
				}
			}
		}
	}
}

// infos reads jobs in full, and returns those that still match.
func (q QueueRef) infos(ctx context.Context, f Filter, records []schema.Job) (infos []JobInfo, err error) {
	ids := make([]string, len(records))
	for i, j := range records {
		ids[i] = j.ID
	}
	jobs, jobErrs, err := q.stored.LoadJobs(ctx, q.s.db.Reader(), ids...)
	now := q.s.now()
	for i := range jobs {
		if !errors.Is(jobErrs[i], kv.ErrNotFound) && f.matches(&jobs[i].Job, now) {
			infos = append(infos, newJobInfo(&jobs[i], q.name, now))
		}
	}
	return infos, err
}

// chunks groups values, and passes on the first error.
func chunks[T any](values iter.Seq2[T, error], size int) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var chunk []T
		for value, err := range values {
			if err != nil {
				yield(nil, err)
				return
			}
			chunk = append(chunk, value)
			if len(chunk) == size {
				if !yield(chunk, nil) {
					return
				}
				chunk = nil
			}
		}
		if len(chunk) > 0 {
			yield(chunk, nil)
		}
	}
}

// Counts is how many jobs a queue has.
type Counts struct {
	States map[State]int
	// Unserved is the ready jobs, by kind, that no running worker handles.
	Unserved map[string]int
}

// Counts counts the queue's jobs. It reads all their records:
// to count often, use a [Mirror].
func (q QueueRef) Counts(ctx context.Context) (Counts, error) {
	jobs := index.NewTally(q.s.now())
	for j, err := range q.records(ctx, Filter{}) {
		if err != nil {
			return Counts{}, q.wrap("count the jobs of", err)
		}
		jobs.Add(&j)
	}
	return q.counts(ctx, &jobs)
}

// counts reads the queue's workers, to tell which of its jobs are unserved.
func (q QueueRef) counts(ctx context.Context, jobs *index.Tally) (Counts, error) {
	workers, err := q.stored.ReadWorkers(ctx, q.s.db.Reader())
	if err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	return newCounts(jobs, workers), nil
}

func newCounts(jobs *index.Tally, workers []schema.Worker) Counts {
	return Counts{States: byState(jobs.Phases), Unserved: jobs.Unserved(workers)}
}

// byState gives counts their public keys.
func byState[K schema.Phase | schema.State, N int | int64](counts map[K]N) map[State]N {
	public := make(map[State]N, len(counts))
	for key, n := range counts {
		public[State(key)] = n
	}
	return public
}
