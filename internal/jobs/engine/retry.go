package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// JobsPerRetry fits one commit, even if each job has a claim and a parent.
const JobsPerRetry = 24

// Retry retries one job.
func (q *Queue) Retry(ctx context.Context, id string, seen kv.Seen, how schema.Retry) error {
	return kv.RetryOnConflict(ctx, func() error {
		j, err := q.RecordToRetry(ctx, id, seen)
		if err != nil {
			return err
		}
		if how.FromStep != "" && !j.State.Final() {
			return fmt.Errorf("%w: it has no outcome yet", schema.ErrState)
		}
		return q.retryTogether(ctx, []schema.Job{j}, Retrial{Retry: how})
	})
}

// RecordToRetry is [Queue.Record] for a job that may have to come back from the archive first.
func (q *Queue) RecordToRetry(ctx context.Context, id string, seen kv.Seen) (schema.Job, error) {
	if err := kv.RetryOnConflict(ctx, func() error { return q.recall(ctx, []string{id}, seen.Incarnation) }); err != nil {
		return schema.Job{}, err
	}
	j, err := q.Record(ctx, id, seen)
	if j.Created != 0 && seen.Incarnation != 0 && j.Created != seen.Incarnation {
		if _, gone := q.row(ctx, history.Jobs, id, seen.Incarnation, history.OnlyValue); gone == nil {
			return j, kv.Stale("another job has its id now; it can be retried once that has left etcd, or has been deleted")
		}
	}
	return j, err
}

// A Retrial says how to retry jobs. It is zero for a person's ordinary retry.
type Retrial struct {
	schema.Retry
	// Fence is set if it is the jobs' parent that retries them.
	Fence *kv.Write
}

// retryTogether retries one job, or several that are of one batch or of none, in one commit.
func (q *Queue) retryTogether(ctx context.Context, jobs []schema.Job, how Retrial) error {
	writes, err := q.RetryWrites(ctx, jobs, how)
	if err != nil {
		return err
	}
	return q.Commit(ctx, writes...)
}

// RetryWrites returns the writes of such a commit.
func (q *Queue) RetryWrites(ctx context.Context, jobs []schema.Job, how Retrial) ([]kv.Write, error) {
	var writes []kv.Write
	var batch schema.Batch
	if first := jobs[0]; first.Batch != "" && first.State.Final() {
		var err error
		batch, err = q.BatchToRetry(ctx, first.Batch, max(first.Created, first.BatchSince))
		if err != nil {
			return nil, err
		}
		writes = append(writes, q.Stored.Rejoin(batch, jobs))
	}
	parents := map[schema.Parent]bool{}
	for _, j := range jobs {
		w, err := q.Stored.RunNow(j, how.Retry, q.Now())
		if err != nil {
			return nil, err
		}
		writes = append(writes, w)
		onlyUndoes := j.OwesUndos() && how.FromStep == ""
		if parent := cmp.Or(j.Parent, batch.Parent); parent != nil && j.State.Final() && !onlyUndoes {
			parents[*parent] = true
		}
	}
	if how.Fence != nil {
		return append(writes, *how.Fence), nil
	}
	for parent := range parents {
		if err := q.Queue(parent.Queue).Recall(ctx, parent.ID); err != nil {
			return nil, err
		}
		guard, err := q.Stored.CheckWanted(ctx, q.DB.Reader(), &parent)
		if err != nil {
			return nil, err
		}
		writes = append(writes, guard)
	}
	return writes, nil
}

// RetrySome retries jobs in one commit. If one of them stands in the way, it takes each by itself, and
// tells leave of those that cannot be retried. A job that has changed meanwhile is retried only if it is still wanted.
func (q *Queue) RetrySome(ctx context.Context, wanted func(*schema.Job) bool, jobs []schema.Job, how Retrial, leave func(id string, why error)) (retried int, _ error) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j schema.Job) bool { return j.State == "" })
	if len(jobs) == 0 {
		return 0, nil // they are corrupt
	}
	err := q.retryTogether(ctx, slices.Clone(jobs), how)
	if err == nil {
		return len(jobs), nil
	}
	if !isOfOneJob(err) {
		return 0, err
	}
	for _, j := range jobs {
		err := kv.RetryOnConflict(ctx, func() error {
			now, err := q.Record(ctx, j.ID, kv.Seen{})
			if err != nil {
				return err
			}
			if now.Revision != j.Revision && (now.State.Final() || !wanted(&now)) {
				return errMovedOn
			}
			return q.retryTogether(ctx, []schema.Job{now}, how)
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
	causes := []error{schema.ErrState, kv.ErrConflict, kv.ErrExists, kv.ErrNotFound, kv.ErrCorrupt, check.ErrInvalid, check.ErrTooLarge}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

var errMovedOn = fmt.Errorf("%w: someone else has retried it, or it has moved on", schema.ErrState)

// Unsuccessful yields the members of a batch that have failed, expired or been cancelled, wherever they are.
func (q *Queue) Unsuccessful(ctx context.Context, batch string, seen kv.Seen) iter.Seq2[schema.Job, error] {
	stored, _, err := q.FindBatch(ctx, batch, seen)
	if err != nil {
		return seq.Of[schema.Job](nil, err)
	}
	isMember := func(j schema.Job) bool { return j.State.Final() && j.State != schema.Succeeded && stored.Has(&j) }
	states := []string{string(schema.Failed), string(schema.Expired), string(schema.Cancelled)}
	query := history.RecordQuery{Filter: history.Filter{Sort: history.Jobs, Batch: batch, States: states}}
	return seq.Where(q.Merge(ctx, seq.Where(q.Stored.ScanJobs(ctx, q.DB.Reader(), ""), isMember), query), isMember)
}

// RetryMembers retries those.
func (q *Queue) RetryMembers(ctx context.Context, batch string, seen kv.Seen, how Retrial) (retried int, left LeftOut, _ error) {
	members := q.Recalled(ctx, q.Unsuccessful(ctx, batch, seen), func(*schema.Job) bool { return true }, &left)
	for jobs, err := range seq.Chunks(members, JobsPerRetry) {
		n := 0
		if err == nil {
			n, err = q.RetrySome(ctx, func(*schema.Job) bool { return false }, jobs, how, left.Add)
		}
		retried += n
		progress.Add(ctx, n)
		if err != nil {
			return retried, left, err
		}
	}
	return retried, left, nil
}
