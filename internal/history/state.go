package history

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// AllowanceKey holds a number of bytes while the embedded etcd is short of space. Each queue then keeps at most that much of its
// successes, and each topic that much of the events that can go. It is on the lease of the process that watches over the space.
const AllowanceKey = "allowance"

const stateKey = "archive"

// StateKey is where a [State] is.
func StateKey(root kv.Root) string { return root.Key(stateKey) }

// AuditDir has the entries of the audit trail.
const AuditDir = "audit/"

// Heartbeat is how often an archiver with nothing to do saves its state.
const Heartbeat = 10 * time.Second

// State is the value of the key "archive". The archiver writes it.
type State struct {
	// ID is that of the archive's database. It is empty once someone has detached that, and Detached then has it.
	ID       string `json:"id,omitempty"`
	Detached string `json:"detached,omitempty"`
	// OwedNothing says that etcd had all its dead letters then. If the same archive is attached again, that stays set until it has dropped them.
	OwedNothing bool   `json:"owed_nothing,omitempty"`
	Dialect     string `json:"dialect,omitempty"`
	Node        string `json:"node,omitempty"`
	// Address is that of a member of etcd which answers for the archive.
	Address string `json:"address,omitempty"`

	// Position is the revision up to which all that is finished has been archived, and At about when etcd was there.
	Position int64      `json:"position,omitempty"`
	At       stamp.Time `json:"at,omitempty"`

	Bytes    int64 `json:"bytes,omitempty"`
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Loose is the bytes of the blobs that no row names, which Bytes leaves out: those of unfinished work, and those that wait to be collected.
	Loose int64 `json:"loose,omitempty"`
	// Declines says why dead letters and owed events must stay in etcd, if they must.
	Declines Reason `json:"declines,omitempty"`
	// Problem is why the archiver last failed, until it succeeds again.
	Problem string `json:"problem,omitempty"`

	Revision int64 `json:"-"`
}

// A Reason says why an archive takes nothing that is owed out of etcd.
type Reason string

// The reasons.
const (
	// Full is for an archive whose size is taken up by what is owed.
	Full Reason = "full"
	// OnOneMember is for SQLite in a cluster, which must outlive that member.
	OnOneMember Reason = "on_one_member"
)

// ReadState is zero if the store has never had an archive.
func ReadState(ctx context.Context, db *kv.DB) (State, error) {
	e, _, err := db.Reader().Get(ctx, db.Root().Key(stateKey))
	if err != nil {
		return State{}, err
	}
	return DecodeState(e)
}

// DecodeState reads the key.
func DecodeState(e kv.Entry) (State, error) {
	s, _, err := kv.Decode[State](e)
	s.Revision = e.Revision()
	return s, err
}

// Put is the write that stores the state, if its key is still at the state's revision.
func (s *State) Put(root kv.Root) kv.Write {
	key := root.Key(stateKey)
	return kv.Write{Verb: "save the archive's state", Guards: []kv.Guard{kv.Modified(key, s.Revision)}, Ops: []kv.Op{kv.Encode(key, s, nil)}}
}

// Lag is how far the archive is behind. It is up to a [Heartbeat] for one that keeps up.
func (s *State) Lag(now stamp.Time) time.Duration { return max(now.Sub(s.At), 0) }
