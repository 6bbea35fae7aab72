package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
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
	found, _, err := reader.Read(ctx, kv.Prefix(q.partKey(id, inboxDir)), kv.Span{Key: q.partKey(id, signalCountPart)})
	if err != nil {
		return Inbox{}, err
	}
	return Inbox{Signals: decodeSignals(found[0]), Revision: kv.Page{Entries: found[1]}.First().Modified}, nil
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

// SendSignal is the write that puts a signal in a run's inbox, and wakes the run. It fails with
// [kv.ErrNotFound], or with [ErrState] if the run has an outcome. It can share a commit with the
// run's enqueue.
func (q Queue) SendSignal(id string, s Signal) kv.Write {
	entry := kv.Encode(q.partKey(id, inboxDir+kv.Nonce()), s, nil)
	entry.Ordered = true
	build := func(n int) kv.Write {
		// The first try is always refused, and so shows the run's record.
		return signalWrite{queue: q, id: id, entry: entry, signals: n, record: UnknownRevision}.build()
	}
	w := build(1)
	w.Counted = &kv.Counted{Key: q.partKey(id, signalCountPart), Write: build}
	return w
}

// SealSignal is [Queue.SendSignal] for a draft. The payload belongs to the run's tenant.
func (q Queue) SealSignal(ctx context.Context, reader *kv.Reader, seal *payload.Sealer, commit []kv.Write, id string, s Signal) kv.Write {
	key := q.jobKey(id)
	var tenant string
	if i := slices.IndexFunc(commit, func(w kv.Write) bool { return w.Waives == key }); i >= 0 {
		tenant = commit[i].Tenant
	} else {
		e, _, err := reader.Get(ctx, key)
		var run Job
		seal.Fail(cmp.Or(err, run.Decode(id, e)))
		seal.Basis = append(seal.Basis, kv.Created(key, e.Created).OrRemake(nil))
		tenant = run.Tenant
	}
	s.Payload = seal.Value(tenant, "the payload", s.Payload, payload.MaxOutput)
	return q.SendSignal(id, s)
}

// A signalWrite is what the write of a signal is made from. It is made anew when a guard finds other values.
type signalWrite struct {
	queue   Queue
	id      string
	entry   kv.Op
	signals int      // that it accounts for: see [kv.Counted]
	record  int64    // the revision of the run's record
	more    kv.Entry // the run's [moreSignalsPart]
}

func (s signalWrite) build() kv.Write {
	q := s.queue
	w := kv.Write{Verb: "signal run", Name: s.id, Ops: []kv.Op{s.entry}}
	if s.signals == 0 {
		return w
	}
	countKey := q.partKey(s.id, signalCountPart)
	moreKey := q.partKey(s.id, moreSignalsPart)
	more, _, _ := kv.Decode[int](s.more)
	more += s.signals - 1

	w.Ops = append(w.Ops, kv.Op{Key: countKey}, kv.Op{Key: q.wakeKey(s.id), Repeatable: true})
	if s.signals > 1 {
		w.Ops = append(w.Ops, kv.Encode(moreKey, more, nil))
	}
	tooMany := fmt.Errorf("the run is %w: it would have had more than %d signals; have it receive them, and continue as a fresh run", check.ErrTooLarge, MaxSignals)
	w.Guards = []kv.Guard{
		kv.Modified(q.jobKey(s.id), s.record).Waivable().OrRebuild(s.withRecord),
		kv.Modified(moreKey, s.more.Revision()).OrRebuild(s.withMore),
		kv.WrittenFewerThan(countKey, int64(MaxSignals-more)).Or(tooMany),
	}
	return w
}

func (s signalWrite) withRecord(found kv.Entry) kv.Write {
	var j Job
	err := j.Decode(s.id, found)
	if j.State.Final() {
		err = fmt.Errorf("%w: it has %s", ErrState, j.State)
	}
	s.record = found.Modified
	w := s.build()
	w.Err = err
	return w
}

func (s signalWrite) withMore(found kv.Entry) kv.Write {
	s.more = found
	return s.build()
}

// restartSignalCount has a run's count of signals start again, from those that it has not received.
func (q Queue) restartSignalCount(id string, unread int) []kv.Op {
	more := kv.Delete(q.partKey(id, moreSignalsPart))
	if unread > 0 {
		more = kv.Encode(more.Key, unread, nil)
	}
	return []kv.Op{kv.Delete(q.partKey(id, signalCountPart)), more}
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
