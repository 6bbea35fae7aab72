package kv

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/lease"
)

// A store has a second lane for when many commits wait, so that etcd works on one
// request while the next is made and the last is read.
const lanes = 2

// A lane sends a store's commits, one request at a time.
//
// Each request compares the lane's key with the revision at which it was last
// written, and writes its own serial number there. That revision never returns,
// so a request applies at most once, and not at all once the key is deleted.
// The key is leased only so that it goes when its process does.
type lane struct {
	db      *DB
	number  int
	key     string
	at      Entry // the key as last seen; absent while the lane is not open
	lease   *lease.Lease
	release func()
	serial  int64
	refused bool // a guard of the last request failed, so bundling the next may not pay
	pace    backoff.Loop
}

func newLane(db *DB, store string, number int) *lane {
	return &lane{db: db, number: number, key: db.Key("lanes/" + store + "/" + strconv.Itoa(number)), release: func() {}}
}

func (l *lane) run() {
	db, b := l.db, &batch{}
	for db.ctx.Err() == nil {
		if b.reset(db.cfg); !db.commits.next(l.number) {
			select {
			case <-db.commits.turns[l.number]:
			case <-db.ctx.Done():
			}
			continue
		}
		b.unbundled = l.refused
		switch err := l.open(); {
		case err == nil:
			l.send(db.commits.take(l.number, b))
		case errors.Is(err, rpc.ErrNoSpace):
			db.NoteSpace(err)
			db.commits.reject(fmt.Errorf("not applied: %w", err), func(t *ticket) bool { return !t.onlyDeletes() })
			b.onlyDeletes = true
			l.sendBare(db.commits.take(l.number, b))
		case rpc.Refused(err) && !LeaseGone(err):
			db.commits.reject(fmt.Errorf("not applied: %w", err), func(*ticket) bool { return true })
		default:
			db.commits.report(err)
			l.pace.Wait(db.ctx)
		}
	}
}

// open makes sure that the lane's key exists, on a live lease.
func (l *lane) open() error {
	if l.at.Exists() && l.lease.Context().Err() == nil {
		return nil
	}
	l.at = Entry{}
	l.release()
	shared, release, err := l.db.leases.Share(l.db.ctx)
	if err != nil {
		return err
	}
	l.lease, l.release = shared, release
	at, err := l.db.claim(l.db.ctx, Op{Key: l.key, Lease: shared.ID()})
	if LeaseGone(err) {
		return errors.Join(err, shared.Revoke())
	}
	if err == nil {
		err = l.db.recheckFormat()
	}
	if err == nil {
		l.at = at
	}
	return err
}

// step is a request that applies ops only if the lane has not moved.
func (l *lane) step(ops ...*pb.RequestOp) *pb.TxnRequest {
	return &pb.TxnRequest{
		Compare: []*pb.Compare{Modified(l.key, l.at.Modified).compare()},
		Success: ops,
		Failure: []*pb.RequestOp{Span{Key: l.key}.read(0)},
	}
}

func (l *lane) send(b *batch) {
	if len(b.tickets) == 0 {
		return
	}
	l.serial++
	advance := Op{Key: l.key, Value: l.stamp()}.request()
	advance.GetRequestPut().IgnoreLease = true
	request := l.step(append(b.requests(), advance)...)
	reply, err := l.db.once(l.db.ctx, 0, request)
	// The same request can safely go again, and goes to the next endpoint.
	for n := 1; err != nil && !rpc.Refused(err); n++ {
		if l.db.commits.report(err); !l.pace.Wait(l.db.ctx) || !l.db.commits.awaited(b.tickets) {
			break
		}
		reply, err = l.db.once(l.db.ctx, n, request)
	}
	if err != nil || !reply.GetSucceeded() {
		// Even a refusal is settled: it may answer a second copy of the request.
		l.settle(b, err)
		return
	}
	l.at.Modified = reply.GetHeader().GetRevision()
	l.db.answers.Add(1)
	l.deliver(b, reply)
	l.pace.Reset()
	l.db.commits.report(nil)
}

// stamp is what the latest request writes to the lane.
func (l *lane) stamp() []byte { return strconv.AppendInt(nil, l.serial, 10) }

// sendBare sends deletes without the lane, whose put a full etcd would refuse.
// A lost reply cannot be settled then.
func (l *lane) sendBare(b *batch) {
	if len(b.tickets) == 0 {
		return
	}
	reply, err := l.db.once(l.db.ctx, math.MaxInt8, &pb.TxnRequest{Success: b.requests()})
	if err != nil {
		b.fail(unknown(err))
		return
	}
	l.deliver(b, reply)
}

func (l *lane) deliver(b *batch, reply *pb.TxnResponse) {
	var again []*ticket
	l.refused = false
	for i, bundle := range b.bundles {
		r, part := result{revision: reply.GetHeader().GetRevision()}, reply.GetResponses()[i].GetResponseTxn()
		if !part.GetSucceeded() {
			if l.refused = true; !bundle.telling() {
				again = append(again, bundle.tickets...)
				continue
			}
			r.breaches = bundle.tickets[0].unit.verdict(part)
		}
		for _, t := range bundle.tickets {
			t.done <- r
		}
	}
	l.db.commits.restore(again, math.MaxInt)
}
