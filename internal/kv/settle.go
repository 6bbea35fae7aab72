package kv

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/rpc"
)

// settle finds out what became of a request that did not plainly succeed, and
// makes sure that it cannot apply later. cause is its error, if it had one.
func (l *lane) settle(b *batch, cause error) {
	l.db.commits.report(cause)
	next, err := l.shutOut()
	applied := err == nil && bytes.Equal(next.Value, l.stamp())
	l.db.Log().Debug("request settled", zap.Int64("serial", l.serial), zap.Bool("applied", applied),
		zap.Int64("revision", next.Modified), zap.NamedError("cause", cause), zap.Error(err))
	l.at = Entry{} // open adopts the key if it is still there
	switch {
	case err != nil:
		b.fail(unknown(err))
	case applied:
		l.judge(b, next.Modified)
	default:
		l.unapplied(b, cause)
	}
}

// shutOut deletes the lane's key unless it has moved, and returns the key's next
// state after the one that the request compared. It deletes because a full etcd
// refuses every put, and it waits for as long as etcd is away.
func (l *lane) shutOut() (Entry, error) {
	var pace backoff.Loop
	for {
		reply, err := l.db.repeat(l.db.ctx, l.step(Delete(l.key).request()))
		if err != nil {
			l.db.commits.report(err)
			if pace.Wait(l.db.ctx) {
				continue
			}
			return Entry{}, l.db.Err()
		}
		if reply.GetSucceeded() {
			return Entry{}, nil
		}
		if found := firstEntry(reply.GetResponses()[0]); found.Created == l.at.Created {
			return found, nil
		}
		// The key is gone, by its lease or by an earlier try of this delete.
		return l.db.nextChange(l.db.ctx, l.key, l.at.Modified)
	}
}

// unapplied deals with a request that certainly did not apply.
func (l *lane) unapplied(b *batch, cause error) {
	switch {
	case !rpc.Refused(cause), errors.Is(cause, rpc.ErrNoSpace):
		// On a full etcd the lane now fails to open, which sorts out the puts.
		l.db.commits.restore(b.tickets, math.MaxInt)
		l.pace.Wait(l.db.ctx)
	case len(b.tickets) > 1:
		// One bad commit fails a whole request. Halving finds it.
		l.db.commits.restore(b.tickets, len(b.tickets)/2)
	case errors.Is(cause, rpctypes.ErrTooManyOps), errors.Is(cause, rpctypes.ErrRequestTooLarge):
		b.fail(fmt.Errorf("not applied: the commit is %w for this etcd's limits: %w", check.ErrTooLarge, cause))
	default:
		b.fail(fmt.Errorf("not applied: %w", cause))
	}
}

// judge recovers the results of a request that applied at revision, by reading
// what its guards saw.
func (l *lane) judge(b *batch, revision int64) {
	var probes []*pb.RequestOp
	for _, t := range b.tickets {
		probes = append(probes, t.unit.probes(len(t.unit.guards), revision-1)...)
	}
	replies, _, err := l.db.readAll(l.db.ctx, probes)
	for _, bundle := range b.bundles {
		results, applied := make([]result, len(bundle.tickets)), true
		for i, t := range bundle.tickets {
			if n := len(t.unit.guards); err != nil && len(bundle.guards) > 0 {
				results[i].err = unknown(err)
			} else {
				results[i], replies = result{revision: revision, breaches: t.unit.breaches(replies[:n])}, replies[n:]
				applied = applied && results[i].breaches == nil
			}
		}
		for i, t := range bundle.tickets {
			if applied || results[i].breaches != nil {
				t.done <- results[i]
			} else {
				l.db.commits.restore([]*ticket{t}, math.MaxInt) // another's guard stopped it
			}
		}
	}
}

func unknown(err error) error {
	return fmt.Errorf("%w: its reply was lost, and could not be recovered: %w", ErrUnknown, err)
}
