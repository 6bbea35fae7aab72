package schema

import (
	"context"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
	"github.com/tenure/tenure/internal/payload"
)

// An Offer is what a worker announces.
type Offer struct {
	Node     string   `json:"node"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
	// Ahead is how many more jobs it may be given, to wait for a slot.
	Ahead int `json:"ahead,omitempty"`
	// Handlers counts the handlers that its process has ever added. When it grows, the process has other code.
	Handlers int `json:"handlers,omitempty"`
	// Has is which jobs' content it can read now.
	Has payload.Needs `json:"has,omitempty"`
	// Tenant, unless it is empty, is the only one whose jobs it may be given.
	Tenant string `json:"tenant,omitempty"`
	// Gateway is the node that holds the session of a remote worker.
	Gateway string `json:"gateway,omitempty"`
}

// Equal reports whether two offers of one worker are the same.
func (o *Offer) Equal(other *Offer) bool {
	return o.Capacity == other.Capacity && o.Ahead == other.Ahead && o.Handlers == other.Handlers && o.Has == other.Has && slices.Equal(o.Kinds, other.Kinds)
}

// A Worker is an offer with its identity.
type Worker struct {
	Offer
	ID       string
	Revision int64
	Lease    clientv3.LeaseID
}

// Lacked is what the best of the workers for a kind lacks of some needs. It is zero if there is no such worker.
func Lacked(workers []Worker, kind string, needs payload.Needs) payload.Needs {
	var lacks []payload.Needs
	for _, w := range workers {
		if slices.Contains(w.Kinds, kind) {
			lacks = append(lacks, needs&^w.Has)
		}
	}
	if len(lacks) == 0 {
		return 0
	}
	return slices.Min(lacks)
}

// DecodeWorker reads a worker's key. A corrupt one offers nothing.
func DecodeWorker(id string, e kv.Entry) (Worker, error) {
	offer, _, err := kv.Decode[Offer](e)
	return Worker{Offer: offer, ID: id, Revision: e.Modified, Lease: e.Lease}, err
}

// ReadWorkers reads the queue's live workers, in the order of their keys.
func (q Queue) ReadWorkers(ctx context.Context, reader *kv.Reader) (workers []Worker, err error) {
	for e, err := range reader.Scan(ctx, kv.Prefix(q.prefix+workersDir)) {
		if err != nil {
			return nil, err
		}
		if kind, id := q.ParseKey(e.Key); kind == WorkerKey {
			worker, _ := DecodeWorker(id, e)
			workers = append(workers, worker)
		}
	}
	return workers, nil
}

// A Session is one identity of a worker: a key on a lease, with notes under it. Its id is never
// used again, so the next session inherits no job.
type Session struct {
	ID string

	queue    Queue
	key      string
	node     string
	lease    clientv3.LeaseID
	origin   *kv.Origin
	onFenced func()
}

// NewSession returns a session with a new id, which is not yet stored. onFenced is called when
// a commit finds that the session's key is gone.
func (q Queue) NewSession(node string, lease clientv3.LeaseID, origin *kv.Origin, onFenced func()) *Session {
	id := node + "." + kv.Nonce()
	return &Session{
		ID:       id,
		queue:    q,
		key:      q.workerKey(id),
		node:     node,
		lease:    lease,
		origin:   origin,
		onFenced: onFenced,
	}
}

// ErrSessionGone means that a session's key has been deleted, by hand or with its lease.
var ErrSessionGone = fmt.Errorf("%w: the worker's key is gone", kv.ErrFenced)

// Join is the write that creates the session's key, if the queue is the incarnation g.
func (s *Session) Join(offer Offer, g gate.Gate) kv.Write { return s.putOffer(offer, g.Same()) }

// UpdateOffer is the write that changes the offer. It fails with [ErrSessionGone].
func (s *Session) UpdateOffer(offer Offer) kv.Write {
	return s.putOffer(offer, kv.Present(s.key).Or(ErrSessionGone))
}

func (s *Session) putOffer(offer Offer, guard kv.Guard) kv.Write {
	put := kv.Encode(s.key, offer, nil)
	put.Lease = s.lease
	return kv.Write{Verb: "announce worker", Name: s.ID, Guards: []kv.Guard{guard}, Ops: []kv.Op{put}}
}

// Span is the session's key and its notes.
func (s *Session) Span() kv.Span { return kv.Prefix(s.key) }

// IsOwnKey reports whether a key in the session's span is the one with the offer.
func (s *Session) IsOwnKey(key string) bool { return key == s.key }
