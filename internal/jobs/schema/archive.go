package schema

import (
	"context"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// The archive keeps a job's keys as they were, so the same code decodes them from either place.

// ArchiveKey names the job's row.
func (q Queue) ArchiveKey(j *Job) history.Key {
	return history.Key{Queue: q.Name, ID: j.ID, Incarnation: j.Created}
}

// MayHaveRow reports whether the archive may have the job, in this state or an earlier one.
func (r *Record) MayHaveRow() bool { return r.State.Final() || r.Reopened || r.State == "" }

// MayHaveRow is the same for a batch.
func (b *BatchRecord) MayHaveRow() bool { return b.State.Ended() || b.Since != 0 }

// BareRow is the row of a job whose record, with the given value, is [Record.Bare].
func (q Queue) BareRow(j *Job, value []byte) history.Record {
	return history.Record{Key: q.ArchiveKey(j), Revision: j.Revision, Position: j.Position, State: string(j.State), Kind: j.Kind, Value: value}
}

// ReadRows reads the rows of some jobs that are over. That of a job which has changed since is zero.
func (q Queue) ReadRows(ctx context.Context, reader *kv.Reader, jobs []*Job) ([]history.Record, error) {
	var spans []kv.Span
	for _, j := range jobs {
		spans = append(spans, q.JobSpan(j.ID), q.partsSpan(j.ID))
	}
	found, _, err := reader.Read(ctx, spans...)
	if err != nil {
		return nil, err
	}
	rows := make([]history.Record, len(jobs))
	for i, j := range jobs {
		record := kv.Page{Entries: found[2*i]}.First()
		if record.Modified != j.Revision {
			continue
		}
		rows[i] = q.rowOf(j, record.Value, found[2*i+1])
	}
	return rows, nil
}

func (q Queue) rowOf(j *Job, record []byte, parts []kv.Entry) history.Record {
	prefix := q.partKey(j.ID, "")
	own := within(parts, q.ownPartsSpan(j.ID))
	row := q.BareRow(j, record)
	row.Parts = history.PackParts(prefix, own)
	row.Many = history.PackParts(prefix, parts[len(own):])
	if j.State == Failed {
		row.Cause = string(causeIn(first(within(own, kv.Prefix(prefix+errorsPart)))))
	}
	return row
}

// within returns the entries in a range.
func within(entries []kv.Entry, span kv.Span) []kv.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e kv.Entry) bool { return e.Key < span.Key || e.Key >= span.End })
}

// ReadBatchRow is [Queue.ReadRows] for a batch that has ended.
func (q Queue) ReadBatchRow(ctx context.Context, reader *kv.Reader, b *Batch) (history.Record, error) {
	prefix := q.batchPartKey(b.Name, "")
	found, _, err := reader.Read(ctx, q.BatchSpan(b.Name), kv.Prefix(prefix))
	if err != nil {
		return history.Record{}, err
	}
	record := kv.Page{Entries: found[0]}.First()
	if record.Modified != b.Revision {
		return history.Record{}, nil
	}
	key := history.Key{Queue: q.Name, ID: b.Name, Incarnation: b.Incarnation}
	return history.Record{Key: key, Revision: b.Revision, State: string(b.State), Value: record.Value, Parts: history.PackParts(prefix, found[1])}, nil
}

func entryOfRow(key string, r *history.Record) kv.Entry {
	return kv.Entry{Key: key, Value: r.Value, Created: r.Incarnation, Modified: r.Revision}
}

// BatchOfRow is [DecodeBatch] for a row.
func (q Queue) BatchOfRow(r *history.Record) (Batch, error) {
	return DecodeBatch(r.ID, entryOfRow(q.batchKey(r.ID), r))
}

// An Archived is a job as its row has it, in as much detail as was asked for.
type Archived struct {
	FullJob

	queue Queue
	parts []kv.Entry
}

// JobOfRow fills in the job's identity even if the row is corrupt.
func (q Queue) JobOfRow(r *history.Record) (Archived, error) {
	prefix := q.partKey(r.ID, "")
	own, badOwn := history.UnpackParts(prefix, r.Parts)
	many, badMany := history.UnpackParts(prefix, r.Many)
	a := Archived{queue: q, parts: append(own, many...)}
	err := a.decode(r.ID, entryOfRow(q.jobKey(r.ID), r), own)
	return a, errors.Join(err, badOwn, badMany)
}

// part returns an entry that is absent for a key which it does not have.
func (a *Archived) part(key string) kv.Entry {
	return first(within(a.parts, kv.Span{Key: key, End: key + "\x00"}))
}

// Steps is [Queue.ReadSteps].
func (a *Archived) Steps() ([]Step, error) {
	return a.queue.decodeSteps(a.ID, within(a.parts, a.queue.stepsSpan(a.ID)))
}

// Signals is those of [Queue.ReadInbox].
func (a *Archived) Signals() []Signal {
	return decodeSignals(within(a.parts, kv.Prefix(a.queue.partKey(a.ID, inboxDir))))
}

// Logs is those of [Queue.ReadLogs].
func (a *Archived) Logs() []AttemptLog { return decodeLogs(within(a.parts, a.queue.logsSpan(a.ID))) }

// An Overlap tells which of etcd's jobs a count of the archive has had already. A nil one is that with no archive.
type Overlap struct {
	history.Extent
	// Doubtful gathers the jobs that have changed since, and may have been counted as they were before.
	Doubtful []history.Key
}

// Has reports whether the archive's count has the job as it is. Ask of each job, whether it is to be counted or not.
func (o *Overlap) Has(queue string, j *Job) bool {
	switch {
	case o == nil:
		return false
	case j.Revision <= o.Position:
		return j.IsOver() && (j.State == Failed || j.Finished >= o.Squeezed)
	case j.Reopened || j.Trimmed || j.Run != nil && j.IsOver():
		o.Doubtful = append(o.Doubtful, history.Key{Queue: queue, ID: j.ID, Incarnation: j.Created})
	}
	return false
}
