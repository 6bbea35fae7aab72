// Package archiver is the elected duty that copies what has finished from etcd to the archive, and keeps the archive within its retention.
//
// It works from state: a term lists etcd, follows it, and copies whatever is later than the archive's position. The database commits
// first, and then etcd is told, under the term's fence. Leaders remove only what that position covers. So a crash at any moment costs
// a second copy, which changes nothing.
//
// It decides nothing about work. Its wall clock says what is past the archive's retention.
package archiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// An Archiver is one process's candidate for the duty.
type Archiver struct {
	DB     *kv.DB
	Tables *tables.DB
	// Keep is the retention of what has none of its own, and MaxBytes the most that the archive may take.
	Keep     time.Duration
	MaxBytes int64
}

// preparePatience bounds the making of the tables, or a look at them.
const preparePatience = 10 * time.Second

var errDetached = errors.New("the archive has been detached: to attach its database again, start this process anew")

// Attach makes the database the store's archive, unless it is that already. It fails with [tables.ErrRefused] if either has another.
func (a *Archiver) Attach(ctx context.Context) error {
	_, err := a.attach(ctx, true)
	return err
}

func (a *Archiver) attach(ctx context.Context, evenIfDetached bool) (id string, _ error) {
	storeID, _ := a.DB.Identity()
	err := kv.RetryOnConflict(ctx, func() error {
		was, err := history.ReadState(ctx, a.DB)
		if err != nil && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		preparing, cancel := context.WithTimeout(ctx, preparePatience)
		defer cancel()
		identity, err := a.Tables.Prepare(preparing, storeID, was.ID)
		id = identity.ID
		switch {
		case err != nil || was.ID != "":
			return err
		case was.Detached == id && !evenIfDetached:
			return errDetached
		}
		now := stamp.Now()
		state := history.State{ID: id, Dialect: a.Tables.Dialect.Name, At: now, Declines: a.declines(false), Revision: was.Revision}
		state.OwedNothing = was.Detached == id && was.OwedNothing
		writes := []kv.Write{state.Put(a.DB.Root())}
		if was.Detached != "" {
			gap := history.Gap{Why: history.WasDetached, From: identity.Written, To: now}
			writes = append(writes, gap.Put(a.DB.Root()))
		}
		_, err = a.DB.Committer().Commit(ctx, writes...)
		return err
	})
	return id, err
}

func (a *Archiver) declines(isFull bool) history.Reason {
	switch member := history.LinkOf(a.DB).Member(); {
	case isFull:
		return history.Full
	case a.Tables.Dialect == tables.SQLite && member.IsAlone != nil && !member.IsAlone():
		return history.OnOneMember
	}
	return ""
}

// Run campaigns whenever this process's database answers, until ctx ends. It fails only if the store is closed.
func (a *Archiver) Run(ctx context.Context) error {
	var logged string
	for failures := 1; ; failures++ {
		began := time.Now()
		err := a.serve(ctx)
		if ctx.Err() != nil || a.DB.Err() != nil {
			return a.DB.Err()
		}
		if time.Since(began) > history.Heartbeat {
			failures = 1
			logged = ""
		}
		if text := err.Error(); text != logged && !kv.Transient(err) {
			logged = text
			a.DB.Process().Log.Error("this process cannot archive, and keeps trying; work goes on, and what finishes waits in etcd", zap.Error(err))
		}
		a.report(ctx, err)
		backoff.Sleep(ctx, backoff.Delay(failures, 100*time.Millisecond, 3*time.Second))
	}
}

// serve returns when a term has failed, so that a process whose database does answer can take over.
func (a *Archiver) serve(ctx context.Context) error {
	id, err := a.attach(ctx, false)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = election.New((*store.Store)(a.DB), "tenure.archiver").Lead(ctx, func(ctx context.Context, held *election.Term) error {
		t := &term{Archiver: a, id: id, token: held.Token(), fence: kv.Reveal(held.Fence())}
		if err := t.run(ctx); ctx.Err() == nil && !errors.Is(err, kv.ErrFenced) {
			fail(err)
		}
		return nil
	})
	return cmp.Or(err, context.Cause(ctx))
}

// maxProblem bounds what the state says of a failure.
const maxProblem = 500

// report has "tenure doctor" show why the archive is behind, unless another process keeps it up. What it fails to store, the next call does.
func (a *Archiver) report(ctx context.Context, failure error) {
	state, err := history.ReadState(ctx, a.DB)
	problem := fmt.Sprintf("%.*s", maxProblem, "node "+a.DB.Process().Node+": "+failure.Error())
	isOurs := state.Node == "" || state.Node == a.DB.Process().Node || state.Lag(stamp.Now()) > 2*history.Heartbeat
	if err == nil && state.ID != "" && isOurs && state.Problem != problem && !kv.Transient(failure) {
		state.Problem = problem
		_, _ = a.DB.Committer().Commit(ctx, state.Put(a.DB.Root()))
	}
}
