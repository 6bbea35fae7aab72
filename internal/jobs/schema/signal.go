package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// MaxSignals is about how many signals a run can have that it has not received.
const MaxSignals = 1000

// A Signal is one entry of a run's inbox.
type Signal struct {
	Name     string          `json:"name"`
	Sent     stamp.Time      `json:"sent,omitempty"`
	Payload  json.RawMessage `json:"payload,omitempty"`
	Position int32           `json:"pos,omitempty"`
	// Request is its id, if it has one. Asks says that it is a question, which always has.
	Request string `json:"request,omitempty"`
	Asks    bool   `json:"asks,omitempty"`
	// Starts says that a new run is to get it, if this one ends without receiving it: see restart.go.
	Starts bool `json:"starts,omitempty"`
	// Seed, if it can start a run, is the [Body.Seed] of that.
	Seed string `json:"seed,omitempty"`

	Key string `json:"-"`
}

// entry is the last segment of its key.
func (s *Signal) entry() string { return s.Key[strings.LastIndexByte(s.Key, '/')+1:] }

// IsPassedOn reports whether it goes to the next run, once this one has ended. The signal that has started a run does not, or
// one that no run receives would start runs for ever.
func (s *Signal) IsPassedOn(run *RunState) bool {
	return s.Starts && (run == nil || s.entry() != run.Starter)
}

// An Inbox is the signals that a run has not received, in the order of their sending.
type Inbox struct {
	Signals []Signal
	// Revision is that of the last signal that was sent, or zero.
	Revision int64
	// Counted is how many signals count towards [MaxSignals].
	Counted int
}

// Unread counts the signals that nobody gets if the run ends now.
func (in *Inbox) Unread(run *RunState) (count int) {
	for i := range in.Signals {
		if s := &in.Signals[i]; !strings.HasPrefix(s.Name, Reserved) && !s.IsPassedOn(run) {
			count++
		}
	}
	return count
}

// Size is about what the signals take in etcd.
func (in *Inbox) Size() (bytes int) {
	const fields = 200
	for i := range in.Signals {
		bytes += fields + len(in.Signals[i].Payload)
	}
	return bytes
}

// ReadInbox reads a run's inbox. It leaves out an entry that is corrupt.
func (q Queue) ReadInbox(ctx context.Context, reader *kv.Reader, id string) (Inbox, error) {
	found, _, err := reader.Read(ctx, q.dirSpan(id, inboxDir), q.dirSpan(id, signalCountPart))
	if err != nil {
		return Inbox{}, err
	}
	in := Inbox{Signals: decodeSignals(found[0])}
	for _, e := range found[1] {
		if e.Key == q.partKey(id, signalCountPart) {
			in.Revision = e.Modified
			in.Counted += int(e.Version)
		} else {
			more, _, _ := kv.Decode[int](e)
			in.Counted += more
		}
	}
	return in, nil
}

// decodeSignals returns them in the order of their sending.
func decodeSignals(entries []kv.Entry) (signals []Signal) {
	created := map[string]int64{}
	for _, e := range entries {
		if s, _, err := kv.Decode[Signal](e); err == nil {
			s.Key = e.Key
			created[s.Key] = e.Created
			signals = append(signals, s)
		}
	}
	slices.SortFunc(signals, func(a, b Signal) int {
		return cmp.Or(cmp.Compare(created[a.Key], created[b.Key]), cmp.Compare(a.Position, b.Position))
	})
	return signals
}

// restartSignalCount has a run's count of signals start again, from those that it has not received.
func (q Queue) restartSignalCount(id string, unread int) []kv.Op {
	more := kv.Delete(q.partKey(id, moreSignalsPart))
	if unread > 0 {
		more = kv.Encode(more.Key, unread, nil)
	}
	return []kv.Op{kv.Delete(q.partKey(id, signalCountPart)), more}
}

// TakeSignal is the write that removes a signal from the inbox of the run that was enqueued at a time. Commit it with the step that receives it.
func (q Queue) TakeSignal(id string, s *Signal, enqueued stamp.Time) kv.Write {
	w := kv.Write{Verb: "receive signal", Name: s.Name, Ops: []kv.Op{kv.Delete(s.Key)}}
	if s.Asks {
		w.Ops = append(w.Ops, q.putRequest(id, s.Request, request{Name: s.Name, Asks: true, ReceivedBy: enqueued}))
	}
	return w
}

// NoSignalSince is a guard that fails with [kv.ErrConflict] if a signal has been sent since the inbox was read.
func (q Queue) NoSignalSince(id string, inboxRevision int64) kv.Guard {
	return kv.Modified(q.partKey(id, signalCountPart), inboxRevision)
}
