package scheduler

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A BatchState is where a batch stands.
type BatchState string

// The states of a batch.
const (
	// BatchOpen takes jobs.
	BatchOpen BatchState = "open"
	// BatchClosed waits for its members.
	BatchClosed BatchState = "closed"
	// BatchSucceeded has ended, and all its members have succeeded.
	BatchSucceeded BatchState = "succeeded"
	// BatchFailed has ended with a member that did not succeed or a follow-up that was refused, or was never closed.
	BatchFailed BatchState = "failed"
	// BatchCancelled has ended after [BatchRef.Cancel].
	BatchCancelled BatchState = "cancelled"
	// BatchCorrupt is the state in listings of a batch whose record does not decode. It can be deleted.
	BatchCorrupt BatchState = "corrupt"
)

// BatchInfo is a batch and its progress. Times are in UTC, and zero if they have not come.
type BatchInfo struct {
	Queue, Name string
	State       BatchState
	// Incarnation tells it from an earlier batch of the same name. It is zero in [Attempt.EndedBatch].
	Incarnation int64
	// Total is the number of its members, and the sum of the five counts below.
	Total                                             int
	Unfinished, Succeeded, Failed, Cancelled, Expired int

	OpenedAt, ClosedAt, FinishedAt time.Time
	// CloseBy is its time limit, and TimedOut says that it was still open then.
	CloseBy         time.Time
	TimedOut        bool
	CancelOnFailure bool
	// Problem says why a follow-up was not enqueued, as when its id was taken. The batch has then failed, and
	// [BatchRef.Retry] tries that follow-up again.
	Problem string

	// Parent is the run that has started it, or nil. FollowUps is the jobs that it has enqueued.
	Parent    *Link
	FollowUps []Link
}

func newBatchInfo(queue string, b *schema.Batch, unfinished int) BatchInfo {
	return BatchInfo(engine.NewBatchInfo[BatchState](queue, b, unfinished))
}

// Get reads the batch. To count one that has not ended, it reads the records of all the queue's jobs.
// It fails with [store.ErrNotFound].
func (b BatchRef) Get(ctx context.Context) (info BatchInfo, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		stored, err := b.read(ctx)
		if err != nil {
			return err
		}
		infos, err := b.queue.countMembers(ctx, []schema.Batch{stored})
		if err != nil {
			return err
		}
		info = infos[0]
		after, err := b.read(ctx)
		if err == nil && after.Revision != stored.Revision {
			return kv.ErrConflict // it may have ended, and lost members to retention
		}
		return err
	})
	return info, b.wrap("get", err)
}

// Wait returns the batch once it has ended. That it failed is not an error.
func (b BatchRef) Wait(ctx context.Context) (BatchInfo, error) {
	var stored schema.Batch
	err := b.queue.s.db.Feeds().Await(ctx, func() (bool, error) {
		now, err := b.read(ctx)
		if errors.Is(err, kv.ErrNotFound) && stored.Revision != 0 { // retention may have been faster
			if last, missing := b.queue.stored.ReadLastBatch(ctx, b.queue.s.db.Reader(), &stored); missing == nil && last.State.Ended() {
				now = last
				err = nil
			}
		}
		if err == nil {
			stored = now
		}
		return err == nil && stored.State.Ended(), err
	}, b.queue.stored.BatchSpan(b.name))
	if err != nil {
		return BatchInfo{}, b.wrap("wait for", err)
	}
	return newBatchInfo(b.queue.name, &stored, 0), nil
}

// Batches returns the queue's batches, in the order of their names. Unless all have ended, it reads the
// records of all the queue's jobs. Of those in the archive it has the latest 10,000, if that answers.
func (q QueueRef) Batches(ctx context.Context) ([]BatchInfo, error) {
	if err := q.check(); err != nil {
		return nil, q.wrap("list the batches of", err)
	}
	var batches []schema.Batch
	for b, err := range q.stored.ScanBatches(ctx, q.s.db.Reader()) {
		if err != nil {
			return nil, q.wrap("list the batches of", err)
		}
		batches = append(batches, b)
	}
	infos, err := q.countMembers(ctx, batches)
	if err == nil {
		infos, err = q.withArchivedBatches(ctx, infos)
	}
	return infos, q.wrap("list the batches of", err)
}

// maxArchivedBatches is how many of the archive's batches a list has.
const maxArchivedBatches = 10_000

// withArchivedBatches adds the latest batch of each name that etcd no longer has. It adds none while the archive does not answer.
func (q QueueRef) withArchivedBatches(ctx context.Context, infos []BatchInfo) ([]BatchInfo, error) {
	listed := map[string]bool{}
	for _, info := range infos {
		listed[info.Name] = true
	}
	query := history.RecordQuery{Filter: history.Filter{Sort: history.Batches}, Order: history.NewestFirst}
	rows, err := seq.Collect(q.engine.Rows(history.WithPatience(ctx, statusPatience), query), maxArchivedBatches)
	if errors.Is(err, history.ErrUnreadable) {
		q.s.db.Process().Log.Warn("a list of batches has only those in etcd", zap.String("queue", q.name), zap.Error(err))
		return infos, nil
	}
	if len(rows) == 0 {
		return infos, err
	}
	for _, row := range rows {
		if !listed[row.ID] {
			listed[row.ID] = true
			b, _ := q.stored.BatchOfRow(&row) // its state shows the error
			infos = append(infos, newBatchInfo(q.name, &b, 0))
		}
	}
	slices.SortFunc(infos, func(a, b BatchInfo) int { return strings.Compare(a.Name, b.Name) })
	return infos, err
}

func (q QueueRef) countMembers(ctx context.Context, batches []schema.Batch) ([]BatchInfo, error) {
	count := newMemberCount(batches)
	if count.isNeeded() {
		if err := q.eachRecord(ctx)(count.add); err != nil {
			return nil, err
		}
	}
	return count.infos(q.name), nil
}

// A memberCount adds to some batches the members that their records have yet to count.
type memberCount struct {
	batches    []schema.Batch
	running    map[string]*schema.Batch
	unfinished map[string]int
}

func newMemberCount(batches []schema.Batch) *memberCount {
	c := &memberCount{batches: batches, running: map[string]*schema.Batch{}, unfinished: map[string]int{}}
	for i := range batches {
		if b := &batches[i]; !b.State.Ended() {
			c.running[b.Name] = b
		}
	}
	return c
}

func (c *memberCount) isNeeded() bool { return len(c.running) > 0 }

func (c *memberCount) add(j *schema.Job) {
	switch b := c.running[j.Batch]; {
	case b == nil || !b.Awaits(j):
	case j.State.Final():
		b.Counted.Add(j.State, 1)
	default:
		c.unfinished[b.Name]++
	}
}

func (c *memberCount) infos(queue string) []BatchInfo {
	infos := make([]BatchInfo, len(c.batches))
	for i := range c.batches {
		b := &c.batches[i]
		infos[i] = newBatchInfo(queue, b, c.unfinished[b.Name])
	}
	return infos
}
