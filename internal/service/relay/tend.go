package relay

import (
	"context"
	"errors"
	"reflect"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

const tendEvery = time.Second

// tend does a term's work beside relaying. It comes again after the next batch if there is more to prune.
func (t *term) tend(ctx context.Context) error {
	pruned, err := t.holder.Prune(ctx, t.cfg.Keep)
	if err != nil {
		return err
	}
	answers, err := t.carryOrders(ctx)
	if err != nil {
		return err
	}
	if pruned < tables.SweepRows {
		t.nextTend = time.Now().Add(tendEvery)
	} else if len(answers) == 0 && stamp.Now().Sub(t.status.At) < tendEvery {
		return nil
	}
	return t.publish(ctx, answers)
}

// carryOrders returns the writes that answer some.
func (t *term) carryOrders(ctx context.Context) (answers []kv.Write, _ error) {
	const most = 20
	orders, err := outbox.ReadOrders(ctx, t.db, t.identity.ID)
	if err != nil {
		return nil, err
	}
	for _, o := range orders {
		switch {
		case len(answers) == most:
			return answers, nil
		case o.HasLapsed(stamp.Now()):
			answers = append(answers, o.Remove())
		case !o.Done:
			for !o.Done {
				changed, err := t.holder.Carry(ctx, o)
				if err != nil {
					return nil, err
				}
				o.Count += changed
				o.Done = changed < tables.SweepRows
			}
			answers = append(answers, o.Answer())
		}
	}
	return answers, nil
}

// publish stores the status if that has changed, or is old, together with some other writes.
func (t *term) publish(ctx context.Context, with []kv.Write) error {
	survey, err := t.holder.Survey(ctx)
	if err != nil {
		return err
	}
	next := outbox.Status{ID: t.identity.ID, Database: t.identity.Database, Node: t.db.Process().Node, At: t.status.At, Survey: survey, Gap: t.status.Gap}
	if survey.Held > 0 {
		next.Holds = t.holds.reasons()
	}
	if next.HeldSince.Sub(t.status.HeldSince).Abs() < time.Second { // it is made from two clocks
		next.HeldSince = t.status.HeldSince
	}
	if len(with) == 0 && reflect.DeepEqual(next, t.status) && stamp.Now().Sub(t.status.At).Abs() < outbox.Heartbeat {
		return nil
	}
	next.At = stamp.Now()
	t.status = next
	return t.commit(ctx, append(with, next.Put(t.db.Root()))...)
}

// sweepOnce deletes what postgres.Once has recorded for jobs that will not be attempted again, until ctx ends.
// Each such row stays for the time that backups need after that has been found.
func (r *Relay) sweepOnce(ctx context.Context) {
	ctx = payload.WithoutBlobs(ctx)
	every := min(r.cfg.Keep/4, time.Minute)
	for pause := time.Second; backoff.Sleep(ctx, pause); {
		pause = every
		due, deleted, err := tables.SweepOnce(ctx, r.cfg.DB, r.cfg.Keep)
		if err == nil && len(due) > 0 {
			err = tables.NoteOnce(ctx, r.cfg.DB, r.findSettled(ctx, due))
		}
		if err != nil {
			r.log().Debug("the table tenure.once was not swept", zap.Error(err))
		} else if len(due) == tables.OnceRows || deleted == tables.OnceRows {
			pause = time.Millisecond
		}
	}
}

// findSettled says of each key whether its job is known to have succeeded, or to be gone. Any other can still be retried.
func (r *Relay) findSettled(ctx context.Context, rows []tables.Once) map[string]bool {
	found := make([]bool, len(rows))
	var reads errgroup.Group
	reads.SetLimit(8)
	for i, row := range rows {
		reads.Go(func() error {
			job, err := r.jobs.Queue(row.Queue).Job(row.Job).Get(ctx)
			found[i] = err == nil && job.State == scheduler.Succeeded || errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrNoArchive)
			return nil
		})
	}
	_ = reads.Wait() // none fails
	settled := map[string]bool{}
	for i, row := range rows {
		settled[row.Key] = found[i]
	}
	return settled
}
