package archiver

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	"github.com/tenure/tenure/internal/kv"
)

// roundEvery spaces out the rounds, so that each has many jobs to a commit.
const roundEvery = 200 * time.Millisecond

// A term is one of the archiver's. One goroutine owns it, beside those of its feeds.
type term struct {
	*Archiver
	id    string
	token int64
	fence kv.Write

	writer  *tables.Writer
	file    string // of the database, if it is one
	pending *pending
	// recopies is set until the first round has ended, if etcd and the database differ on the position. One of the two has been
	// restored, or the last term ended between its two commits. Everything in etcd is then copied again.
	recopies bool
	saved    time.Time
	ticks    map[string]stamp.Time // by the key of each schedule's position, the start of the last stretch that is archived
	pruner   pruner
}

func (t *term) run(ctx context.Context) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	defer t.DB.Process().Telemetry.TrackArchivedDeadLetters(t.pruner.deadLetters)()
	tasks, ctx := errgroup.WithContext(ctx)
	for _, feed := range t.pending.feeds {
		tasks.Go(func() error { return feed.Run(ctx) })
	}
	tasks.Go(func() error {
		for {
			began := time.Now()
			if err := t.round(ctx); err != nil {
				return err
			}
			select {
			case <-t.pending.changed:
			case <-time.After(min(time.Until(t.saved.Add(history.Heartbeat)), time.Until(t.pruner.due))):
			case <-ctx.Done():
			}
			if !backoff.Sleep(ctx, t.pause(time.Since(began))) {
				return ctx.Err()
			}
		}
	})
	return tasks.Wait()
}

// pause is how long to wait before a round, after so long since the last began.
func (t *term) pause(since time.Duration) time.Duration {
	if t.pruner.isBusy() {
		return 0
	}
	return roundEvery - since
}

// begin claims the database, and finds out whether that has what etcd takes it to have.
func (t *term) begin(ctx context.Context) error {
	state, err := history.ReadState(ctx, t.DB)
	if err != nil {
		return err
	}
	if state.ID != t.id {
		return errDetached
	}
	_, cluster := t.DB.Identity()
	claiming, cancel := context.WithTimeout(ctx, preparePatience)
	defer cancel()
	writer, was, err := t.Tables.Claim(claiming, tables.Holder{Cluster: cluster, Token: t.token})
	if err != nil {
		return err
	}
	t.file, err = t.Tables.File(claiming)
	if err != nil {
		return err
	}
	t.writer = writer
	t.recopies = was.Position != state.Position
	t.ticks = map[string]stamp.Time{}
	t.pruner.begin(t, was.Written)
	t.pending = newPending(t.DB, was.Position, t.recopies)
	if was.Position < state.Position {
		t.DB.Process().Log.Error("the archive's database has gone back in time, so it lacks what has left etcd since", zap.Time("to", was.Written.Time()))
		gap := history.Gap{Why: history.Restored, From: was.Written, To: stamp.Now()}
		err = t.save(ctx, func(s *history.State) { s.Position = 0 }, gap.Put(t.DB.Root()))
	}
	if err == nil && state.OwedNothing {
		err = t.forgetDeadLetters(ctx)
	}
	if err == nil && t.recopies {
		err = t.closeReopened(ctx)
	}
	return err
}

// forgetDeadLetters is for an archive that has been attached again. One that etcd no longer has was retried or deleted meanwhile, and
// must not come back. The first round copies the others again.
func (t *term) forgetDeadLetters(ctx context.Context) error {
	if err := t.writer.DeleteDeadLetters(ctx); err != nil {
		return err
	}
	return t.save(ctx, func(s *history.State) { s.OwedNothing = false })
}

// round brings the archive up to etcd's present.
func (t *term) round(ctx context.Context) error {
	at := stamp.Now()
	revision, err := t.pending.catchUp(ctx)
	if err != nil {
		return err
	}
	w := t.pending.take(revision)
	if w.isEmpty() && !t.recopies && time.Since(t.saved) < history.Heartbeat {
		return t.prune(ctx, w.settingsChanged)
	}

	if err := t.copyTopics(ctx, w.topics); err != nil {
		return err
	}
	if err := t.copyEntries(ctx, w.entries, revision); err != nil {
		return err
	}
	if err := t.carryOut(ctx, w.deletions); err != nil {
		return err
	}
	if err := t.pruner.measure(ctx); err != nil {
		return err
	}
	err = t.save(ctx, func(s *history.State) {
		s.Position = revision
		s.At = at
	})
	if err != nil {
		return err
	}
	t.recopies = false
	return t.prune(ctx, w.settingsChanged)
}

// prune also saves the state if it has found the archive full, or no longer so.
func (t *term) prune(ctx context.Context, settingsChanged bool) error {
	wasFull := t.pruner.isFull
	if err := t.pruner.step(ctx, settingsChanged); err != nil || t.pruner.isFull == wasFull {
		return err
	}
	if t.pruner.isFull {
		t.DB.Process().Log.Error("the archive is full of dead letters and of events that are still needed, so no more of those leave etcd: retry or purge them, or let the archive be larger")
	}
	return t.save(ctx, func(*history.State) {})
}

// save stores the state, with a change and perhaps some other writes.
func (t *term) save(ctx context.Context, change func(*history.State), with ...kv.Write) error {
	return kv.RetryOnConflict(ctx, func() error {
		state, err := history.ReadState(ctx, t.DB)
		if err != nil {
			return err
		}
		if state.ID != t.id {
			return errDetached
		}
		state.Dialect = t.Tables.Dialect.Name
		state.Node = t.DB.Process().Node
		state.Address = history.LinkOf(t.DB).Member().Address
		state.Bytes = t.pruner.bytes
		state.Loose = t.pruner.loose
		state.MaxBytes = t.pruner.limit
		state.Declines = t.declines(t.pruner.isFull)
		state.Problem = ""
		change(&state)
		if state.OwedNothing {
			return errors.New("the archive has been detached and attached again during this term")
		}
		t.saved = time.Now()
		return t.commit(ctx, append(with, state.Put(t.DB.Root())))
	})
}

// commit applies writes under the fence, in as many commits as they need.
func (t *term) commit(ctx context.Context, writes []kv.Write) error {
	for len(writes) > 0 {
		n := kv.Fit(writes, len(t.fence.Guards))
		if _, err := t.DB.Committer().CommitWithRetry(ctx, append(writes[:n:n], t.fence)...); err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}
