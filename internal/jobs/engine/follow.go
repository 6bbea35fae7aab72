package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// ErrUnanswered is exported and described by package workflow.
var ErrUnanswered = fmt.Errorf("%w: the run has ended, or has started afresh, without answering", schema.ErrState)

// Question reads how one stands, wherever its run is, and opens its answer. It fails with [kv.ErrNotFound].
func (q *Queue) Question(ctx context.Context, id, requestID string) (schema.Question, error) {
	found, err := q.Stored.ReadQuestion(ctx, q.DB.Reader().Gathered(), id, requestID)
	if err != nil {
		return found, err
	}
	hasLeft := found.Answered && found.Run.Trimmed || found.Name == "" && found.Run.State == ""
	if found.Answer == nil && hasLeft {
		found, err = q.archivedQuestion(ctx, id, requestID, found)
	}
	switch {
	case err != nil:
		return found, err
	case found.Answer != nil:
		o := payload.Of(q.DB).AnyOpener(ctx)
		if found.Run.State != "" {
			o = payload.Of(q.DB).Opener(ctx, found.Run.Tenant)
		}
		found.Answer = &schema.Answer{Value: o.Value(found.Answer.Value), Refusal: o.Text(found.Answer.Refusal)}
		found.Open = false
		return found, o.Err
	case found.Answered:
		return found, fmt.Errorf("the answer to request %q is %w: it is no longer kept", requestID, kv.ErrNotFound)
	case found.Name == "" && !found.Open:
		return found, fmt.Errorf("a question with the request id %q is %w", requestID, kv.ErrNotFound)
	}
	return found, nil
}

// archivedQuestion returns what etcd has, unless the archive knows the question. If etcd has a run, no other of its id will do.
func (q *Queue) archivedQuestion(ctx context.Context, id, requestID string, inEtcd schema.Question) (schema.Question, error) {
	row, err := q.row(ctx, history.Jobs, id, inEtcd.Run.Created, history.WithMany)
	if errors.Is(err, kv.ErrNotFound) && !errors.Is(err, history.ErrNoAccess) {
		return inEtcd, nil
	}
	if err != nil {
		return inEtcd, err
	}
	run, err := q.Stored.JobOfRow(&row)
	if question := run.Question(requestID); question.Name != "" {
		return question, err
	}
	return inEtcd, err
}

// AwaitAnswer is [Queue.Question], once that is no longer open.
func (q *Queue) AwaitAnswer(ctx context.Context, id, requestID string) (found schema.Question, _ error) {
	err := q.DB.Feeds().AwaitKey(ctx, q.Stored.WaitForAnswer(id, requestID, func() (_ bool, err error) {
		found, err = q.Question(ctx, id, requestID)
		return !found.Open, err
	}))
	return found, err
}

// A Cursor is how far a follower has got.
type Cursor struct {
	// After is the number of the last chunk that it has, or [NoChunks].
	After int64
	// Writer is that chunk's, or zero if it is not known.
	Writer int64
	// Progress is the [Update.Revision] of the last progress that it has.
	Progress int64
	// Tenant, unless it is nil, is whose the job must be. Another's can take its id at any time.
	Tenant *string
}

// NoChunks is for a follower that wants none.
const NoChunks = math.MaxInt64

// An Update is what is new of a job.
type Update struct {
	Job    schema.Job
	Chunks []schema.Chunk
	// Progress is nil unless it is new. It is the state of a run.
	Progress json.RawMessage
	// Next is the cursor after it.
	Next Cursor
	// IsLast says that the job has an outcome, and that nothing more will come.
	IsLast bool
}

// IsEmpty reports whether it has no news.
func (u *Update) IsEmpty() bool { return len(u.Chunks) == 0 && u.Progress == nil && !u.IsLast }

// Follow calls next with each update, until that reports false or has had the last. The first can be empty. It only reads, so
// a slow follower holds nobody up. It goes on into the next run that takes the job's id.
func (q *Queue) Follow(ctx context.Context, id string, from Cursor, next func(Update) bool) error {
	f := follower{queue: q, id: id, at: from}
	isFirst := true
	return q.DB.Feeds().AwaitKey(ctx, q.Stored.WaitForTail(id, from.After != NoChunks, func() (bool, error) {
		for {
			u, more, err := f.read(ctx)
			if err != nil || u.Job.State == "" {
				return false, err
			}
			if (isFirst || !u.IsEmpty()) && !next(u) || u.IsLast {
				return true, nil
			}
			isFirst = false
			if !more {
				return false, nil
			}
		}
	}))
}

type follower struct {
	queue    *Queue
	id       string
	at       Cursor
	progress json.RawMessage
	isVoid   bool // it has yet to be told that its chunks are not this stream's
}

// read returns an update without a job between two runs.
func (f *follower) read(ctx context.Context) (u Update, more bool, _ error) {
	q := f.queue
	t, err := q.Stored.ReadTail(ctx, q.DB.Reader(), f.id, f.at.After)
	if t.Restarts && errors.Is(err, kv.ErrNotFound) {
		return u, false, nil
	}
	if !t.Restarts {
		var archived *schema.Archived
		archived, err = q.Instead(ctx, &t.Job, err, 0, history.WithMany)
		if archived != nil {
			t = archived.Tail(f.at.After)
		}
	}
	switch {
	case err != nil:
		return u, false, err
	case f.at.Tenant != nil && *f.at.Tenant != t.Job.Tenant:
		return u, false, kv.ErrNotFound
	case f.at.After != NoChunks && !t.Continues(f.at.After, f.at.Writer): // that was the stream of an earlier job, or from before a restore
		f.at.After = 0
		f.at.Writer = 0
		f.isVoid = true
		return f.read(ctx)
	}

	o := payload.Of(q.DB).Opener(ctx, t.Job.Tenant)
	u = Update{Job: t.Job, Chunks: t.Chunks(o, f.at.After), Next: f.at, IsLast: t.Job.State.Final() && !t.More && !t.Restarts}
	if f.isVoid {
		u.Chunks = slices.Insert(u.Chunks, 0, schema.Chunk{Drop: 1})
	}
	if len(u.Chunks) > 0 {
		last := u.Chunks[len(u.Chunks)-1]
		u.Next.After = last.Number
		u.Next.Writer = last.Writer
	}
	if t.ProgressRevision != f.at.Progress && t.Progress != nil {
		u.Next.Progress = t.ProgressRevision
		if progress := o.Value(t.Progress); !bytes.Equal(progress, f.progress) {
			u.Progress = progress
		}
	}
	if o.Err != nil {
		return Update{}, false, o.Err
	}
	u.Next.Tenant = new(t.Job.Tenant)
	f.at = u.Next
	f.isVoid = false
	if u.Progress != nil {
		f.progress = u.Progress
	}
	return u, t.More && len(u.Chunks) > 0, nil
}
