package scheduler

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// A Filter selects jobs. The zero value selects all.
type Filter struct {
	// States, if not empty, is the states wanted.
	States []State
	// Kind and Schedule, if not empty, must match.
	Kind, Schedule string
	// After is the id of the last job of the previous page.
	After string
}

func (f Filter) matches(j dispatch.Job, state State) bool {
	return (len(f.States) == 0 || slices.Contains(f.States, state)) &&
		(f.Kind == "" || f.Kind == j.Kind) && (f.Schedule == "" || f.Schedule == j.Schedule)
}

// records yields the records that match.
func (q QueueRef) records(ctx context.Context, f Filter) iter.Seq2[dispatch.Job, error] {
	return func(yield func(dispatch.Job, error) bool) {
		if err := q.check(); err != nil {
			yield(dispatch.Job{}, err)
			return
		}
		span, now := q.keys.jobs(), q.s.now()
		for e, err := range q.s.db.Reader().Scan(ctx, span.After(q.keys.job(f.After))) {
			if err != nil {
				yield(dispatch.Job{}, err)
			} else if id, ok := kv.Name(e.Key, span.Key); ok {
				j, _ := decodeJob(id, e) // it then has no state, and reads as corrupt
				if f.matches(j, stateOf(j.Record, now)) && !yield(j, nil) {
					return
				}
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
func (q QueueRef) inFull(ctx context.Context, f Filter, records iter.Seq2[dispatch.Job, error]) iter.Seq2[JobInfo, error] {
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
func (q QueueRef) infos(ctx context.Context, f Filter, records []dispatch.Job) (infos []JobInfo, err error) {
	ids := make([]string, len(records))
	for i, j := range records {
		ids[i] = j.ID
	}
	jobs, errs, err := q.keys.load(ctx, q.s.db, ids...)
	for i, j := range jobs {
		if info := j.info(q.name, q.s.now()); !errors.Is(errs[i], kv.ErrNotFound) && f.matches(j.Job, info.State) {
			infos = append(infos, info)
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
			if chunk = append(chunk, value); len(chunk) == size {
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
	return q.count(ctx, func(t *tally) error {
		for j, err := range q.records(ctx, Filter{}) {
			if err != nil {
				return err
			}
			t.add(&j)
		}
		return nil
	})
}

func (q QueueRef) count(ctx context.Context, addJobs func(*tally) error) (Counts, error) {
	workers, err := q.workers(ctx)
	t := newTally(q.s.now())
	if err == nil {
		err = addJobs(&t)
	}
	if err != nil {
		return Counts{}, q.wrap("count the jobs of", err)
	}
	return t.counts(workers), nil
}
