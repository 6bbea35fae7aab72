package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A batch has no counter that its members write. Each member's record names the batch, and the
// queue's leader, which sees every record, counts them and ends the batch.
//
// The leader's end compares only the batch's record. That is enough, because a closed batch gains an
// unfinished member in only two ways: under the fence of a member that is itself unfinished, or by a
// retry, which writes the batch's record too.

// A BatchState is where a batch stands.
type BatchState string

// The states. The last three are its end.
const (
	BatchOpen      BatchState = "open"
	BatchClosed    BatchState = "closed"
	BatchSucceeded BatchState = "succeeded"
	BatchFailed    BatchState = "failed"
	BatchCancelled BatchState = "cancelled"
)

// Ended reports whether the state is an end.
func (s BatchState) Ended() bool { return s != BatchOpen && s != BatchClosed }

// DefaultOpenFor is how long a batch may stay open.
const DefaultOpenFor = 24 * time.Hour

// Outcomes counts members by their outcome.
type Outcomes struct {
	Succeeded int `json:"succeeded,omitempty"`
	Failed    int `json:"failed,omitempty"`
	Cancelled int `json:"cancelled,omitempty"`
	Expired   int `json:"expired,omitempty"`
}

// Add counts delta more members with an outcome.
func (o *Outcomes) Add(s State, delta int) {
	switch s {
	case Succeeded:
		o.Succeeded += delta
	case Failed:
		o.Failed += delta
	case Cancelled:
		o.Cancelled += delta
	case Expired:
		o.Expired += delta
	}
}

// Plus returns the sum of two counts.
func (o Outcomes) Plus(other Outcomes) Outcomes {
	o.Succeeded += other.Succeeded
	o.Failed += other.Failed
	o.Cancelled += other.Cancelled
	o.Expired += other.Expired
	return o
}

// Unsuccessful is how many members have an outcome other than success.
func (o Outcomes) Unsuccessful() int { return o.Failed + o.Cancelled + o.Expired }

// A BatchRecord is the value of a batch's key.
type BatchRecord struct {
	State    BatchState `json:"state"`
	Opened   stamp.Time `json:"opened"`
	Deadline stamp.Time `json:"deadline"` // by when it must be closed
	Closed   stamp.Time `json:"closed,omitempty"`
	Finished stamp.Time `json:"finished,omitempty"`

	CancelOnFailure bool `json:"cancel_on_failure,omitempty"`
	Cancelled       bool `json:"cancelled,omitempty"` // on request
	TimedOut        bool `json:"timed_out,omitempty"`
	// ClosedWith is a digest of the options that it was closed with, so that a repeat is recognised.
	ClosedWith string  `json:"closed_with,omitempty"`
	Parent     *Parent `json:"parent,omitempty"`
	// Problem says why a follow-up was not enqueued. The batch has then failed, and keeps that follow-up for a retry.
	Problem string `json:"problem,omitempty"`

	// FollowUps is the jobs that it has enqueued.
	FollowUps []JobName `json:"follow_ups,omitempty"`

	// Counted is the members' outcomes as of the batch's last end, after which retention may delete
	// them. A retry takes its job out of this count, and sets Since to the revision of that end.
	Counted Outcomes `json:"counted,omitzero"`
	Since   int64    `json:"since,omitempty"`

	// Born is the incarnation of a batch that has come back from the archive.
	Born int64 `json:"born,omitempty"`
}

// A Batch is a record with its identity, as it was read.
type Batch struct {
	BatchRecord
	Name        string
	Incarnation int64 // zero if the batch does not exist
	Revision    int64

	unknown lossless.Unknown
}

// DecodeBatch fills in the batch's identity even if its record is missing or corrupt.
func DecodeBatch(name string, e kv.Entry) (Batch, error) {
	record, unknown, err := kv.Decode[BatchRecord](e)
	if !e.Exists() {
		err = kv.ErrNotFound
	} else if err == nil && record.State == "" {
		err = kv.Corrupt(e.Key, errors.New("it has no state"))
	}
	return Batch{BatchRecord: record, Name: name, Incarnation: cmp.Or(record.Born, e.Created), Revision: e.Revision(), unknown: unknown}, err
}

// Has reports whether a job is a member, and not one of an earlier batch of the same name.
func (b *Batch) Has(j *Job) bool {
	return j.Batch == b.Name && b.Incarnation != 0 && max(j.Created, j.BatchSince) >= b.Incarnation
}

