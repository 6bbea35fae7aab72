package schema

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A handler can hand its job's outcome to whoever has a token. That one only writes the outcome into the job's *hand-off*, and makes the
// job due. A worker records it, as it records every outcome, and each commit of an attempt compares the hand-off.

// A HandoffState is how far one has come.
type HandoffState string

// The states.
const (
	HandoffOpen     HandoffState = "open"     // the handler has the token, and may not have returned
	HandoffAwaited  HandoffState = "awaited"  // the job waits for it
	HandoffFinished HandoffState = "finished" // it has an outcome
	HandoffRecorded HandoffState = "recorded" // so has the attempt
	HandoffLapsed   HandoffState = "lapsed"   // the attempt has failed without one
)

// A Handoff is the value of its key.
type Handoff struct {
	State    HandoffState `json:"state"`
	Hash     string       `json:"hash"`
	Deadline stamp.Time   `json:"deadline"`
	// Result is that of a success. A failure has an Error, as it is stored.
	Result    json.RawMessage `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	Permanent bool            `json:"permanent,omitempty"`

	Revision int64 `json:"-"`
}

// HandoffPrefix starts each token.
const HandoffPrefix = "tnj_"

// NewHandoff returns one with its token, which names the job.
func NewHandoff(queue, id string, deadline stamp.Time) (_ Handoff, token string) {
	encode := func(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }
	token = HandoffPrefix + encode(queue) + "." + encode(id) + "." + rand.Text() + rand.Text()
	return Handoff{State: HandoffOpen, Hash: hashOfToken(token), Deadline: deadline}, token
}

// ParseHandoff returns the job that a token names, and reports whether it has the form of one.
func ParseHandoff(token string) (queue, id string, ok bool) {
	rest, hasPrefix := strings.CutPrefix(token, HandoffPrefix)
	words := strings.Split(rest, ".")
	if !hasPrefix || len(words) != 3 {
		return "", "", false
	}
	rawQueue, badQueue := base64.RawURLEncoding.DecodeString(words[0])
	rawID, badID := base64.RawURLEncoding.DecodeString(words[1])
	return string(rawQueue), string(rawID), badQueue == nil && badID == nil && len(rawQueue) > 0 && len(rawID) > 0
}

func hashOfToken(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Has reports whether a token is that of the hand-off, which can be nil.
func (h *Handoff) Has(token string) bool {
	return h != nil && subtle.ConstantTimeCompare([]byte(h.Hash), []byte(hashOfToken(token))) == 1
}

// Is reports whether the hand-off, which can be nil, is in a state.
func (h *Handoff) Is(state HandoffState) bool { return h != nil && h.State == state }

// HandoffUnchanged is a guard that fails with [kv.ErrConflict]. h can be nil.
func (q Queue) HandoffUnchanged(id string, h *Handoff) kv.Guard {
	var revision int64
	if h != nil {
		revision = h.Revision
	}
	return kv.Modified(q.partKey(id, handoffPart), revision)
}

// MoveHandoff is the put of one in another state, without any outcome.
func (q Queue) MoveHandoff(id string, h *Handoff, to HandoffState) kv.Op {
	return kv.Encode(q.partKey(id, handoffPart), Handoff{State: to, Hash: h.Hash, Deadline: h.Deadline}, nil)
}

// HandOff is the write that stores a new one in place of old, which can be nil.
func (a Attempt) HandOff(old, next *Handoff) kv.Write {
	q := a.Session.queue
	w := a.fenced("hand off job")
	w.Guards = append(w.Guards, q.HandoffUnchanged(a.JobID, old))
	w.Ops = []kv.Op{q.MoveHandoff(a.JobID, next, HandoffOpen)}
	return w
}

// AwaitHandoff hands the job back until the deadline. It can no longer expire, since its work has begun.
func (a Attempt) AwaitHandoff(j FullJob, now stamp.Time) Change {
	j.HandedOff = true
	j.Expires = 0
	j.retryIn(j.Handoff.Deadline.Sub(now), now)
	return a.handBackWithBody(j, j.Body).With(a.Session.queue.MoveHandoff(j.ID, j.Handoff, HandoffAwaited))
}

// FinishHandoff is the write that gives the job's hand-off an outcome. It fails with [kv.ErrConflict] if either has changed.
func (q Queue) FinishHandoff(j FullJob, finished Handoff, now stamp.Time) kv.Write {
	w := q.unchanged("finish job", &j.Job)
	if j.State == Pending {
		j.retryIn(0, now)
		w = q.putRecord("finish job", &j.Job)
	}
	finished.State = HandoffFinished
	w.Guards = append(w.Guards, q.HandoffUnchanged(j.ID, j.Handoff))
	w.Ops = append(w.Ops, kv.Encode(q.partKey(j.ID, handoffPart), finished, nil))
	return w
}
