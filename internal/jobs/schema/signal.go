package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// MaxSignals is how many signals a run can be sent.
const MaxSignals = 1000

// A Signal is one entry of a run's inbox.
type Signal struct {
	Name     string          `json:"name"`
	Sent     stamp.Time      `json:"sent,omitempty"`
	Payload  json.RawMessage `json:"payload,omitempty"`
	Position int32           `json:"pos,omitempty"`

	Key string `json:"-"`
}

// An Inbox is the signals that a run has not received, in the order of their sending.
type Inbox struct {
	Signals []Signal
	// Revision is that of the last signal that was sent, or zero.
	Revision int64
}

// ReadInbox reads a run's inbox. It leaves out an entry that is corrupt.
func (q Queue) ReadInbox(ctx context.Context, reader *kv.Reader, id string) (Inbox, error) {
	found, _, err := reader.Read(ctx, kv.Prefix(q.partKey(id, inboxDir)), kv.Span{Key: q.partKey(id, signalCountPart)})
	if err != nil {
		return Inbox{}, err
	}
	var inbox Inbox
	for _, count := range found[1] {
		inbox.Revision = count.Modified
	}
	created := map[string]int64{}
	for _, e := range found[0] {
		if s, _, err := kv.Decode[Signal](e); err == nil {
			s.Key = e.Key
			created[s.Key] = e.Created
			inbox.Signals = append(inbox.Signals, s)
		}
	}
	slices.SortFunc(inbox.Signals, func(a, b Signal) int {
		return cmp.Or(cmp.Compare(created[a.Key], created[b.Key]), cmp.Compare(a.Position, b.Position))
	})
	return inbox, nil
}

// SendSignal is the write that puts a signal in a run's inbox, and wakes the run. It fails with
// [kv.ErrNotFound], or with [ErrState] if the run has an outcome. It can share a commit with the
// run's enqueue.
func (q Queue) SendSignal(id string, s Signal) kv.Write {
	countKey := q.partKey(id, signalCountPart)
	tooMany := fmt.Errorf("the run is %w: it has had %d signals; have it continue as a fresh run", check.ErrTooLarge, MaxSignals)
	entry := kv.Encode(q.partKey(id, inboxDir+kv.Nonce()), s, nil)
	entry.Ordered = true
	send := kv.Write{
		Verb: "signal run",
		Name: id,
		Ops:  []kv.Op{entry, {Key: countKey, Repeatable: true}, {Key: q.wakeKey(id), Repeatable: true}},
	}
	// The first try is always refused, and so shows the run's record.
	var whileRecordIsAt func(revision int64) kv.Write
	whileRecordIsAt = func(revision int64) kv.Write {
		unchanged := kv.Modified(q.jobKey(id), revision).Waivable().OrRebuild(func(found kv.Entry) kv.Write {
			var j Job
			err := j.Decode(id, found)
			if j.State.Final() {
				err = fmt.Errorf("%w: it has %s", ErrState, j.State)
			}
			w := whileRecordIsAt(found.Modified)
			w.Err = err
			return w
		})
		w := send
		w.Guards = []kv.Guard{unchanged, kv.WrittenFewerThan(countKey, MaxSignals).Or(tooMany)}
		return w
	}
	return whileRecordIsAt(UnknownRevision)
}

// TakeSignal is the write that removes a signal from its inbox. Commit it with the step that receives it.
func TakeSignal(s *Signal) kv.Write {
	return kv.Write{Verb: "receive signal", Name: s.Name, Ops: []kv.Op{kv.Delete(s.Key)}}
}

// NoSignalSince is a guard for a timeout. It fails with [kv.ErrConflict] if a signal has been sent
// since the inbox was read.
func (q Queue) NoSignalSince(id string, inboxRevision int64) kv.Write {
	return kv.Write{Verb: "time out", Guards: []kv.Guard{kv.Modified(q.partKey(id, signalCountPart), inboxRevision)}}
}
