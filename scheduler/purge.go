package scheduler

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
)

// Purge deletes the jobs that match, except those whose handler is running, and
// returns how many. It works in batches, so it can fail part-way.
func (q QueueRef) Purge(ctx context.Context, f Filter) (deleted int, err error) {
	deleted, err = q.purge(ctx, f)
	return deleted, q.wrap("purge", err)
}

func (q QueueRef) purge(ctx context.Context, f Filter, with ...kv.Write) (deleted int, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		var missed error
		for jobs, err := range chunks(q.records(ctx, f), 50) {
			var writes []kv.Write
			for _, j := range jobs {
				if j.Worker == "" {
					writes = append(writes, q.keys.remove(j))
				}
			}
			if len(writes) > 0 {
				_, err = q.s.db.Committer().Commit(ctx, append(writes, with...)...)
			}
			switch {
			case errors.Is(err, kv.ErrConflict):
				missed = err
			case err != nil:
				return err
			default:
				deleted += len(writes)
			}
		}
		return missed
	})
	return deleted, err
}

// Delete removes the queue with its settings, schedules and jobs. It cancels the
// jobs that are running, and waits for their handlers to return.
//
// From its first step the queue takes and starts no job. If it fails after that,
// call it again. Once it has succeeded the name is free, and starts clean.
func (q QueueRef) Delete(ctx context.Context) error {
	if err := q.check(); err != nil {
		return q.wrap("delete", err)
	}
	k, db := q.keys, q.s.db
	g, err := k.gate.Read(ctx)
	if err == nil && g.Value != gate.Deleting {
		closing := g.Set(gate.Deleting)
		closing.Ops = append(closing.Ops,
			kv.Encode(k.root+configKey, dispatch.Limits{Paused: true}, nil), kv.DeleteSpan(kv.Prefix(k.root+schedulesDir)))
		_, err = db.Committer().Commit(ctx, closing)
	}
	if err != nil {
		return q.wrap("delete", err)
	}
	return q.wrap("delete", kv.RetryOnConflict(ctx, func() error {
		// If another caller has finished the delete, the name may be in use again.
		same := kv.Write{Verb: "guard on queue", Name: q.name, Guards: []kv.Guard{g.Same()}}
		if _, err := q.purge(ctx, Filter{}, same); err != nil {
			return err
		}
		for j, err := range q.records(ctx, Filter{}) {
			if err == nil && j.Worker != "" {
				err = q.Job(j.ID).cancel(ctx, cancelling{guards: []kv.Write{same}})
			}
			if err != nil && !errors.Is(err, ErrState) && !errors.Is(err, kv.ErrNotFound) {
				return err
			}
		}
		_, err := db.Committer().Commit(ctx, g.Remove(k.jobs(), kv.Prefix(k.root), kv.Prefix(k.parts)))
		return err
	}))
}
