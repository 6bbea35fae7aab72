package schema

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
)

// A Recipient is what the sender of a signal reads first.
type Recipient struct {
	// Job has no revision if there is none. Err is what decoding it has failed with.
	Job
	Err error
	// Earlier is the signal that has had the request's id, or zero.
	Earlier Signal
	// IsBetweenRuns says that the leader has removed one run, and is about to start the next. The job then has only that one's kind and tenant.
	IsBetweenRuns bool

	queue   Queue
	record  kv.Entry
	more    kv.Entry // the run's [moreSignalsPart]
	request kv.Entry
	start   kv.Entry
}

// ReadRecipient takes an empty request for none.
func (q Queue) ReadRecipient(ctx context.Context, reader *kv.Reader, id, requestID string) (Recipient, error) {
	found, _, err := reader.Read(ctx,
		q.JobSpan(id),
		kv.Span{Key: q.partKey(id, moreSignalsPart)},
		kv.Span{Key: q.requestKey(id, requestID)},
		kv.Span{Key: q.startKey(id)})
	if err != nil {
		return Recipient{}, err
	}
	r := Recipient{queue: q, record: first(found[0]), more: first(found[1]), request: first(found[2]), start: first(found[3])}
	r.Err = r.Decode(id, r.record)
	if !r.record.Exists() && r.start.Exists() {
		next, _, _ := kv.Decode[nextRun](r.start)
		r.IsBetweenRuns = true
		r.Kind = next.Kind
		r.Tenant = next.Tenant
	}
	if earlier, _, _ := kv.Decode[request](r.request); r.request.Exists() {
		r.Earlier = Signal{Name: earlier.Name, Asks: earlier.Asks, Request: requestID}
	}
	return r, nil
}

func first(entries []kv.Entry) kv.Entry { return kv.Page{Entries: entries}.First() }

// Basis is the guards that the run is the one that was read, or is still absent, and that the request's id is as it was.
func (r *Recipient) Basis(s *Signal) []kv.Guard {
	basis := []kv.Guard{kv.Created(r.queue.jobKey(r.ID), r.record.Created).OrRemake(nil)}
	if !r.record.Exists() { // or a run could start that has older signals to receive, and would end before it gets to this one
		basis = append(basis, kv.Created(r.queue.startKey(r.ID), r.start.Created).OrRemake(nil))
	}
	if s.Request != "" {
		basis = append(basis, kv.Created(r.queue.requestKey(r.ID, s.Request), r.request.Created).OrRemake(nil))
	}
	return basis
}

// FindEnqueued returns the write of a commit that enqueues the run, if there is one.
func (q Queue) FindEnqueued(commit []kv.Write, id string) *kv.Write {
	if i := slices.IndexFunc(commit, func(w kv.Write) bool { return w.Waives == q.jobKey(id) }); i >= 0 {
		return &commit[i]
	}
	return nil
}

// NameSignal is what the draft of a signal says of itself.
func NameSignal(id string) kv.Write { return kv.Write{Verb: "signal run", Name: id} }

// Send is the write that puts a signal in the run's inbox, and wakes the run. It fails with [ErrState] if the run has an outcome.
// It can share a commit with the run's enqueue.
func (r *Recipient) Send(s Signal) kv.Write { return r.newSignal(s).counted() }

// SendOrRestart is [Recipient.Send] for a run that may have an outcome, or get one at any moment. Its leader then starts the next from t.
func (r *Recipient) SendOrRestart(s Signal, t *Template) kv.Write {
	w := r.newSignal(s)
	w.anyState = true
	w.ops = append(w.ops, r.queue.putStart(r.ID, t)...)
	if r.State.Final() {
		w.guards = r.queue.Room(t.Kind, t.Tenant)
	}
	return w.counted()
}

// StartAndSend is the write that enqueues j, which was made from t, with the signal in its inbox.
func (r *Recipient) StartAndSend(s Signal, t *Template, j Job) kv.Write {
	send := r.newSignal(s)
	send.anyState = true
	send.signals = 1
	if s.Starts { // for the next run, if this one is cancelled
		send.ops = append(send.ops, r.queue.putStart(r.ID, t)...)
	}
	j.Run = &RunState{Starter: send.entry}
	start := r.queue.create(j, t.startedBy(&s), r.queue.Room(j.Kind, j.Tenant)...)
	w := send.build()
	w.Guards = append(w.Guards, start.Guards[1:]...) // the basis sees to the id
	w.Ops = append(w.Ops, start.Ops...)
	return w
}

// A signalWrite is what the write of a signal is made from. It is made anew when a guard finds other values.
type signalWrite struct {
	queue  Queue
	id     string
	entry  string // the last segment of its key in the inbox
	ops    []kv.Op
	guards []kv.Guard

	signals  int      // that it accounts for: see [kv.Counted]
	anyState bool     // of the run will do
	record   int64    // the revision of the run's record
	more     kv.Entry // the run's [moreSignalsPart]
}

func (r *Recipient) newSignal(s Signal) signalWrite {
	q := r.queue
	w := signalWrite{queue: q, id: r.ID, entry: kv.Nonce(), record: r.Revision, more: r.more}
	if r.Err != nil {
		w.record = UnknownRevision
	}
	if s.Request != "" {
		w.entry = requestEntry(s.Request)
		w.ops = append(w.ops, q.putRequest(r.ID, s.Request, request{Name: s.Name, Asks: s.Asks}))
	}
	put := kv.Encode(q.partKey(r.ID, inboxDir+w.entry), s, nil)
	put.Ordered = true
	w.ops = append(w.ops, put)
	return w
}

func (s signalWrite) counted() kv.Write {
	build := func(n int) kv.Write {
		s := s
		s.signals = n
		return s.build()
	}
	w := build(1)
	w.Counted = &kv.Counted{Key: s.queue.partKey(s.id, signalCountPart), Write: build}
	return w
}

func (s signalWrite) build() kv.Write {
	q := s.queue
	w := NameSignal(s.id)
	w.Ops = slices.Clip(s.ops)
	w.Guards = slices.Clip(s.guards)
	if !s.anyState {
		w.Guards = append(w.Guards, kv.Modified(q.jobKey(s.id), s.record).Waivable().OrRebuild(s.withRecord))
	}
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
	tooMany := fmt.Errorf("the run is %w: it would have more than %d signals to receive; send this one once it has caught up", check.ErrTooLarge, MaxSignals)
	w.Guards = append(w.Guards,
		kv.Modified(moreKey, s.more.Revision()).OrRebuild(s.withMore),
		kv.WrittenFewerThan(countKey, int64(MaxSignals-more)).Or(tooMany))
	return w
}

func (s signalWrite) withRecord(found kv.Entry) kv.Write {
	var j Job
	err := j.Decode(s.id, found)
	if j.State.Final() {
		err = j.ErrEnded()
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

// ErrEnded is the error of a signal to a run that has an outcome.
func (r *Record) ErrEnded() error {
	if r.State == Cancelled {
		return fmt.Errorf("%w: it has been cancelled", ErrState)
	}
	return fmt.Errorf("%w: it has %s", ErrState, r.State)
}
