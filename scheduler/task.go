package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/store"
)

var errJobGone = fmt.Errorf("%w: the job is no longer this attempt's", kv.ErrFenced)

// A taskID names an attempt. The token is the revision of its assignment.
type taskID struct {
	job   string
	token int64
}

// A task is a worker's duty for one attempt, from the note that assigns it until
// the job no longer names the worker.
type task struct {
	taskID
	ctx       context.Context
	cancel    context.CancelCauseFunc
	key       string          // of the job's record
	copied    json.RawMessage // see [order]
	trace     string          // of its handler, which its staged writes carry on
	endTurn   func()          // if it is a suspect: see [shift.takeTurn]
	handling  atomic.Bool     // its handler is running
	cancelled int64           // the revision of the cancel to release, or zero; under the worker's mutex
}

// take begins the duty for a job of a note. It counts as started from now, so that a
// cancel does not release one whose handler is about to run.
func (sh *shift) take(o order, token int64) *task {
	t := &task{taskID: taskID{o.ID, token}, key: sh.keys.job(o.ID), copied: o.Record}
	t.ctx, t.cancel = context.WithCancelCause(sh.handlers)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.tasks[t.taskID] = t
	return t
}

// startCopies performs the tasks that have a copy of their job from after a revision,
// and returns the rest.
func (sh *shift) startCopies(tasks []*task, after int64) (rest []*task) {
	for _, t := range tasks {
		if t.copied == nil || t.token <= after {
			rest = append(rest, t)
			continue
		}
		r := &run{task: t}
		record := kv.Entry{Key: t.key, Value: t.copied, Created: t.token, Modified: t.token}
		_ = r.job.decode(t.job, record, nil) // the leader has just written it
		go sh.perform(r)                     // the worker owns it through its task, and names any that it must leave
	}
	return rest
}

// confirm performs the tasks whose jobs, by linearizable reads, are still theirs.
func (sh *shift) confirm(tasks []*task) {
	tasks = sh.startCopies(tasks, sh.undisturbedSince(tasks))
	jobs, err := sh.load(jobIDs(tasks)...)
	for i, t := range tasks {
		go func() {
			if err == nil && jobs[i].Revision == t.token {
				sh.perform(&run{task: t, job: jobs[i]})
			} else {
				sh.retire(t)
			}
		}()
	}
}

func jobIDs(tasks []*task) []string {
	ids := make([]string, len(tasks))
	for i, t := range tasks {
		ids[i] = t.job
	}
	return ids
}

// undisturbedSince returns a revision after which no job has been taken from the
// shift. Only a cancel can do that while its key is there. It asks etcd only if one
// of the tasks has a copy to confirm.
func (sh *shift) undisturbedSince(tasks []*task) int64 {
	if slices.ContainsFunc(tasks, func(t *task) bool { return t.copied != nil }) {
		if found, _, err := sh.s.db.Reader().GetAll(sh.ctx, sh.key, sh.key+cancelledKey); err == nil && found[0].Exists() {
			return found[1].Modified
		}
	}
	return math.MaxInt64
}

// load reads jobs for as long as the shift lasts. If it fails, the shift is over.
func (sh *shift) load(ids ...string) ([]storedJob, error) {
	jobs, err := kv.RetryTransient(sh.ctx, sh.s.db.Process().Log, func() ([]storedJob, error) {
		jobs, _, err := sh.keys.load(sh.ctx, sh.s.db, ids...)
		return jobs, err
	})
	if err != nil {
		sh.end(fmt.Errorf("%w: %w", kv.ErrFenced, err))
	}
	return jobs, err
}

// cancel acts on a cancel note that was written at revision.
func (sh *shift) cancel(id taskID, revision int64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	t := sh.tasks[id]
	if t == nil {
		t = &task{taskID: id, key: sh.keys.job(id.job), cancel: func(error) {}}
		sh.tasks[id] = t
		sh.chores.Go(func() { sh.retire(t) })
	}
	t.cancelled = revision
	t.cancel(ErrCancelled)
}

// retire ends a task whose handler has returned or will never start. If the job
// was cancelled, it first takes the worker's name off it.
func (sh *shift) retire(t *task) {
	t.cancel(nil)
	if t.endTurn != nil {
		defer t.endTurn()
	}
	sh.mu.Lock()
	if revision := t.cancelled; revision != 0 {
		sh.mu.Unlock()
		if jobs, err := sh.load(t.job); err == nil && jobs[0].Revision == revision {
			jobs[0].Worker = ""
			_, _ = sh.commitState(t, &jobs[0], nil) // if it is refused, someone else has done it
		}
		sh.mu.Lock()
	}
	delete(sh.tasks, t.taskID)
	sh.mu.Unlock()
	sh.idle.Raise()
}

// fenceOf holds while the job is at the given revision and the shift lasts.
func (sh *shift) fenceOf(t *task, revision int64) kv.Write {
	return kv.Write{Verb: "fence of job", Name: t.job, Origin: sh.s.db.Origin(), Guards: []kv.Guard{
		sh.fence(), kv.Modified(t.key, revision).AsFence(func() { t.cancel(errJobGone) }),
	}}
}

// record stores how an attempt ended, with the staged writes or the job's follow-up.
func (sh *shift) record(t *task, j *storedJob, staged []store.Write, also ...kv.Op) error {
	_, err := sh.s.conclude(j, func(followUp ...kv.Write) (int64, error) {
		return sh.commitState(t, j, also, append(kv.RevealAll(staged), followUp...)...)
	})
	return err
}

// commitState stores a job's new state under the fence. It keeps trying until etcd
// answers or the shift ends.
func (sh *shift) commitState(t *task, j *storedJob, also []kv.Op, with ...kv.Write) (int64, error) {
	own := sh.fenceOf(t, j.Revision)
	own.Verb, own.Ops = "record the state of job", append(sh.keys.state(j), also...)
	revision, err := sh.s.db.Committer().CommitWithRetry(telemetry.Resume(sh.ctx, t.trace), append([]kv.Write{own}, with...)...)
	if err != nil {
		sh.log.Debug("job's state not recorded", zap.String("job", j.ID), zap.Int64("token", t.token), zap.Error(err))
	}
	return revision, err
}
