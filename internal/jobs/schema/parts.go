package schema

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

const (
	keptErrors   = 5
	maxErrorText = 8 << 10
)

// A FullJob is a job's record and all its parts, read at one revision.
type FullJob struct {
	Job
	// Work is the job's body, decoded. WorkErr says why it could not be.
	Work    Body
	WorkErr error

	Errors   []AttemptError
	Progress json.RawMessage
	Result   json.RawMessage
	// Added is the labels that its handlers have added.
	Added label.Set
	// These two are nil unless it has such a key.
	Stream  *StreamHead
	Handoff *Handoff
	// Unstarted says that the current attempt must run in isolation, and its handler has not started.
	Unstarted bool

	bodyBytes  int    // the size of the body's key
	errorBytes int    // the size of the errors' key
	newErrors  []byte // the errors to store, if they have changed
}

// An AttemptError says why an attempt failed.
type AttemptError struct {
	Attempt int        `json:"attempt"`
	At      stamp.Time `json:"at"`
	Node    string     `json:"node"`
	Text    string     `json:"text"`
}

var errNoBody = fmt.Errorf("the job is %w: its body is missing", kv.ErrCorrupt)

// LoadJobs reads whole jobs. jobErrs has an error for each that is missing or corrupt.
func (q Queue) LoadJobs(ctx context.Context, reader *kv.Reader, ids ...string) (jobs []FullJob, jobErrs []error, err error) {
	spans := make([]kv.Span, 0, 2*len(ids))
	for _, id := range ids {
		spans = append(spans, q.JobSpan(id), q.ownPartsSpan(id))
	}
	found, _, err := reader.Read(ctx, spans...)
	if err != nil {
		return nil, nil, err
	}
	jobs = make([]FullJob, len(ids))
	jobErrs = make([]error, len(ids))
	for i, id := range ids {
		var record kv.Entry
		if len(found[2*i]) > 0 {
			record = found[2*i][0]
		}
		jobErrs[i] = jobs[i].decode(id, record, found[2*i+1])
	}
	return jobs, jobErrs, nil
}

// LoadJob is [Queue.LoadJobs] for one job.
func (q Queue) LoadJob(ctx context.Context, reader *kv.Reader, id string) (FullJob, error) {
	jobs, jobErrs, err := q.LoadJobs(ctx, reader, id)
	if err != nil {
		return FullJob{}, err
	}
	return jobs[0], jobErrs[0]
}

// LoadLast reads a job from etcd's history, as it last was before it was trimmed or deleted. seen is an earlier
// reading of it. It fails with [kv.ErrNotFound] if that history has been compacted.
func (q Queue) LoadLast(ctx context.Context, reader *kv.Reader, seen *Job) (FullJob, error) {
	var last FullJob
	record, err := reader.LastVersion(ctx, kv.Entry{Key: q.jobKey(seen.ID), Created: seen.Created, Modified: seen.Revision})
	if err == nil {
		err = last.Decode(seen.ID, record)
	}
	if err != nil {
		return FullJob{}, err
	}
	revision := record.Modified
	if last.Trimmed {
		revision--
	}
	found, err := reader.ReadAt(ctx, revision, q.JobSpan(seen.ID), q.ownPartsSpan(seen.ID))
	if err != nil {
		return FullJob{}, err
	}
	if len(found[0]) == 0 {
		return FullJob{}, kv.ErrNotFound
	}
	var whole FullJob
	err = whole.decode(seen.ID, found[0][0], found[1])
	return whole, err
}

func (j *FullJob) decode(id string, record kv.Entry, parts []kv.Entry) error {
	err := j.Decode(id, record)
	j.WorkErr = errNoBody
	if j.Body != nil {
		record.Value = j.Body
		_, j.WorkErr = kv.DecodeInto(record, &j.Work)
	}
	for _, e := range parts {
		switch e.Key[strings.LastIndexByte(e.Key, '/')+1:] {
		case unstartedPart:
			j.Unstarted = e.Modified == j.Revision
		case bodyPart:
			j.bodyBytes = len(e.Value)
			_, j.WorkErr = kv.DecodeInto(e, &j.Work)
		case errorsPart:
			j.errorBytes = len(e.Value)
			j.Errors, _, _ = kv.Decode[[]AttemptError](e) // a corrupt history starts afresh
		case labelsPart:
			j.Added, _, _ = kv.Decode[label.Set](e)
			j.Labels = j.Added.Over(j.Labels)
		case streamPart:
			head, _, _ := kv.Decode[StreamHead](e) // a corrupt one starts afresh
			j.Stream = &head
		case handoffPart:
			handoff, _, _ := kv.Decode[Handoff](e) // a corrupt one has no token
			handoff.Revision = e.Modified
			j.Handoff = &handoff
		case progressPart:
			j.Progress = e.Value
		case resultPart:
			j.Result = e.Value
		}
	}
	return err
}

// ErrorText is as much of an error's text as is stored.
func ErrorText(text string) string {
	if len(text) > maxErrorText {
		text = text[:maxErrorText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// addError adds to the job's history, which [Queue.storeState] then stores.
func (j *FullJob) addError(e AttemptError) {
	if !payload.IsToken([]byte(ErrorContent(e.Text))) {
		e.Text = ErrorText(e.Text)
	}
	recent := j.Errors[max(0, len(j.Errors)-keptErrors+1):]
	j.Errors = append(slices.Clip(recent), e)
	j.newErrors = kv.Encode("", j.Errors, nil).Value
	j.errorBytes = len(j.newErrors)
}

// size is the [Record.Size] to store.
func (j *FullJob) size() int32 {
	size := j.bodyBytes + j.errorBytes + len(j.Progress) + len(j.Result) + int(j.LogBytes) + j.Stream.Size()
	if j.Run != nil {
		size += int(j.Run.Bytes) + int(j.Run.Inbox)
	}
	if !j.State.Final() || size < MinSize {
		return 0
	}
	return int32(size)
}

// isBare reports whether the job has succeeded, and is no more than its record. Most are, and the archiver then reads nothing.
func (j *FullJob) isBare() bool {
	firstTry := j.State == Succeeded && j.Reruns == 0 && j.Run == nil && j.Suspicion() == Clear
	return firstTry && j.Body != nil && j.Added == nil && j.Stream == nil && j.Handoff == nil && j.bodyBytes+j.errorBytes+len(j.Progress)+len(j.Result)+int(j.LogBytes) == 0
}

// storeState adds to guarded the operations that store the job's record, and any errors that
// the job has gained.
func (q Queue) storeState(guarded kv.Write, j *FullJob) kv.Write {
	j.Size = j.size()
	j.Labels = j.Added.Over(j.Labels)
	j.Bare = j.isBare()
	guarded.Ops = append(guarded.Ops, kv.Op{Key: q.jobKey(j.ID), Value: j.encode()})
	if j.newErrors != nil {
		guarded.Ops = append(guarded.Ops, kv.Op{Key: q.partKey(j.ID, errorsPart), Value: j.newErrors})
	}
	return guarded
}
