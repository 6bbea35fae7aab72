package scheduler

import (
	"encoding/json"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// A note tells a worker of a change to its jobs, so that it need not watch the
// queue. It is written with that change, and so has the same revision.
type note struct {
	Start  []order    `json:"start,omitempty"`
	Sent   stamp.Time `json:"sent,omitempty"`   // by the leader's wall clock
	Cancel string     `json:"cancel,omitempty"` // the id of a job that was cancelled
	Token  int64      `json:"token,omitempty"`  // of the attempt that was cancelled
	Held   []heldJob  `json:"held,omitempty"`   // see [shift.reconcile]
}

// recent reports whether the note is hardly older than the answer to a read would be,
// so that one could confirm nothing. Only the fence can close the gap that is left.
func (n note) recent() bool { return stamp.Now().Sub(n.Sent).Abs() < 10*time.Millisecond }

// An order is a job that a worker was assigned.
type order struct {
	ID string `json:"id"`
	// Record is a copy of the job's, if that is all there is to the job: it holds
	// the body, and no attempt has left anything beside it.
	Record json.RawMessage `json:"record,omitempty"`
}

func (o order) String() string { return o.ID }

// cancelledKey, under a worker's key, is written with each of its cancel notes. One
// read of it shows that the copies in an older note still hold.
const cancelledKey = "cancelled"

// put leaves the note under a worker's key, on its lease. The commit must guard
// on that key: a put on a lease that is gone fails a whole request.
func (n note) put(worker string, lease clientv3.LeaseID) []kv.Op {
	size := 0
	for _, o := range n.Start {
		size += len(o.ID) + len(o.Record) + len(`{"id":"","record":},`)
	}
	ops := []kv.Op{{Key: worker + kv.Nonce(), Value: lossless.EncodeFlat(&n, nil, size+40), Lease: lease}}
	if n.Cancel != "" {
		ops = append(ops, kv.Op{Key: worker + cancelledKey, Lease: lease})
	}
	return ops
}

// workerID reads a key from the workers' folder on. It reports false for a note.
func workerID(rest string) (string, bool) {
	segment, ok := strings.CutSuffix(rest, "/")
	if !ok {
		return "", false
	}
	return kv.Unescape(segment)
}
