package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A BatchResult is how a batch ended. Its follow-ups and its parent get a copy.
type BatchResult struct {
	Queue string `json:"queue"`
	Name  string `json:"name"`
	BatchRecord
}

// A JobName names a job in any queue.
type JobName struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
}

type batchFollowUp struct {
	part string
	job  *Template
}

// A BatchEnd is the end of a batch, ready to commit.
type BatchEnd struct {
	queue Queue
	batch Batch
	// followUps has those that are stored, by their part, but for any that cannot be enqueued.
	followUps map[string]kv.Entry
}

// EndBatch reads the follow-ups of a closed batch whose members are all over, and returns its end.
// counted is the outcomes of the members that it [Batch.Awaits].
func (q Queue) EndBatch(ctx context.Context, reader *kv.Reader, b Batch, counted Outcomes, now stamp.Time) (*BatchEnd, error) {
	b.Counted = b.Counted.Plus(counted)
	b.Finished = now
	b.Problem = ""
	switch {
	case b.Cancelled:
		b.State = BatchCancelled
	case b.TimedOut || b.Counted.Unsuccessful() > 0:
		b.State = BatchFailed
	default:
		b.State = BatchSucceeded
	}

	parts := []string{thenPart, onSuccessPart, onFailurePart}
	keys := make([]string, len(parts))
	for i, part := range parts {
		keys[i] = q.batchPartKey(b.Name, part)
	}
	found, _, err := reader.GetAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	end := &BatchEnd{queue: q, batch: b, followUps: map[string]kv.Entry{}}
	for i, e := range found {
		if e.Exists() {
			end.followUps[parts[i]] = e
		}
	}
	return end, nil
}

// State is the state in which the batch ends.
func (e *BatchEnd) State() BatchState { return e.batch.State }

// Commit passes the end's writes to commit.
//
// A follow-up that is refused does not keep the batch from ending. But the batch then fails, says why, and keeps
// that follow-up, which a retry tries again.
func (e *BatchEnd) Commit(log *zap.Logger, commit func(writes ...kv.Write) (int64, error)) (int64, error) {
	for {
		parts := e.dueParts()
		writes := e.writes(parts)
		first := len(writes) - len(parts)
		revision, err := commit(writes...)
		if err == nil && e.batch.Problem != "" {
			log.Warn("a batch has failed, since a follow-up was not enqueued: free the follow-up's id, and retry the batch",
				zap.String("batch", e.batch.Name), zap.String("why", e.batch.Problem))
		}
		refusal, refused := errors.AsType[*kv.Refusal](err)
		if !refused || refusal.Index < first || refusal.Index >= len(writes) {
			return revision, err
		}
		part := parts[refusal.Index-first]
		delete(e.followUps, part)
		e.batch.Problem = fmt.Sprintf("its %s job was not enqueued: %v", part, err)
		if e.batch.State == BatchSucceeded {
			e.batch.State = BatchFailed
		}
	}
}

// dueParts names the follow-ups that the batch's state calls for.
func (e *BatchEnd) dueParts() []string {
	parts := []string{thenPart, onFailurePart}
	if e.batch.State == BatchSucceeded {
		parts = []string{thenPart, onSuccessPart}
	}
	return slices.DeleteFunc(parts, func(part string) bool { return !e.followUps[part].Exists() })
}

// writes ends with one write for each of the parts.
func (e *BatchEnd) writes(parts []string) []kv.Write {
	q := e.queue
	b := e.batch
	result := BatchResult{Queue: q.Name, Name: b.Name, BatchRecord: b.BatchRecord}
	var enqueues []kv.Write
	for _, part := range parts {
		job, _, err := kv.Decode[Template](e.followUps[part])
		if err != nil {
			enqueues = append(enqueues, kv.Write{Verb: "enqueue job", Err: err})
			continue
		}
		job.Follows = &result
		job.Seed = Seed{Queue: q.Name, ID: b.Name, Enqueued: b.Opened}.Derive(part, strconv.FormatInt(e.followUps[part].Revision(), 10))
		next := job.NewJob(b.Finished)
		target := NewQueue(q.root, job.Queue)
		enqueues = append(enqueues, target.enqueueRegardless(&job, next, target.Gate().Ensure()))
		b.FollowUps = append(slices.Clip(b.FollowUps), JobName{Queue: job.Queue, ID: next.ID})
	}

	end := q.putBatch(&b)
	for _, part := range parts { // so that each is enqueued once, even if the batch runs again
		end.Ops = append(end.Ops, kv.Delete(e.followUps[part].Key))
	}
	writes := []kv.Write{end}
	if b.Parent != nil {
		report := ChildReport{State: State(b.State), Result: kv.Encode("", result, nil).Value}
		if b.State != BatchSucceeded {
			report.Error = fmt.Sprintf("%d of its jobs did not succeed", b.Counted.Unsuccessful())
		}
		writes = append(writes, b.Parent.notify(q.root, report))
	}
	return append(writes, enqueues...)
}