// Awaits reports whether the job is a member that the batch's next end will count.
func (b *Batch) Awaits(j *Job) bool {
	return b.Has(j) && !b.State.Ended() && max(j.Created, j.BatchSince) >= b.Since
}

// ReadBatch reads a batch: see [DecodeBatch].
func (q Queue) ReadBatch(ctx context.Context, reader *kv.Reader, name string) (Batch, error) {
	e, _, err := reader.Get(ctx, q.batchKey(name))
	if err != nil {
		return Batch{}, err
	}
	return DecodeBatch(name, e)
}

// ReadLastBatch is [Queue.LoadLast] for a batch.
func (q Queue) ReadLastBatch(ctx context.Context, reader *kv.Reader, seen *Batch) (Batch, error) {
	e, err := reader.LastVersion(ctx, kv.Entry{Key: q.batchKey(seen.Name), Created: seen.Incarnation, Modified: seen.Revision})
	if err != nil {
		return Batch{}, err
	}
	return DecodeBatch(seen.Name, e)
}

// ScanBatches yields the queue's batches in the order of their keys. A corrupt one has no state.
func (q Queue) ScanBatches(ctx context.Context, reader *kv.Reader) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for e, err := range reader.Scan(ctx, q.batchesSpan()) {
			if err != nil {
				yield(Batch{}, err)
				return
			}
			kind, name := q.ParseKey(e.Key)
			b, _ := DecodeBatch(name, e)
			if kind == BatchKey && !yield(b, nil) {
				return
			}
		}
	}
}

func newBatchRecord(now stamp.Time) BatchRecord {
	return BatchRecord{State: BatchOpen, Opened: now, Deadline: now.Add(DefaultOpenFor)}
}

// joinBatch returns the guards of a new member. They open the batch if need be. The one that
// refuses a closed batch is waived by the fence of a member.
func (q Queue) joinBatch(j *Job) []kv.Guard {
	name := j.Batch
	exists := kv.Present(q.batchKey(name))
	opened := max(j.Enqueued, j.Arrived)
	exists.Seed = fmt.Sprintf(`{"state":"open","opened":%d,"deadline":%d}`, opened, opened.Add(DefaultOpenFor))
	open := kv.Absent(q.batchPartKey(name, closedPart)).Waivable()
	open.Explain = func(kv.Entry) error {
		return fmt.Errorf("%w: only a running member can add to %q; choose another name, or delete the batch once it has ended", ErrBatchClosed, name)
	}
	return []kv.Guard{open, exists}
}

// asMember lets w's commit add to a batch. w must be guarded by an unfinished member of that.
func (q Queue) asMember(w kv.Write, batch string) kv.Write {
	if batch != "" {
		w.Waives = q.batchPartKey(batch, closedPart)
	}
	return w
}

// BatchUnchanged is a write without operations, whose guard holds while the batch is as it was read.
func (q Queue) BatchUnchanged(b *Batch) kv.Write {
	return kv.Write{Verb: "store batch", Name: b.Name, Guards: []kv.Guard{kv.Modified(q.batchKey(b.Name), b.Revision)}}
}

func (q Queue) putBatch(b *Batch) kv.Write {
	w := q.BatchUnchanged(b)
	w.Ops = []kv.Op{kv.Encode(q.batchKey(b.Name), b.BatchRecord, b.unknown)}
	return w
}

// putClosed is [Queue.putBatch] for a batch that is closed if it was open.
func (q Queue) putClosed(b *Batch, now stamp.Time) kv.Write {
	if b.State != BatchOpen {
		return q.putBatch(b)
	}
	b.State = BatchClosed
	b.Closed = now
	w := q.putBatch(b)
	w.Ops = append(w.Ops, kv.Op{Key: q.batchPartKey(b.Name, closedPart)})
	return w
}

// A BatchSetup is what a user gives a batch that is open. Whatever is zero stays as it is.
type BatchSetup struct {
	Then, OnSuccess, OnFailure *Template
	CancelOnFailure            bool
	OpenFor                    time.Duration
	Parent                     *Parent
	Close                      bool

	keyedDigest string // see [BatchSetup.Sealed]
}

func (s BatchSetup) digest() string { return Digest(string(kv.Encode("", s, nil).Value)) }

