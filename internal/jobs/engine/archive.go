package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// rows yields the queue's rows that match, but for those that a person has deleted.
func (q *Queue) rows(ctx context.Context, archive *history.Archive, query history.RecordQuery) iter.Seq2[history.Record, error] {
	query.Queue = q.Stored.Name
	deleted, err := history.ReadDeletions(ctx, q.DB, query.Sort, query.Queue)
	if err != nil {
		return seq.Of[history.Record](nil, err)
	}
	return seq.Where(archive.Records(ctx, query), func(r history.Record) bool { return !deleted.Hide(&r) })
}

// Rows is the same, and yields nothing if there is no archive.
func (q *Queue) Rows(ctx context.Context, query history.RecordQuery) iter.Seq2[history.Record, error] {
	archive, err := history.Find(ctx, q.DB)
	if archive == nil {
		return seq.Of[history.Record](nil, err)
	}
	return q.rows(ctx, archive, query)
}

// row reads that of one incarnation of a job or a batch, or for zero that of the latest. Call it after reading etcd.
func (q *Queue) row(ctx context.Context, sort history.Sort, id string, incarnation int64, detail history.Detail) (history.Record, error) {
	query := history.RecordQuery{Filter: history.Filter{Sort: sort, IDs: []string{id}, Latest: incarnation == 0}, Detail: detail}
	if incarnation != 0 {
		query.Incarnations = []int64{incarnation}
	}
	for r, err := range q.Rows(ctx, query) {
		if errors.Is(err, history.ErrNoAccess) {
			err = fmt.Errorf("%w in etcd, and %w", kv.ErrNotFound, err)
		}
		return r, err
	}
	return history.Record{}, kv.ErrNotFound
}

// Instead returns the archive's version of a job, if that is the one to show, and otherwise nil. j and unread are what a read of
// etcd has returned. An incarnation other than zero prefers an earlier job with the id.
func (q *Queue) Instead(ctx context.Context, j *schema.Job, unread error, incarnation int64, detail history.Detail) (*schema.Archived, error) {
	isGone := errors.Is(unread, kv.ErrNotFound)
	isOther := unread == nil && incarnation != 0 && incarnation != j.Created
	if !isGone && !isOther && !j.Trimmed {
		return nil, unread
	}
	row, err := q.row(ctx, history.Jobs, j.ID, cmp.Or(incarnation, j.Created), detail)
	switch {
	case err == nil:
		archived, err := q.Stored.JobOfRow(&row)
		return &archived, err
	case isGone:
		return nil, err
	}
	return nil, nil // what etcd has must do
}

// Load reads a job from wherever it is: see [Queue.Instead].
func (q *Queue) Load(ctx context.Context, id string, incarnation int64) (schema.FullJob, error) {
	j, err := q.Stored.LoadJob(ctx, q.DB.Reader(), id)
	archived, err := q.Instead(ctx, &j.Job, err, incarnation, history.WithParts)
	if archived != nil {
		return archived.FullJob, err
	}
	return j, err
}

// LoadEach reads the rest of the jobs of some records, each as it is now. It leaves out those that are gone.
func (q *Queue) LoadEach(ctx context.Context, records []schema.Job, skipArchive bool) ([]schema.FullJob, error) {
	ids := make([]string, len(records))
	for i := range records {
		ids[i] = records[i].ID
	}
	jobs, _, err := q.Stored.LoadJobs(ctx, q.DB.Reader(), ids...)
	if err != nil {
		return nil, err
	}
	query := history.RecordQuery{Filter: history.Filter{Sort: history.Jobs}, Detail: history.WithParts}
	places := map[history.Key]int{}
	for i := range jobs {
		if jobs[i].Created != records[i].Created {
			jobs[i] = schema.FullJob{}
		}
		if jobs[i].Created == 0 || jobs[i].Trimmed {
			query.IDs = append(query.IDs, ids[i])
			query.Incarnations = append(query.Incarnations, records[i].Created)
			places[q.Stored.ArchiveKey(&records[i])] = i
		}
	}
	if len(places) > 0 && !skipArchive {
		err = q.fillIn(ctx, query, jobs, places)
	}
	return slices.DeleteFunc(jobs, func(j schema.FullJob) bool { return j.Created == 0 }), err
}

func (q *Queue) fillIn(ctx context.Context, query history.RecordQuery, jobs []schema.FullJob, places map[history.Key]int) error {
	for row, err := range q.Rows(ctx, query) {
		if err != nil {
			return err
		}
		if i, wanted := places[row.Key]; wanted {
			archived, _ := q.Stored.JobOfRow(&row) // its phase shows the error
			jobs[i] = archived.FullJob
		}
	}
	return nil
}

// FindBatch is [Queue.Batch] for one that may be only in the archive.
func (q *Queue) FindBatch(ctx context.Context, name string, seen kv.Seen) (_ schema.Batch, isArchived bool, _ error) {
	b, err := q.Batch(ctx, name, seen)
	if !errors.Is(err, kv.ErrNotFound) {
		return b, false, err
	}
	row, err := q.row(ctx, history.Batches, name, 0, history.OnlyValue)
	if err != nil {
		return b, false, err
	}
	b, err = q.Stored.BatchOfRow(&row)
	return b, true, cmp.Or(seen.Check(b.Incarnation, string(b.State)), err)
}

// Merge adds the archive's jobs to a list of etcd's, which is in the query's order.
//
// A job that is in etcd again can come from the archive in its earlier state, if the list has left it out. [Queue.LoadEach] shows that.
func (q *Queue) Merge(ctx context.Context, live iter.Seq2[schema.Job, error], query history.RecordQuery) iter.Seq2[schema.Job, error] {
	archive, err := history.Find(ctx, q.DB)
	if err != nil {
		return seq.Of[schema.Job](nil, err)
	}
	if archive == nil {
		return live
	}
	between := func(after, upTo *schema.Job) iter.Seq2[schema.Job, error] {
		stretch := query
		if after != nil {
			stretch.After = PlaceOf(after)
		}
		if upTo != nil {
			stretch.UpTo = PlaceOf(upTo)
		}
		return seq.Map(q.rows(ctx, archive, stretch), func(row history.Record) schema.Job {
			archived, _ := q.Stored.JobOfRow(&row) // its phase shows the error
			return archived.Job
		})
	}
	return history.Merge(live, between, func(a, b schema.Job) int { return compare(query.Order, PlaceOf(&a), PlaceOf(&b)) })
}

// PlaceOf is where a job stands in a list.
func PlaceOf(j *schema.Job) history.Place {
	return history.Place{ID: j.ID, Incarnation: j.Created, Position: j.Position}
}

func compare(order history.Order, a, b history.Place) int {
	byID := cmp.Compare(kv.Escape(a.ID), kv.Escape(b.ID))
	if order == history.ByID {
		return cmp.Or(byID, cmp.Compare(a.Incarnation, b.Incarnation))
	}
	return -cmp.Or(cmp.Compare(a.Incarnation, b.Incarnation), cmp.Compare(a.Position, b.Position), byID)
}
