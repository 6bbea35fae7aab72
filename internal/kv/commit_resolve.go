package kv

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// resolve finds out what became of a request that did not plainly succeed, and
// makes sure that it cannot apply later. cause is its error, if it had one.
func (l *lane) resolve(req *request, cause error) {
	l.queue.setLastErr(cause)
	next, err := l.closeKey()
	applied := err == nil && bytes.Equal(next.Value, l.serialValue())
	l.conn.process.Log.Debug("request resolved", zap.Int64("serial", l.serial), zap.Bool("applied", applied),
		zap.Int64("revision", next.Modified), zap.NamedError("cause", cause), zap.Error(err))
	l.stored = Entry{} // open adopts the key if it is still there
	switch {
	case err != nil:
		req.fail(unknown(err))
	case applied:
		l.recoverResults(req, next.Modified)
	default:
		l.handleUnapplied(req, cause)
	}
}

// closeKey deletes the lane's key unless it has moved, and returns the key's next
// state after the one that the request compared. It deletes because a full etcd
// refuses every put, and it waits for as long as etcd is away.
func (l *lane) closeKey() (Entry, error) {
	var retries backoff.Loop
	for {
		reply, err := l.conn.sendUntilAnswered(l.conn.process.Context(), l.guarded(Delete(l.key).request()))
		if err != nil {
			l.queue.setLastErr(err)
			if retries.Wait(l.conn.process.Context()) {
				continue
			}
			return Entry{}, l.conn.process.Err()
		}
		if reply.GetSucceeded() {
			return Entry{}, nil
		}
		if found := firstEntry(reply.GetResponses()[0]); found.Created == l.stored.Created {
			return found, nil
		}
		// The key is gone, by its lease or by an earlier try of this delete.
		return l.committer.feeds.nextChange(l.conn.process.Context(), l.key, l.stored.Modified)
	}
}

// handleUnapplied deals with a request that certainly did not apply.
func (l *lane) handleUnapplied(req *request, cause error) {
	switch {
	case !rpc.Refused(cause), errors.Is(cause, rpc.ErrNoSpace):
		// On a full etcd the lane now fails to open, which sorts out the puts.
		l.queue.requeue(req.commits, math.MaxInt)
		l.backoff.Wait(l.conn.process.Context())
	case len(req.commits) > 1:
		// One bad commit fails a whole request. Halving finds it.
		l.queue.requeue(req.commits, len(req.commits)/2)
	case errors.Is(cause, rpctypes.ErrTooManyOps), errors.Is(cause, rpctypes.ErrRequestTooLarge):
		req.fail(fmt.Errorf("not applied: the commit is %w for this etcd's limits: %w", check.ErrTooLarge, cause))
	default:
		req.fail(fmt.Errorf("not applied: %w", cause))
	}
}

// recoverResults recovers the results of a request that applied at revision, by reading
// what its guards saw.
func (l *lane) recoverResults(req *request, revision int64) {
	var probes []*pb.RequestOp
	for _, p := range req.commits {
		probes = append(probes, p.txn.probes(len(p.txn.guards), revision-1)...)
	}
	replies, _, err := l.committer.reader.readAll(l.conn.process.Context(), probes)
	for _, bundle := range req.bundles {
		results := make([]result, len(bundle.commits))
		applied := true
		for i, p := range bundle.commits {
			if n := len(p.txn.guards); err != nil && len(bundle.guards) > 0 {
				results[i].err = unknown(err)
			} else {
				results[i] = result{revision: revision, failedGuards: p.txn.failedGuards(replies[:n])}
				replies = replies[n:]
				applied = applied && results[i].failedGuards == nil
			}
		}
		for i, p := range bundle.commits {
			if applied || results[i].failedGuards != nil {
				p.done <- results[i]
			} else {
				l.queue.requeue([]*pendingCommit{p}, math.MaxInt) // another's guard stopped it
			}
		}
	}
}

func unknown(err error) error {
	return fmt.Errorf("%w: its reply was lost, and could not be recovered: %w", ErrUnknown, err)
}
