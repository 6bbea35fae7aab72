package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// A BatchResult is how a batch ended. Its follow-ups and its parent get a copy.
type BatchResult struct {
	Queue string `json:"queue"`
	Name  string `json:"name"`
	BatchRecord
}

type batchFollowUp struct {
	part string
	job  *Template
}

// A BatchEnd is the end of a batch, ready to commit.
type BatchEnd struct {
	queue     Queue
	batch     Batch
	followUps []batchFollowUp
	used      []kv.Op // deletes those follow-ups, so that each is enqueued once even if the batch runs again
}

// EndBatch reads the follow-ups of a closed batch whose members all have an outcome, and returns its end.
// counted is the outcomes of the members that it [Batch.Awaits].
func (q Queue) EndBatch(ctx context.Context, reader *kv.Reader, b Batch, counted Outcomes, now stamp.Time) (*BatchEnd, error) {
	b.Counted = b.Counted.Plus(counted)
	b.Finished = now
	parts := []string{thenPart, onFailurePart}
	switch {
	case b.Cancelled:
		b.State = BatchCancelled
	case b.TimedOut || b.Counted.Unsuccessful() > 0:
		b.State = BatchFailed
	default:
		b.State = BatchSucceeded
		parts = []string{thenPart, onSuccessPart}
	}
	found, _, err := reader.GetAll(ctx, q.batchPartKey(b.Name, parts[0]), q.batchPartKey(b.Name, parts[1]))
	if err != nil {
		return nil, err
	}
	end := &BatchEnd{queue: q, batch: b}
	for i, e := range found {
		if !e.Exists() {
			continue
		}
		end.used = append(end.used, kv.Delete(e.Key))
		job, _, err := kv.Decode[Template](e)
		if err != nil {
			end.batch.Problem = fmt.Sprintf("its %s job was not enqueued: %v", parts[i], err)
			continue
		}
		job.Follows = &BatchResult{Queue: q.Name, Name: b.Name, BatchRecord: b.BatchRecord}
		end.followUps = append(end.followUps, batchFollowUp{part: parts[i], job: &job})
	}
	return end, nil
}

// State is the state in which the batch ends.
func (e *BatchEnd) State() BatchState { return e.batch.State }

// Commit passes the end's writes to commit. As with a job, a follow-up that is refused does not stand
// in the way. The batch ends without it, and says why.
func (e *BatchEnd) Commit(log *zap.Logger, commit func(writes ...kv.Write) (int64, error)) (int64, error) {
	for {
		writes := e.writes()
		first := len(writes) - len(e.followUps)
		revision, err := commit(writes...)
		if err == nil && e.batch.Problem != "" {
			log.Warn("a batch's follow-up was not enqueued: give it an id that is free, or none",
				zap.String("batch", e.batch.Name), zap.String("why", e.batch.Problem))
		}
		refusal, refused := errors.AsType[*kv.Refusal](err)
		if !refused || refusal.Index < first || refusal.Index >= len(writes) {
			return revision, err
		}
		i := refusal.Index - first
		e.batch.Problem = fmt.Sprintf("its %s job was not enqueued: %v", e.followUps[i].part, err)
		e.followUps = slices.Delete(e.followUps, i, i+1)
	}
}

func (e *BatchEnd) writes() []kv.Write {
	q := e.queue
	b := &e.batch
	end := q.putBatch(b)
	end.Ops = append(end.Ops, e.used...)
	writes := []kv.Write{end}
	if b.Parent != nil {
		result := BatchResult{Queue: q.Name, Name: b.Name, BatchRecord: b.BatchRecord}
		report := ChildReport{State: State(b.State), Result: kv.Encode("", result, nil).Value}
		if b.State != BatchSucceeded {
			report.Error = fmt.Sprintf("%d of its jobs did not succeed", b.Counted.Unsuccessful())
		}
		writes = append(writes, b.Parent.notify(q.root, report))
	}
	for _, f := range e.followUps {
		writes = append(writes, q.enqueueFollowUp(f.job, b.Finished))
	}
	return writes
}
