package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// A signal that can start a run goes to the run's inbox like any other, even if the run has ended. Beside it goes a *start key*,
// which the leader follows. So a sender never has to win a race against the end.
//
// Once such a run is over, the leader looks into its inbox. If some signal there is to be passed on, the leader removes the run in one
// commit, and enqueues the next under that id in another. Otherwise it deletes the start key. Until then retention leaves the run alone.

func (q Queue) putStart(id string, t *Template) []kv.Op {
	template := kv.Encode(q.partKey(id, startPart), t, nil)
	template.Repeatable = true
	start := kv.Encode(q.startKey(id), nextRun{Kind: t.Kind, Tenant: t.Tenant}, nil)
	start.Repeatable = true
	return []kv.Op{template, start}
}

// A nextRun is the value of a start key.
type nextRun struct {
	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitempty"`
}

// UnlessStarting adds the guard that retention needs for a run, since a signal does not change its record.
func (q Queue) UnlessStarting(w kv.Write, j *Job) kv.Write {
	if j.Run != nil {
		w.Guards = append(w.Guards, kv.Absent(q.startKey(j.ID)).Or(kv.ErrConflict))
	}
	return w
}

// A Restart is what the leader has read for a start key.
type Restart struct {
	// Old has no revision if there is no job.
	Old Job
	// Revision is one at which that was so.
	Revision int64

	queue    Queue
	inbox    Inbox
	template *Template // nil if there is none to start from
}

// ReadRestart reads the inbox first, so a signal that it misses fails each of the writes.
func (q Queue) ReadRestart(ctx context.Context, reader *kv.Reader, id string) (Restart, error) {
	inbox, err := q.ReadInbox(ctx, reader, id)
	if err != nil {
		return Restart{}, err
	}
	found, revision, err := reader.GetAll(ctx, q.jobKey(id), q.partKey(id, startPart))
	if err != nil {
		return Restart{}, err
	}
	r := Restart{Revision: revision, queue: q, inbox: inbox}
	isCorrupt := errors.Is(r.Old.Decode(id, found[0]), kv.ErrCorrupt)
	if t, _, err := kv.Decode[Template](found[1]); err == nil && t.Kind != "" && !isCorrupt {
		r.template = &t
	}
	return r, nil
}

// IsEarly reports whether there is a job that is not over, or owes an undo.
func (r *Restart) IsEarly() bool { return r.Old.State != "" && (!r.Old.IsOver() || r.Old.OwesUndos()) }

// starter is the first signal to pass on, or nil if no run is to start.
func (r *Restart) starter() *Signal {
	i := slices.IndexFunc(r.inbox.Signals, func(s Signal) bool { return s.IsPassedOn(r.Old.Run) })
	if i < 0 || r.template == nil {
		return nil
	}
	return &r.inbox.Signals[i]
}

// Unread is [Inbox.Unread] of the old run.
func (r *Restart) Unread() int { return r.inbox.Unread(r.Old.Run) }

// IsWanted reports whether a run is to start.
func (r *Restart) IsWanted() bool { return r.starter() != nil }

func (r *Restart) guarded(verb string, ops ...kv.Op) kv.Write {
	w := r.queue.unchanged(verb, &r.Old)
	w.Ops = ops
	return w
}

// Drop is the write that deletes the start key.
func (r *Restart) Drop() kv.Write {
	q := r.queue
	w := r.guarded("delete the start key of run", kv.Delete(q.startKey(r.Old.ID)), kv.Delete(q.partKey(r.Old.ID, startPart)))
	w.Guards = append(w.Guards, q.NoSignalSince(r.Old.ID, r.inbox.Revision))
	return w
}

// DropUnread returns a write for each signal that is not passed on. Commit the last with [Restart.Remove].
func (r *Restart) DropUnread() (writes []kv.Write) {
	for _, s := range r.inbox.Signals {
		if !s.IsPassedOn(r.Old.Run) {
			writes = append(writes, r.guarded("drop a signal to run", kv.Delete(s.Key)))
		}
	}
	return writes
}

