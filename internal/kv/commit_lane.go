package kv

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/lease"
)

// A store has a second lane for when many commits wait, so that etcd works on one
// request while the next is made and the last is read.
const lanes = 2

const lanesDir = "lanes/"

// A lane sends a store's commits, one request at a time.
//
// Each request compares the lane's key with the revision at which it was last
// written, and writes its own serial number there. That revision never returns,
// so a request applies at most once, and not at all once the key is deleted.
// The key is leased only so that it goes when its process does.
type lane struct {
	committer *Committer
	conn      *conn
	queue     *queue
	number    int
	key       string
	stored    Entry // the key as last seen; absent while the lane is not open
	lease     *lease.Lease
	release   func()
	serial    int64
	refused   bool // a guard of the last request failed, so bundling the next may not pay
	backoff   backoff.Loop
}

func newLane(c *Committer, store string, number int) *lane {
	return &lane{
		committer: c,
		conn:      c.conn,
		queue:     &c.queue,
		number:    number,
		key:       c.conn.root.Key(lanesDir + store + "/" + strconv.Itoa(number)),
		release:   func() {},
	}
}

func (l *lane) run() {
	ctx := l.conn.process.Context()
	next := &request{} // reused, for its memory
	for ctx.Err() == nil {
		next.reset(l.committer.cfg)
		if !l.queue.next(l.number) {
			select {
			case <-l.queue.wake[l.number]:
			case <-ctx.Done():
			}
			continue
		}
		next.unbundled = l.refused
		err := l.open()
		switch {
		case err == nil:
			l.send(l.queue.take(l.number, next))
		case errors.Is(err, rpc.ErrNoSpace):
			l.conn.process.NoteIfFull(err)
			l.queue.reject(fmt.Errorf("not applied: %w", err), func(p *pendingCommit) bool { return !p.onlyDeletes() })
			next.onlyDeletes = true
			l.sendWithoutLane(l.queue.take(l.number, next))
		case rpc.Refused(err) && !LeaseGone(err):
			l.queue.reject(fmt.Errorf("not applied: %w", err), func(*pendingCommit) bool { return true })
		default:
			l.queue.setLastErr(err)
			l.backoff.Wait(ctx)
		}
	}
}

// open makes sure that the lane's key exists, on a live lease.
func (l *lane) open() error {
	if l.stored.Exists() && l.lease.Context().Err() == nil {
		return nil
	}
	l.stored = Entry{}
	l.release()
	shared, release, err := l.conn.process.Leases.Share(l.conn.process.Context())
	if err != nil {
		return err
	}
	l.lease = shared
	l.release = release
	at, err := l.conn.createIfAbsent(l.conn.process.Context(), Op{Key: l.key, Lease: shared.ID()})
	if LeaseGone(err) {
		return errors.Join(err, shared.Revoke())
	}
	if err == nil {
		err = recheckFormat(l.committer.reader)
	}
	if err == nil {
		l.stored = at
	}
	return err
}

// guarded is a request that applies ops only if the lane has not moved.
func (l *lane) guarded(ops ...*pb.RequestOp) *pb.TxnRequest {
	return &pb.TxnRequest{
		Compare: []*pb.Compare{Modified(l.key, l.stored.Modified).compare()},
		Success: ops,
		Failure: []*pb.RequestOp{Span{Key: l.key}.read(0)},
	}
}

func (l *lane) send(req *request) {
	if len(req.commits) == 0 {
		return
	}
	l.serial++
	advance := Op{Key: l.key, Value: l.serialValue()}.request()
	advance.GetRequestPut().IgnoreLease = true
	body := l.guarded(append(req.bundleOps(), advance)...)
	reply, err := l.conn.sendOnce(l.conn.process.Context(), 0, body)
	// The same request can safely go again, and goes to the next endpoint.
	for n := 1; err != nil && !rpc.Refused(err); n++ {
		l.queue.setLastErr(err)
		if !l.backoff.Wait(l.conn.process.Context()) || !l.queue.awaited(req.commits) {
			break
		}
		reply, err = l.conn.sendOnce(l.conn.process.Context(), n, body)
	}
	if err != nil || !reply.GetSucceeded() {
		// Even a refusal is resolved: it may answer a second copy of the request.
		l.resolve(req, err)
		return
	}
	l.stored.Modified = reply.GetHeader().GetRevision()
	l.committer.answers.Add(1)
	l.deliver(req, reply)
	l.backoff.Reset()
	l.queue.setLastErr(nil)
}

// serialValue is what the latest request writes to the lane.
func (l *lane) serialValue() []byte { return strconv.AppendInt(nil, l.serial, 10) }

// sendWithoutLane sends deletes without the lane, whose put a full etcd would refuse.
// A lost reply cannot be resolved then.
func (l *lane) sendWithoutLane(req *request) {
	if len(req.commits) == 0 {
		return
	}
	reply, err := l.conn.sendOnce(l.conn.process.Context(), math.MaxInt8, &pb.TxnRequest{Success: req.bundleOps()})
	if err != nil {
		req.fail(unknown(err))
		return
	}
	l.deliver(req, reply)
}

func (l *lane) deliver(req *request, reply *pb.TxnResponse) {
	var again []*pendingCommit
	l.refused = false
	for i, bundle := range req.bundles {
		r := result{revision: reply.GetHeader().GetRevision()}
		part := reply.GetResponses()[i].GetResponseTxn()
		if !part.GetSucceeded() {
			l.refused = true
			if !bundle.reportsFailedGuard() {
				again = append(again, bundle.commits...)
				continue
			}
			r.failedGuards = bundle.commits[0].txn.explainRefusal(part)
		}
		for _, p := range bundle.commits {
			p.done <- r
		}
	}
	l.queue.requeue(again, math.MaxInt)
}
