package election

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/store"
)

// The causes of a term's context, besides those of its lease's.
var (
	// ErrDeposed means that the term's key is gone: deleted with its record or by
	// hand, or with its lease. It matches [store.ErrFenced].
	ErrDeposed = fmt.Errorf("%w: the term's key is gone", store.ErrFenced)
	// ErrResigned means that this process gave the term up.
	ErrResigned = errors.New("resigned")
)

// A Term is one unbroken spell as an election's leader. It is safe for
// concurrent use.
type Term struct {
	election Election
	lease    *lease.Lease
	mirror   *mirror
	key      string
	ctx      context.Context
	end      context.CancelCauseFunc
	left     chan struct{} // closed once the key is gone, or its lease has ended

	// These are set by the campaign, and fixed once it has won.
	campaigning sync.Mutex
	joined      bool // the key may exist
	token       int64
	revision    int64
	unfollow    func()
}

// Name is the election's name.
func (t *Term) Name() string { return t.election.name }

// Token is larger than the token of every earlier term of the election. Have an
// outside system keep the largest that it has seen, and refuse smaller ones.
func (t *Term) Token() int64 { return t.token }

// Revision is one at which the term had begun, so every write of earlier terms
// is at or before it. Bring mirrors up to it before acting on them. The token
// will not do for that: it dates from when this candidate joined the line.
func (t *Term) Revision() int64 { return t.revision }

// Context ends with the term. Its cause matches [ErrDeposed], [ErrResigned],
// [lease.ErrLost], [lease.ErrRevoked] or [store.ErrClosed].
func (t *Term) Context() context.Context { return t.ctx }

// Fence is a guard that holds only while the term does. A commit that finds it
// broken fails with [store.ErrFenced], and ends the term's context.
func (t *Term) Fence() store.Write {
	return kv.Hide[store.Write](kv.Write{
		Verb:   "fence of election",
		Name:   t.election.label(),
		Origin: t.election.db().Origin(),
		Guards: []kv.Guard{kv.Created(t.key, t.token).AsFence(t.depose)},
	})
}

// Commit is [store.Store.Commit] under the term's fence.
func (t *Term) Commit(ctx context.Context, writes ...store.Write) (revision int64, err error) {
	return (*store.Store)(t.election.db()).Commit(ctx, append(slices.Clip(writes), t.Fence())...)
}

// Check returns nil if the term held at some moment during the call, and
// [ErrDeposed] if it did not. It asks a quorum, so a member that is cut off
// cannot answer. The term may end right after: only a fence closes that gap.
func (t *Term) Check(ctx context.Context) error {
	own, _, err := t.election.db().Reader().Get(ctx, t.key)
	if err == nil && own.Created != t.token {
		t.depose()
		err = ErrDeposed
	}
	return t.election.wrap(err)
}

// Resign ends the term's context, and returns once its key is gone or its lease
// has ended. If ctx or the store's timeout ends first it says so, and the store
// goes on removing the key. It can be called again.
func (t *Term) Resign(ctx context.Context) error {
	if t.end == nil {
		return check.Refuse("resign: the term was not won in an election")
	}
	t.end(ErrResigned)
	expired := ctx.Err() != nil
	ctx, cancel := rpc.WithTimeout(ctx, t.election.db().Process().Timeout)
	defer cancel()
	select {
	case <-t.left:
		return nil
	case <-ctx.Done():
	}
	if expired {
		return t.election.wrap(fmt.Errorf("resign: %w", rpc.Ended(ctx)))
	}
	return t.election.wrap(fmt.Errorf("resign: %w", rpc.GaveUp(ctx, nil)))
}

func (t *Term) depose() { t.end(ErrDeposed) }
