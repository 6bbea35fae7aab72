package scheduler

import (
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv"
)

// A note tells a worker of a change to its jobs, so that it need not watch the
// queue. It is written with that change, and so has the same revision.
type note struct {
	Start  []string `json:"start,omitempty"`  // the ids of jobs that it was assigned
	Cancel string   `json:"cancel,omitempty"` // the id of a job that was cancelled
	Token  int64    `json:"token,omitempty"`  // of the attempt that was cancelled
}

// put leaves the note under a worker's key, on its lease. The commit must guard
// on that key: a put on a lease that is gone fails a whole request.
func (n note) put(worker string, lease clientv3.LeaseID) kv.Op {
	op := kv.Encode(worker+kv.Nonce(), n, nil)
	op.Lease = lease
	return op
}

// workerID reads a key from the workers' folder on. It reports false for a note.
func workerID(rest string) (string, bool) {
	segment, ok := strings.CutSuffix(rest, "/")
	if !ok {
		return "", false
	}
	return kv.Unescape(segment)
}