// SetUpBatch is the write that opens a batch if need be, and applies a setup. It needs no read. It
// fails with [ErrBatchClosed], unless it only repeats the write that closed the batch.
func (q Queue) SetUpBatch(name string, s BatchSetup, now stamp.Time) kv.Write {
	var build func(found kv.Entry) kv.Write
	build = func(found kv.Entry) kv.Write {
		b, err := DecodeBatch(name, found)
		if !found.Exists() {
			b.BatchRecord = newBatchRecord(now)
		} else if err != nil {
			return kv.Write{Verb: "store batch", Name: name, Err: err}
		}
		w := q.applySetup(&b, s, now)
		w.Guards[0] = w.Guards[0].OrRebuild(build)
		w.Guards = append(w.Guards, q.Gate().Alive())
		return w
	}
	return build(kv.Entry{})
}

func (q Queue) applySetup(b *Batch, s BatchSetup, now stamp.Time) kv.Write {
	digest := cmp.Or(s.keyedDigest, s.digest())
	if b.State != BatchOpen {
		w := q.BatchUnchanged(b)
		if b.ClosedWith != digest {
			w.Err = ErrBatchClosed
		}
		return w
	}
	b.CancelOnFailure = b.CancelOnFailure || s.CancelOnFailure
	b.Parent = cmp.Or(s.Parent, b.Parent)
	if s.OpenFor != 0 {
		b.Deadline = b.Opened.Add(s.OpenFor)
	}
	w := q.putBatch(b)
	if s.Close {
		b.ClosedWith = digest
		w = q.putClosed(b, now)
	}
	for _, f := range []batchFollowUp{{part: thenPart, job: s.Then}, {part: onSuccessPart, job: s.OnSuccess}, {part: onFailurePart, job: s.OnFailure}} {
		if f.job != nil {
			w.Ops = append(w.Ops, kv.Encode(q.batchPartKey(b.Name, f.part), f.job, nil))
		}
	}
	return w
}

// ReopenBatch is the write by which a run that is retried takes its batch up again. The batch cannot
// end while it is open, so its members can be retried in many commits.
func (q Queue) ReopenBatch(b Batch, parent *Parent, now stamp.Time) kv.Write {
	if b.State.Ended() {
		b.Since = b.Revision
	}
	b.BatchRecord = BatchRecord{
		State:    BatchOpen,
		Opened:   b.Opened,
		Deadline: now.Add(DefaultOpenFor),
		Parent:   parent,
		Counted:  b.Counted,
		Since:    b.Since,
		Born:     b.Born,
	}
	w := q.putBatch(&b)
	w.Guards = append(w.Guards, q.Gate().Alive())
	w.Ops = append(w.Ops, kv.Delete(q.batchPartKey(b.Name, closedPart)))
	return w
}

// EndBatchAgain is the write that has a batch which has ended end once more, and so try its follow-ups again.
func (q Queue) EndBatchAgain(b Batch) kv.Write {
	b.Since = b.Revision
	b.State = BatchClosed
	b.Finished = 0
	return q.putBatch(&b)
}

// CancelBatch is the write that closes a batch, and has the leader cancel its members.
func (q Queue) CancelBatch(b Batch, now stamp.Time) kv.Write {
	b.Cancelled = true
	return q.putClosed(&b, now)
}

// TimeOutBatch is the write that closes a batch at its deadline. It then ends as failed.
func (q Queue) TimeOutBatch(b Batch, now stamp.Time) kv.Write {
	b.TimedOut = true
	return q.putClosed(&b, now)
}

// DeleteBatch is the write that deletes a batch, and frees its name. Its members stay.
func (q Queue) DeleteBatch(b *Batch) kv.Write {
	w := q.BatchUnchanged(b)
	w.Ops = []kv.Op{kv.Delete(q.batchKey(b.Name)), kv.DeleteSpan(kv.Prefix(q.batchPartKey(b.Name, "")))}
	return w
}

// Rejoin prepares finished jobs that name a batch for [Queue.RunNow], and returns the write to commit
// with theirs. So a retry that races the batch's end either holds that end back, or comes after it
// and has the batch run again. A job whose batch is gone runs by itself.
func (q Queue) Rejoin(b Batch, jobs []Job) kv.Write {
	if b.State.Ended() {
		b.Since = b.Revision
	}
	members := 0
	for i := range jobs {
		j := &jobs[i]
		if b.State == "" || !b.Has(j) {
			j.Batch = ""
			continue
		}
		members++
		if max(j.Created, j.BatchSince) < b.Since {
			b.Counted.Add(j.State, -1)
			j.BatchSince = b.Since
		}
	}
	if members == 0 {
		return q.BatchUnchanged(&b)
	}
	if b.State.Ended() {
		b.State = BatchClosed
		b.Finished = 0
	}
	// Either would have the leader cancel these jobs again.
	b.Cancelled = false
	b.CancelOnFailure = false
	return q.putBatch(&b)
}
