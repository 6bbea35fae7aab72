package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/attempt"
	"github.com/tenure/tenure/internal/dispatch"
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
		// The worker owns these through its tasks, and names any that it must leave.
		go func() {
			defer sh.retire(t)
			record := kv.Entry{Key: t.key, Value: t.copied, Created: t.token, Modified: t.token}
			j, _ := decodeStored(t.job, record, nil) // the leader has just written it
			sh.perform(t, &j)
		}()
	}
	return rest
}

// confirm performs the tasks whose jobs, by linearizable reads, are still theirs.
func (sh *shift) confirm(tasks []*task) {
	tasks = sh.startCopies(tasks, sh.undisturbedSince(tasks))
	ids := make([]string, len(tasks))
	for i, t := range tasks {
		ids[i] = t.job
	}
	jobs, err := sh.load(ids...)
	for i, t := range tasks {
		go func() {
			defer sh.retire(t)
			if err == nil && jobs[i].Revision == t.token {
				sh.perform(t, &jobs[i])
			}
		}()
	}
}

// undisturbedSince returns a revision after which no job has been taken from the
// shift. Only a cancel can do that while its key is there. It asks etcd only if one
// of the tasks has a copy to confirm.
func (sh *shift) undisturbedSince(tasks []*task) int64 {
	if slices.ContainsFunc(tasks, func(t *task) bool { return t.copied != nil }) {
		if found, _, err := sh.s.db.GetAll(sh.ctx, sh.key, sh.key+cancelledKey); err == nil && found[0].Exists() {
			return found[1].Modified
		}
	}
	return math.MaxInt64
}

// load reads jobs for as long as the shift lasts. If it fails, the shift is over.
func (sh *shift) load(ids ...string) ([]storedJob, error) {
	jobs, err := kv.Persist(sh.ctx, sh.s.db, func() ([]storedJob, error) {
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
	sh.mu.Lock()
	if revision := t.cancelled; revision != 0 {
		sh.mu.Unlock()
		if jobs, err := sh.load(t.job); err == nil && jobs[0].Revision == revision {
			jobs[0].Worker = ""
			_ = sh.record(t, &jobs[0], nil) // if it is refused, someone else has done it
		}
		sh.mu.Lock()
	}
	delete(sh.tasks, t.taskID)
	sh.mu.Unlock()
	sh.idle.Raise()
}

// fenceOf holds while the job is at the given revision and the shift lasts.
func (sh *shift) fenceOf(t *task, revision int64) kv.Write {
	return kv.Write{Verb: "fence of job", Name: t.job, Guards: []kv.Guard{
		sh.fence(), kv.Modified(t.key, revision).AsFence(func() { t.cancel(errJobGone) }),
	}}
}

// perform runs the handler, and records what came of it.
func (sh *shift) perform(t *task, j *storedJob) {
	h, handled := sh.s.handler(j.Kind)
	if !handled || t.ctx.Err() != nil {
		sh.handBack(t, j)
		return
	}
	policy := j.body.policy(&h.options)
	metrics, began := sh.s.db.Telemetry(), time.Now()
	late := sh.s.now().Sub(cmp.Or(j.Due(), j.Enqueued))
	ctx, endSpan := metrics.StartAttempt(t.ctx, j.Trace, sh.gate.Name, j.Kind, j.ID, number(j.Record))
	t.trace = telemetry.Carry(ctx)
	if policy.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, policy.timeout, ErrTimeout)
		defer cancel()
	}
	state := sh.newAttempt(t, j)
	err := errors.New("the handler's goroutine exited")
	defer func() {
		t.handling.Store(false)
		metrics.HandlerRan(ctx, sh.gate.Name, j.Kind, late, time.Since(began))
		outcome := sh.finish(t, j, policy, state.Notes(), err, context.Cause(ctx))
		metrics.AttemptEnded(ctx, sh.gate.Name, j.Kind, string(outcome))
		endSpan(outcome != succeeded && outcome != handedBack)
	}()
	t.handling.Store(true)
	if t.ctx.Err() != nil {
		sh.idle.Raise() // a stop that has just looked must look again
	}
	if j.broken != nil {
		err = j.broken
		return
	}
	err = h.call(ctx, sh.s.cfg.Middleware, new(kv.Hide[Attempt](state)), j.body.Args)
}

func (sh *shift) newAttempt(t *task, j *storedJob) *attempt.State {
	fence := func() store.Write { return kv.Hide[store.Write](sh.fenceOf(t, t.token)) }
	state := &attempt.State{
		ID: j.ID, Kind: j.Kind, Queue: sh.gate.Name, Schedule: j.Schedule,
		Number: number(j.Record), Token: t.token, ScheduledAt: j.scheduledAt(), Fence: fence,
		Commit: func(ctx context.Context, progress json.RawMessage, writes []store.Write) (int64, error) {
			if writes = append(slices.Clip(writes), fence()); progress != nil {
				save := kv.Op{Key: sh.keys.part(t.job, progressPart), Value: progress}
				writes = append(writes, kv.Hide[store.Write](kv.Write{Verb: "save the progress of job", Name: t.job, Ops: []kv.Op{save}}))
			}
			return (*store.Store)(sh.s.db).Commit(ctx, writes...)
		},
	}
	state.Edit(func(n *attempt.Notes) { n.Progress = j.progress })
	return state
}

// number is that of the attempt that is running.
func number(r dispatch.Record) int { return int(r.Failures+r.Lost) + 1 }

// record stores a job's new state under the fence. It keeps trying until etcd
// answers or the shift ends.
func (sh *shift) record(t *task, j *storedJob, staged []store.Write, also ...kv.Op) error {
	own := sh.fenceOf(t, j.Revision)
	own.Verb, own.Ops = "record the state of job", append(also, kv.Op{Key: t.key, Value: j.Encode()})
	_, err := sh.s.conclude(telemetry.Resume(sh.ctx, t.trace), j, append([]kv.Write{own}, kv.RevealAll(staged)...)...)
	if err != nil {
		sh.log.Debug("job's state not recorded", zap.String("job", j.ID), zap.Int64("token", t.token), zap.Error(err))
	}
	return err
}