// Remove is the write that deletes the old run, but for what the next has of it: the inbox, the requests with their answers, and the stream.
func (r *Restart) Remove() kv.Write {
	q := r.queue
	id := r.Old.ID
	w := r.guarded("make way for the next run", kv.Delete(q.jobKey(id)), kv.DeleteSpan(q.logsSpan(id)), kv.DeleteSpan(q.stepsSpan(id)))
	for _, part := range []string{bodyPart, errorsPart, progressPart, resultPart, labelsPart, unstartedPart, handoffPart} {
		w.Ops = append(w.Ops, kv.Delete(q.partKey(id, part)))
	}
	if starter := *r.starter(); r.Old.Run != nil && r.Old.Run.Starter == "" {
		// It may have started the old run too, whose steps' ids the next must not share.
		starter.Seed = Digest(starter.Seed)
		w.Ops = append(w.Ops, kv.Encode(starter.Key, starter, nil))
	}
	return w
}

// Start is the write that enqueues the next run, once there is no job. Its senders have been held to the caps. It fails with
// [kv.ErrNotFound] if the queue is being deleted.
//
// The start key stays, for the signals that this run will leave.
func (r *Restart) Start(now stamp.Time) kv.Write {
	q := r.queue
	starter := r.starter()
	j := r.template.NewJob(now)
	j.Run = &RunState{Starter: starter.entry()}
	w := q.create(j, r.template.startedBy(starter), q.Gate().Alive())
	w.Ops = append(w.Ops, kv.Op{Key: q.wakeKey(j.ID)})
	w.Ops = append(w.Ops, q.restartSignalCount(j.ID, len(r.inbox.Signals))...)
	return w
}

// startedBy is the body of the run that a signal starts.
func (b Body) startedBy(s *Signal) []byte {
	b.Seed = s.Seed
	return b.encode()
}

// maxEarlier is the largest run that is kept in one key.
const maxEarlier = 768 << 10

// KeepEarlier is the write that keeps the old run for the archiver, in one key, so that the next need not wait for the archive. Commit it
// with [Restart.Remove]. It reports false if the run is too large for that.
func (r *Restart) KeepEarlier(ctx context.Context, reader *kv.Reader) (_ kv.Write, fits bool, _ error) {
	q := r.queue
	id := r.Old.ID
	if r.Old.Run != nil && r.Old.Run.Bytes > 2*maxEarlier { // which is not worth reading
		return kv.Write{}, false, nil
	}
	found, _, err := reader.Read(ctx, q.ownPartsSpan(id), q.logsSpan(id), q.stepsSpan(id))
	if err != nil {
		return kv.Write{}, false, err
	}
	var unread []kv.Entry
	for i, s := range r.inbox.Signals {
		if !s.IsPassedOn(r.Old.Run) {
			s.Position = int32(i)
			unread = append(unread, kv.Entry{Key: s.Key, Value: kv.Encode("", s, nil).Value, Created: r.Old.Created})
		}
	}
	prefix := q.partKey(id, "")
	record := kv.Entry{Key: prefix, Value: r.Old.encode(), Created: r.Old.Created}
	put := kv.Op{
		Key:   fmt.Sprintf("%s%s%s/%d", q.prefix, earlierDir, kv.Escape(id), r.Old.Revision),
		Value: history.PackParts(prefix, slices.Concat([]kv.Entry{record}, found[0], unread, found[1], found[2])),
	}
	return r.guarded("keep the earlier run", put), len(put.Value) <= maxEarlier, nil
}

// RowOfEarlier decodes such a key, which [Queue.ParseKey] has given the name.
func (q Queue) RowOfEarlier(name string, e kv.Entry) (history.Record, Job, error) {
	segment, number, _ := strings.Cut(name, "/")
	id, _ := kv.Unescape(segment)
	revision, badRevision := strconv.ParseInt(number, 10, 64)
	parts, badParts := history.UnpackParts(q.partKey(id, ""), e.Value)
	record := first(parts)
	record.Modified = revision
	var j Job
	if err := errors.Join(badRevision, badParts, j.Decode(id, record)); err != nil {
		return history.Record{}, j, err
	}
	return q.rowOf(&j, record.Value, parts[1:]), j, nil
}

// EarlierSpan has the runs that the archiver has yet to take in that way.
func (q Queue) EarlierSpan() kv.Span { return kv.Prefix(q.prefix + earlierDir) }
