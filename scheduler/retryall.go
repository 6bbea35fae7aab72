package scheduler

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// RetryAll is [JobRef.Retry] for each job that matches, once, and returns how many it retried. Without
// [Filter.States] it takes only the jobs that have failed. With [Succeeded] among them it is [JobRef.RunAgain].
// It leaves out those for which [JobRef.Retry] would fail. It also leaves out an archived job whose id another has had, and then
// fails with an [ErrState] that names it.
// It takes many commits, so it can fail part-way.
func (q QueueRef) RetryAll(ctx context.Context, f Filter) (retried int, err error) {
	if len(f.States) == 0 {
		f.States = []State{Failed}
	}
	how := engine.Retrial{Retry: schema.Retry{Again: slices.Contains(f.States, Succeeded)}}
	stillMatches := func(j *schema.Job) bool { return q.matcher(f).matchesRecord(j) }
	var count atomic.Int64
	var stopped error
	var superseded engine.LeftOut
	commits, commitCtx := errgroup.WithContext(ctx)
	commits.SetLimit(16) // side by side, they share requests
	for jobs, err := range byBatch(q.recordsToRetry(commitCtx, f, &superseded)) {
		retry := func() error {
			n, err := q.engine.RetrySome(commitCtx, stillMatches, jobs, how, func(string, error) {})
			count.Add(int64(n))
			progress.Add(ctx, n)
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
	err = cmp.Or(commits.Wait(), stopped, superseded.Err())
	return int(count.Load()), q.wrap("retry the jobs of", err)
}

// recordsToRetry brings those that are archived back to etcd as it goes.
func (q QueueRef) recordsToRetry(ctx context.Context, f Filter, superseded *engine.LeftOut) iter.Seq2[schema.Job, error] {
	match := q.matcher(f)
	if _, asks := match.ofArchive(q.name); !asks {
		return q.records(ctx, f)
	}
	return q.engine.Recalled(ctx, q.allRecords(ctx, f), match.matchesRecord, superseded)
}

// byBatch groups records, so that each group can be retried in one commit.
func byBatch(records iter.Seq2[schema.Job, error]) iter.Seq2[[]schema.Job, error] {
	return func(yield func([]schema.Job, error) bool) {
		for jobs, err := range seq.Chunks(records, 40*engine.JobsPerRetry) {
			if err != nil {
				yield(nil, err)
				return
			}
			slices.SortStableFunc(jobs, func(a, b schema.Job) int { return cmp.Compare(a.Batch, b.Batch) })
			for len(jobs) > 0 {
				n := 1
				for n < min(len(jobs), engine.JobsPerRetry) && jobs[n].Batch == jobs[0].Batch && jobs[n].State.Final() == jobs[0].State.Final() {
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
