package scheduler

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tenure/tenure/internal/base/progress"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Purge is [JobRef.Delete] for the jobs that match, and returns how many it deleted. It takes many commits, so it can
// fail part-way. It refuses a filter that selects nothing in particular, and passes over a job whose handler is running.
//
// It also keeps the runs that may owe an undo. It then deletes all the rest, and fails with an [ErrState] that names them.
//
// On a full etcd a batch cannot count the members that are deleted. It then goes with them, and its follow-ups never run.
// If that would leave the batch's other members unfinished, they are all kept, and named likewise.
func (q QueueRef) Purge(ctx context.Context, f Filter) (deleted int, err error) {
	return q.purgeSelected(ctx, f, deletion{})
}

// ForcePurge is [QueueRef.Purge] with [JobRef.ForceDelete].
func (q QueueRef) ForcePurge(ctx context.Context, f Filter) (deleted int, err error) {
	return q.purgeSelected(ctx, f, deletion{force: true})
}

func (q QueueRef) purgeSelected(ctx context.Context, f Filter, how deletion) (deleted int, _ error) {
	if err := f.checkSelects(); err != nil {
		return 0, q.wrap("purge", err)
	}
	deleted, err := q.purge(ctx, f, how)
	return deleted, q.wrap("purge", err)
}

// A purge is one call of [QueueRef.Purge].
type purge struct {
	queue   QueueRef
	filter  Filter
	how     deletion
	deleted int
	kept    engine.LeftOut
}

func (q QueueRef) purge(ctx context.Context, f Filter, how deletion) (deleted int, _ error) {
	if !how.full && q.s.etcdIsFull(ctx) {
		how = q.onFullEtcd(how, f)
	}
	p := purge{queue: q, filter: f, how: how}
	err := kv.RetryOnConflict(ctx, func() error { return p.pass(ctx) })
	if err == nil && !how.full && !how.wholeQueue {
		err = kv.RetryOnConflict(ctx, func() error { return p.passOverArchive(ctx) })
	}
	if how.full && !how.wholeQueue && p.deleted > 0 {
		history.WarnOfUntold(ctx, q.s.db)
	}
	return p.deleted, cmp.Or(err, p.kept.Err())
}

// jobsPerPurge fits one commit, even if each job is a run with a claim and a batch.
const jobsPerPurge = 20

// pass goes through the queue once. It fails with [kv.ErrConflict] if it has missed some jobs because they changed.
func (p *purge) pass(ctx context.Context) error {
	var missed error
	var related []schema.Job
	p.kept = engine.LeftOut{}
	r := newRemoval(p.queue.s, p.how)
	for jobs, err := range seq.Chunks(p.queue.records(ctx, p.filter), jobsPerPurge) {
		if err != nil {
			return err
		}
		for _, j := range jobs {
			if hasLiveRelatives(&j) {
				related = append(related, j)
			} else if err := p.passOver(j.ID, r.add(ctx, p.queue, &j)); err != nil {
				return err
			}
		}
		n, err := r.commit(ctx)
		p.deleted += n
		if errors.Is(err, kv.ErrConflict) {
			missed = err
		} else if err != nil {
			return err
		}
	}

	// A parent goes before its child, whose deletion would otherwise wake it.
	slices.SortFunc(related, func(a, b schema.Job) int { return cmp.Compare(a.Created, b.Created) })
	for _, j := range related {
		n, err := p.queue.Job(j.ID).delete(ctx, p.how, p.filter)
		p.deleted += n
		if err := p.passOver(j.ID, err); err != nil {
			return err
		}
	}
	return missed
}

// rowsPerPurge fits one commit.
const rowsPerPurge = 100

// passOverArchive deletes the jobs that match and have left etcd.
func (p *purge) passOverArchive(ctx context.Context) error {
	q := p.queue
	for f := range p.filter.byIDs() {
		filter, asks := q.matcher(f).ofArchive(q.name)
		if !asks {
			return nil
		}
		after := history.Place{ID: f.After, Incarnation: math.MaxInt64}
		for rows, err := range seq.Chunks(q.engine.Rows(ctx, history.RecordQuery{Filter: filter, After: after}), rowsPerPurge) {
			if err == nil {
				err = p.deleteRows(ctx, rows)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *purge) deleteRows(ctx context.Context, rows []history.Record) error {
	q := p.queue
	ids := make([]string, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	live := map[string]schema.Job{}
	for j, err := range q.stored.ReadJobs(ctx, q.s.db.Reader(), ids, "") {
		if err != nil {
			return err
		}
		live[j.ID] = j
	}
	var writes []kv.Write
	deleted := 0
	for _, row := range rows {
		j := live[row.ID]
		if j.Created != row.Incarnation {
			writes = append(writes, q.stored.DeleteRow(history.Jobs, row.Key, j.Revision)...)
			deleted++
		} else if j.Trimmed && p.filter.Cause != "" { // only its row has its cause
			n, err := q.Job(j.ID).delete(ctx, p.how, p.filter)
			p.deleted += n
			if err := p.passOver(j.ID, err); err != nil {
				return err
			}
		}
	}
	if deleted == 0 {
		return nil
	}
	if err := q.s.commit(ctx, writes...); err != nil {
		return err
	}
	p.deleted += deleted
	progress.Add(ctx, deleted)
	return nil
}

// passOver returns the error of one job's deletion, unless the purge can go on without that job.
func (p *purge) passOver(id string, err error) error {
	if errors.Is(err, errOwesUndo) || errors.Is(err, errUncounted) {
		p.kept.Add(id, err)
	}
	if errors.Is(err, ErrState) || errors.Is(err, errNoSuchJob) {
		return nil
	}
	return err
}
