package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/tenure/tenure/internal/check"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/rpc"
)

// jobsPerRetry fits one commit, even if each job has a claim and a parent.
const jobsPerRetry = 24

// RetryAll is [JobRef.Retry] for each job that matches, once, and returns how many it retried. Without
// [Filter.States] it takes only the jobs that have failed. With [Succeeded] among them it is [JobRef.RunAgain].
// It leaves out those for which [JobRef.Retry] would fail.
// It takes many commits, so it can fail part-way.
func (q QueueRef) RetryAll(ctx context.Context, f Filter) (retried int, err error) {
	if len(f.States) == 0 {
		f.States = []State{Failed}
	}
	how := retrial{Retry: schema.Retry{Again: slices.Contains(f.States, Succeeded)}}
	var count atomic.Int64
	var stopped error
	commits, commitCtx := errgroup.WithContext(ctx)
	commits.SetLimit(16) // side by side, they share requests
	for jobs, err := range byBatch(q.records(commitCtx, f)) {
		retry := func() error {
			n, err := q.retrySome(commitCtx, f, jobs, how, func(string, error) {})
			count.Add(int64(n))
			return err
		}
		switch {
		case err != nil || commitCtx.Err() != nil:
			stopped = cmp.Or(err, rpc.Ended(commitCtx))
		case jobs[0].Batch == "":
			commits.Go(retry)
		default:
			stopped = retry() // each of a batch's commits writes its record, so they cannot go side by side
		}
		if stopped != nil {
			break
		}
	}
	err = cmp.Or(commits.Wait(), stopped)
	return int(count.Load()), q.wrap("retry the jobs of", err)
}

// byBatch groups records, so that each group can be retried in one commit.
func byBatch(records iter.Seq2[schema.Job, error]) iter.Seq2[[]schema.Job, error] {
	return func(yield func([]schema.Job, error) bool) {
		for jobs, err := range chunks(records, 40*jobsPerRetry) {
			if err != nil {
				yield(nil, err)
				return
			}
			slices.SortStableFunc(jobs, func(a, b schema.Job) int { return cmp.Compare(a.Batch, b.Batch) })
			for len(jobs) > 0 {
				n := 1
				for n < min(len(jobs), jobsPerRetry) && jobs[n].Batch == jobs[0].Batch && jobs[n].State.Final() == jobs[0].State.Final() {
					n++
				}
				if !yield(jobs[:n], nil) {
					return
				}
				jobs = jobs[n:]
			}
		}
	}
}

// retrySome retries jobs in one commit. If one of them stands in the way, it takes each by itself, and
// tells leave of those that cannot be retried.
func (q QueueRef) retrySome(ctx context.Context, f Filter, jobs []schema.Job, how retrial, leave func(id string, why error)) (retried int, _ error) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j schema.Job) bool { return j.State == "" })
	if len(jobs) == 0 {
		return 0, nil // they are corrupt
	}
	err := q.retry(ctx, slices.Clone(jobs), how)
	if err == nil {
		return len(jobs), nil
	}
	if !isOfOneJob(err) {
		return 0, err
	}
	for _, j := range jobs {
		err := kv.RetryOnConflict(ctx, func() error {
			now, err := q.Job(j.ID).record(ctx)
			if err != nil {
				return err
			}
			if now.Revision != j.Revision && (now.State.Final() || !f.at(q.s.now()).matchesRecord(&now)) {
				return errMovedOn
			}
			return q.retry(ctx, []schema.Job{now}, how)
		})
		switch {
		case err == nil:
			retried++
		case !isOfOneJob(err) || ctx.Err() != nil:
			return retried, err
		case !errors.Is(err, errMovedOn):
			leave(j.ID, err)
		}
	}
	return retried, nil
}

// isOfOneJob reports whether a retry was refused for the state of one of its jobs.
func isOfOneJob(err error) bool {
	causes := []error{ErrState, kv.ErrConflict, kv.ErrExists, kv.ErrNotFound, kv.ErrCorrupt, check.ErrInvalid, check.ErrTooLarge}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

var errMovedOn = fmt.Errorf("%w: someone else has retried it, or it has moved on", ErrState)
