// Package audit keeps the record of who did what. A change's entry is committed with the change, or before it. The exception is
// a full etcd, which takes deletes and no entry: the entry is then logged, and stored once there is room.
package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// The outcomes.
const (
	Succeeded = "succeeded"
	Begun     = "begun"
	Failed    = "failed"
	Refused   = "refused"
)

const (
	writePatience = 2 * time.Second
	// maxHeld is how many entries wait in memory while etcd does not take them.
	maxHeld = 1000

	// Each node records this many refusals and failures at once, and then one a second.
	refusalBurst = 100
)

// A stored is the value of audit/<id>, and of acted/<group>/<queue>/<record>.
type stored struct {
	Time       time.Time `json:"time"`
	Actor      string    `json:"actor"`
	Role       string    `json:"role,omitempty"`
	From       string    `json:"from,omitempty"`
	Operation  string    `json:"operation"`
	Queue      string    `json:"queue,omitempty"`
	Record     string    `json:"record,omitempty"`
	Details    string    `json:"details,omitempty"`
	Outcome    string    `json:"outcome,omitempty"`
	Code       string    `json:"code,omitempty"`
	Count      int64     `json:"count,omitempty"`
	Unrecorded int64     `json:"unrecorded,omitempty"`
}

// A Trail is that of one store. It is safe for concurrent use.
type Trail struct {
	db         *kv.DB
	refusals   *rate.Limiter
	unrecorded atomic.Int64
	keep       keep
	written    atomic.Int64 // since the last trim

	mu   sync.Mutex
	held []api.AuditEntry
}

// New does not contact etcd.
func New(db *kv.DB) *Trail {
	return &Trail{db: db, keep: defaultKeep, refusals: rate.NewLimiter(1, refusalBurst)}
}

// idAt is how the ids of a time begin. Later times sort first.
func idAt(t time.Time) string { return fmt.Sprintf("%016x", math.MaxInt64-t.UnixMicro()) }

func (t *Trail) path(id string) string { return t.db.Root().Key(history.AuditDir + id) }

func (t *Trail) actPath(operation, queue, record string) string {
	group, _, _ := strings.Cut(operation, "/")
	return t.db.Root().Key("acted/" + strings.Replace(group, "workflows", "jobs", 1) + "/" + kv.Escape(queue) + "/" + kv.Escape(record))
}

func (t *Trail) stamped(e api.AuditEntry) api.AuditEntry {
	t.written.Add(1)
	e.Time = time.Now().UTC().Truncate(time.Microsecond)
	e.ID = idAt(e.Time) + kv.Nonce()[:6]
	return e
}

func (t *Trail) write(e api.AuditEntry) kv.Write {
	w := kv.Write{Verb: "record", Name: e.Operation, Ops: []kv.Op{kv.Encode(t.path(e.ID), bind.In[stored](e), nil)}}
	if e.Outcome == Succeeded && slices.Contains([]string{"pause", "resume", "cancel", "retry"}, path.Base(e.Operation)) {
		w.Ops = append(w.Ops, kv.Encode(t.actPath(e.Operation, e.Queue, e.Record), stored{Time: e.Time, Actor: e.Actor, Operation: e.Operation}, nil))
	}
	return w
}

// A Change is an entry whose operation is under way.
type Change struct {
	trail   *Trail
	entry   api.AuditEntry
	rider   kv.Rider
	isAhead bool
}

// Begin returns a context whose first commit carries the entry.
func (t *Trail) Begin(ctx context.Context, e api.AuditEntry) (context.Context, *Change) {
	c := &Change{trail: t, entry: t.stamped(e)}
	c.entry.Outcome = Succeeded
	c.rider.Write = t.write(c.entry)
	return kv.WithRider(ctx, &c.rider), c
}

// BeginAhead stores the entry first, for an operation that takes many commits or none. It fails unless that is done, or etcd is full.
func (t *Trail) BeginAhead(ctx context.Context, e api.AuditEntry) (*Change, error) {
	c := &Change{trail: t, entry: t.stamped(e), isAhead: true}
	c.entry.Outcome = Begun
	_, err := t.db.Committer().Commit(ctx, t.write(c.entry))
	switch {
	case errors.Is(err, store.ErrNoSpace):
		return c, nil
	case errors.Is(err, store.ErrUnknown):
		return nil, &api.Error{Code: api.Unavailable, Message: "nothing was done: " + err.Error()}
	}
	return c, err
}

// End records the outcome, unless the entry that was committed has it already.
func (c *Change) End(count int64, err error) {
	e := c.entry
	e.Outcome = Succeeded
	e.Count = count
	switch {
	case err == nil && c.rider.Carried():
	case err == nil:
		c.trail.save(e)
	case c.isAhead || c.rider.Carried() || errors.Is(err, store.ErrUnknown):
		e.Outcome = Failed
		e.Code = api.CodeOf(err)
		c.trail.save(e)
	default:
		c.trail.Refuse(e, err)
	}
}

// Refuse records a request that has changed nothing, unless there are too many of those.
func (t *Trail) Refuse(e api.AuditEntry, why error) {
	e.Code = api.CodeOf(why)
	e.Outcome = Failed
	switch e.Code {
	case api.Unavailable:
		return // it could not be stored, and trying would double the caller's wait
	case api.Unauthenticated, api.Forbidden, api.Busy:
		e.Outcome = Refused
	}
	if !t.refusals.Allow() {
		t.unrecorded.Add(1)
		return
	}
	e.Unrecorded = t.unrecorded.Swap(0)
	t.save(t.stamped(e))
}

// save logs an entry that etcd does not take, and holds it for [Trail.Flush].
func (t *Trail) save(e api.AuditEntry) {
	ctx, cancel := context.WithTimeout(context.Background(), writePatience)
	defer cancel()
	_, err := t.db.Committer().Commit(ctx, t.write(e))
	if err == nil || e.Outcome == Refused && !errors.Is(err, store.ErrNoSpace) {
		return
	}
	t.db.Process().Log.Warn("etcd did not take this audit entry: it is stored later, if this process is still running then",
		zap.String("actor", e.Actor), zap.String("from", e.From), zap.String("operation", e.Operation), zap.String("queue", e.Queue),
		zap.String("record", e.Record), zap.String("outcome", e.Outcome))
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.held) < maxHeld && e.Outcome != Refused {
		t.held = append(t.held, e)
	}
}

// Flush stores the entries that are held. Only one goroutine calls it.
func (t *Trail) Flush(ctx context.Context) error {
	t.mu.Lock()
	held := slices.Clone(t.held)
	t.mu.Unlock()
	writes := make([]kv.Write, len(held))
	for i, e := range held {
		writes[i] = t.write(e)
		writes[i].Ops = writes[i].Ops[:1] // a later act may have been recorded since
	}
	if _, err := t.db.Committer().CommitEach(ctx, writes); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held = slices.Delete(t.held, 0, len(held))
	return nil
}

// LastAct returns nil if nobody has acted on the record since it was made, which was at the revision of its incarnation.
func (t *Trail) LastAct(ctx context.Context, group, queue, record string, incarnation int64) (*api.Act, error) {
	e, _, err := t.db.Reader().Gathered().Get(ctx, t.actPath(group, queue, record))
	act, _, corrupt := kv.Decode[stored](e)
	if err != nil || corrupt != nil || !e.Exists() || e.Revision() < incarnation {
		return nil, err
	}
	return new(bind.Out[api.Act](act)), nil
}
