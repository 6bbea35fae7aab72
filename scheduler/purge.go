package scheduler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Purge is [JobRef.Delete] for the jobs that match, and returns how many it deleted. It takes many commits, so it can
// fail part-way. It passes over a job whose handler is running, or whose batch has yet to count it.
//
// It also keeps the runs that may owe an undo. It then deletes all the rest, and fails with an [ErrState] that names them.
func (q QueueRef) Purge(ctx context.Context, f Filter) (deleted int, err error) {
	deleted, err = q.purge(ctx, f, deletion{})
	return deleted, q.wrap("purge", err)
}

// ForcePurge is [QueueRef.Purge] with [JobRef.ForceDelete].
func (q QueueRef) ForcePurge(ctx context.Context, f Filter) (deleted int, err error) {
	deleted, err = q.purge(ctx, f, deletion{force: true})
	return deleted, q.wrap("purge", err)
}

// A purge is one call of [QueueRef.Purge].
type purge struct {
	queue   QueueRef
	filter  Filter
	how     deletion
	deleted int
	kept    leftOut
}

func (q QueueRef) purge(ctx context.Context, f Filter, how deletion) (deleted int, _ error) {
	p := purge{queue: q, filter: f, how: how}
	err := kv.RetryOnConflict(ctx, func() error { return p.pass(ctx) })
	return p.deleted, cmp.Or(err, p.kept.err())
}

// jobsPerPurge fits one commit, even if each job has a claim and a batch.
const jobsPerPurge = 24

// pass goes through the queue once. It fails with [kv.ErrConflict] if it has missed some jobs because they changed.
func (p *purge) pass(ctx context.Context) error {
	var missed error
	var related []schema.Job
	p.kept = leftOut{}
	r := newRemoval(p.queue.s, p.how)
	for jobs, err := range chunks(p.queue.records(ctx, p.filter), jobsPerPurge) {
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

// passOver returns the error of one job's deletion, unless the purge can go on without that job.
func (p *purge) passOver(id string, err error) error {
	if errors.Is(err, errOwesUndo) {
		p.kept.add(id, err)
	}
	if errors.Is(err, ErrState) || errors.Is(err, errNoSuchJob) {
		return nil
	}
	return err
}
