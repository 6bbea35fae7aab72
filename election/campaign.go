package election

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/lease"
)

// ErrHeld is the error of [Election.Try] when the seat is taken.
var ErrHeld = errors.New("another candidate holds the seat")

// How long to wait for a key to be removed before leaving that to the
// background: when a caller's context has ended, and when a loop stops.
const (
	callerTimeout = 250 * time.Millisecond
	stopTimeout   = 3 * time.Second
)

// Campaign waits in line until it wins. It sits out outages, and joins again if
// it loses its key or its lease. ctx bounds only the wait: the term lasts until
// it is resigned or lost.
//
// It fails if ctx ends, the store is closed, etcd denies it, or the record that
// the election is bound to is not alive ([store.ErrNotFound]). It leaves no key
// behind: if etcd is away, the store keeps removing it.
func (e *Election) Campaign(ctx context.Context) (*Term, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	term, err := e.campaign(ctx, true, callerTimeout)
	return term, e.wrap(err)
}

// Try takes the seat if nobody holds it, and otherwise fails with [ErrHeld]
// without joining the line.
func (e *Election) Try(ctx context.Context) (*Term, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	ctx, cancel := rpc.WithTimeout(ctx, e.db().Process().Timeout)
	defer cancel()
	term, err := e.campaign(ctx, false, callerTimeout)
	return term, e.wrap(err)
}

func (e *Election) campaign(ctx context.Context, wait bool, timeout time.Duration) (*Term, error) {
	var pace backoff.Loop
	for {
		t, err := e.newTerm(ctx, wait)
		if err != nil && (!wait || !recoverable(err)) {
			return nil, err
		}
		if err == nil {
			err = t.joinAndWait(ctx, wait)
			if err == nil {
				e.db().Process().Log.Info("term began", zap.String("election", e.label()), zap.Int64("token", t.token), zap.Int64("revision", t.revision))
				e.db().Process().Telemetry.TermBegan(ctx, e.name)
				return t, nil
			}
			t.end(ErrResigned)
			t.awaitKeyRemoval(timeout)
		}
		if !recoverable(err) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil, err
		}
		if !pace.Wait(ctx) {
			return nil, fmt.Errorf("%w: %w", rpc.Ended(ctx), err)
		}
		e.db().Process().Log.Debug("joining again", zap.String("election", e.label()), zap.Error(err))
	}
}

func recoverable(err error) bool {
	return kv.Transient(err) || kv.LeaseGone(err) || slices.ContainsFunc(
		[]error{ErrDeposed, lease.ErrLost, lease.ErrRevoked},
		func(cause error) bool { return errors.Is(err, cause) })
}

// newTerm gathers what a candidate needs. All of it is given back when the term's
// context ends, after its key is gone.
func (e *Election) newTerm(ctx context.Context, wait bool) (*Term, error) {
	db := e.db()
	unlock, err := e.lockCampaign(ctx, wait)
	if err != nil {
		return nil, err
	}
	shared, unshare, err := db.Process().Leases.Share(ctx)
	if err != nil {
		db.Process().NoteIfFull(err)
		unlock()
		return nil, err
	}
	unhold, err := db.Process().Hold()
	if err != nil {
		unshare()
		unlock()
		return nil, err
	}
	t := &Term{election: *e, lease: shared, key: fmt.Sprintf("%s%x", e.prefix, shared.ID()), left: make(chan struct{})}
	t.ctx, t.end = context.WithCancelCause(shared.Context())
	var closeMirror func()
	t.mirror, closeMirror = openMirror(db, e.root)
	context.AfterFunc(t.ctx, func() {
		t.leave()
		closeMirror()
		unshare()
		unlock()
		close(t.left)
		unhold()
	})
	return t, nil
}

// joinAndWait joins the election, and returns nil when it has won.
func (t *Term) joinAndWait(ctx context.Context, wait bool) error {
	t.campaigning.Lock()
	defer t.campaigning.Unlock()
	caller := ctx
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(context.Cause(t.ctx)) })()

	err := t.join(ctx, wait)
	if err == nil {
		err = t.mirror.feed.Wait(ctx, t.token)
	}
	if err == nil {
		select {
		case <-t.follow():
		case <-ctx.Done():
			err = rpc.Ended(ctx)
		}
	}
	if t.ctx.Err() != nil && caller.Err() == nil {
		return context.Cause(t.ctx)
	}
	return err
}

func (t *Term) join(ctx context.Context, wait bool) (err error) {
	e := &t.election
	join := kv.Write{
		Verb:   "join",
		Guards: slices.Clip(e.owner.Alive),
		// The key is free, since the last campaign removed it before it
		// unlocked. Were it not, the term would find another token there and end.
		Ops: []kv.Op{{Key: t.key, Value: []byte(e.db().Process().Node), Lease: t.lease.ID()}},
	}
	if !wait {
		join.Guards = append(join.Guards, kv.Empty(kv.Prefix(e.prefix)).Or(ErrHeld))
	}
	t.token, err = e.db().Committer().Commit(ctx, join)
	t.joined = err == nil || errors.Is(err, kv.ErrUnknown)
	if kv.LeaseGone(err) {
		_ = t.lease.Revoke() // only to tell the keeper: it is gone already
	}
	return err
}

// follow watches the term's own key for as long as the term lasts. The returned
// channel is closed when that key is the oldest.
func (t *Term) follow() <-chan struct{} {
	won := make(chan struct{})
	t.unfollow = t.mirror.listen(t.election.prefix, func(_ string, q line, revision int64) {
		switch place := slices.IndexFunc(q, func(c candidate) bool { return c.key == t.key && c.token == t.token }); {
		case place < 0:
			t.depose()
		case place == 0 && t.revision == 0:
			t.revision = revision
			close(won)
		}
	})
	return won
}

// leave removes the key, and keeps at it until etcd answers or the lease ends. An
// abandoned key would block the election for as long as its lease is renewed.
func (t *Term) leave() {
	t.campaigning.Lock()
	defer t.campaigning.Unlock()
	db := t.election.db()
	if t.unfollow != nil {
		t.unfollow()
	}
	if t.revision != 0 {
		db.Process().Log.Info("term ended", zap.String("election", t.election.label()), zap.Int64("token", t.token),
			zap.NamedError("cause", context.Cause(t.ctx)))
	}
	var pace backoff.Loop
	alive := t.lease.Context()
	for t.joined && alive.Err() == nil {
		if _, err := db.Committer().Commit(alive, kv.Write{Verb: "resign", Ops: []kv.Op{kv.Delete(t.key)}}); err == nil {
			return
		}
		pace.Wait(alive)
	}
}

// awaitKeyRemoval waits for the key to go. It gives up after a spell in which etcd has answered
// none of the store's commits, since a long line of resignations is no outage; and in
// any case once the commit that removes the key has had its time.
func (t *Term) awaitKeyRemoval(timeout time.Duration) {
	db := t.election.db()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	began := time.Now()
	answers := db.Committer().Answers()
	for {
		select {
		case <-t.left:
			return
		case <-timer.C:
		}
		before := answers
		answers = db.Committer().Answers()
		if answers == before || time.Since(began) > db.Process().Timeout {
			return
		}
		timer.Reset(timeout)
	}
}
