package engine

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Recall has etcd hold the latest job with each of the ids, whole, if the archive has that. Nothing shows of it.
func (q *Queue) Recall(ctx context.Context, ids ...string) error {
	for some := range slices.Chunk(ids, 100) {
		if err := kv.RetryOnConflict(ctx, func() error { return q.recall(ctx, some, 0) }); err != nil {
			return err
		}
	}
	return nil
}

// recall takes the job of one incarnation, unless that is zero.
func (q *Queue) recall(ctx context.Context, ids []string, incarnation int64) error {
	archive, err := history.Find(ctx, q.DB)
	if archive == nil {
		return err
	}
	recall, err := q.Stored.BeginRecall(ctx, q.DB.Reader())
	if err != nil {
		return err
	}
	live := map[string]schema.Job{}
	for j, err := range q.Stored.ReadJobs(ctx, q.DB.Reader(), ids, "") {
		if err != nil {
			return err
		}
		live[j.ID] = j
	}
	query := history.RecordQuery{Filter: history.Filter{Sort: history.Jobs, Latest: incarnation == 0}, Detail: history.WithMany}
	if incarnation != 0 {
		query.Incarnations = []int64{incarnation}
	}
	query.IDs = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return live[id].Created != 0 && !live[id].Trimmed })
	if len(query.IDs) == 0 {
		return nil
	}

	r := returns{queue: q, recall: recall}
	for row, err := range q.rows(ctx, archive, query) {
		if err != nil {
			return err
		}
		archived, corrupt := q.Stored.JobOfRow(&row)
		trimmed := live[row.ID]
		if corrupt != nil || trimmed.Created != 0 && trimmed.Created != row.Incarnation {
			continue
		}
		if err := r.add(ctx, recall.Job(&archived, trimmed.Revision, q.Now())); err != nil {
			return err
		}
	}
	_, err = r.flush(ctx)
	return err
}

// returns gathers the jobs that share a commit.
type returns struct {
	queue  *Queue
	recall *schema.Recall
	writes []kv.Write
}

// guardWidth is what a commit needs for its guards.
const guardWidth = 4

func fits(writes []kv.Write) bool { return kv.Fit(writes, guardWidth) == len(writes) }

func (r *returns) add(ctx context.Context, job schema.Return) error {
	whole := slices.Concat(job.Parts, []kv.Write{job.Record()})
	if !fits(slices.Concat(r.writes, whole)) {
		if _, err := r.flush(ctx); err != nil {
			return err
		}
	}
	if fits(whole) {
		r.writes = append(r.writes, whole...)
		return nil
	}

	r.writes = []kv.Write{job.Placeholder()}
	revision, err := r.flush(ctx)
	placed := job.Placed(revision)
	for parts := job.Parts; err == nil && len(parts) > 0; {
		n := kv.Fit(parts, guardWidth)
		err = r.queue.Commit(ctx, append(slices.Clone(parts[:n]), placed)...)
		parts = parts[n:]
	}
	r.writes = []kv.Write{job.Record()}
	return err
}

func (r *returns) flush(ctx context.Context) (revision int64, err error) {
	if len(r.writes) == 0 {
		return 0, nil
	}
	revision, err = r.queue.DB.Committer().Commit(ctx, append(r.writes, r.recall.Guard())...)
	r.writes = nil
	r.recall.Revision = revision
	return revision, err
}

// BatchToRetry is [Queue.BatchIfAny], but brings the batch back from the archive if it was still running at a revision.
func (q *Queue) BatchToRetry(ctx context.Context, name string, runningAt int64) (b schema.Batch, _ error) {
	err := kv.RetryOnConflict(ctx, func() error {
		recall, err := q.Stored.BeginRecall(ctx, q.DB.Reader())
		if err != nil {
			return err
		}
		b, err = q.BatchIfAny(ctx, name)
		if err != nil || b.Incarnation != 0 {
			return err
		}
		filter := history.Filter{Sort: history.Batches, IDs: []string{name}, Latest: true, WrittenAfter: runningAt}
		rows, err := seq.Collect(q.Rows(ctx, history.RecordQuery{Filter: filter, Detail: history.WithParts}), 1)
		if len(rows) == 0 {
			return err
		}
		if err := q.Commit(ctx, recall.Batch(&rows[0]), recall.Guard()); err != nil {
			return err
		}
		b, err = q.BatchIfAny(ctx, name)
		if err == nil && b.Incarnation == 0 {
			return kv.ErrConflict // retention has been faster
		}
		return err
	})
	return b, err
}

// Recalled yields the jobs of a list as they are in etcd, after recalling those that are not. It leaves out a job that is no longer
// wanted. It tells left of one whose id a later job has had, since that may have done its work.
func (q *Queue) Recalled(ctx context.Context, list iter.Seq2[schema.Job, error], wanted func(*schema.Job) bool, left *LeftOut) iter.Seq2[schema.Job, error] {
	return func(yield func(schema.Job, error) bool) {
		for listed, err := range seq.Chunks(list, 100) {
			var jobs []schema.Job
			if err == nil {
				jobs, err = q.recallListed(ctx, listed, left)
			}
			if err != nil {
				yield(schema.Job{}, err)
				return
			}
			for _, j := range jobs {
				if wanted(&j) && !yield(j, nil) {
					return
				}
			}
		}
	}
}

func (q *Queue) recallListed(ctx context.Context, listed []schema.Job, left *LeftOut) ([]schema.Job, error) {
	var ids []string
	asListed := map[history.Key]schema.Job{}
	for _, j := range listed {
		ids = append(ids, j.ID)
		asListed[q.Stored.ArchiveKey(&j)] = j
	}
	ids = slices.Compact(ids)
	if err := q.Recall(ctx, ids...); err != nil {
		return nil, err
	}
	jobs, err := seq.Collect(q.Stored.ReadJobs(ctx, q.DB.Reader(), ids, ""), 0)
	for _, was := range listed {
		if slices.ContainsFunc(jobs, func(j schema.Job) bool { return j.ID == was.ID && j.Created != was.Created }) {
			left.Add(was.ID, fmt.Errorf("%w: another job has had its id; delete it, or retry it by itself with --if-incarnation %d", schema.ErrState, was.Created))
		}
	}
	return slices.DeleteFunc(jobs, func(j schema.Job) bool {
		was, isListed := asListed[q.Stored.ArchiveKey(&j)]
		return !isListed || j.Finished != was.Finished // someone else has retried it
	}), err
}
