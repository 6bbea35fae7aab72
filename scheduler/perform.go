package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/attempt"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/store"
)

// A run is a task whose job has been read.
type run struct {
	*task
	job     storedJob
	policy  policy
	span    context.Context // of the handler
	endSpan func(failed bool)

	// What the handler came to, and why its context had ended, if it had.
	notes      attempt.Notes
	err, cause error
}

// perform runs the handler, and sees that its end is recorded and its task retired.
func (sh *shift) perform(r *run) {
	growStack()
	j := &r.job
	if due := j.Due(); due != 0 {
		time.Sleep(min(due.Sub(sh.s.now()), sh.s.ahead())) // any more is a difference of clocks
	}
	h, handled := sh.s.handler(j.Kind)
	if !handled || r.ctx.Err() != nil || !sh.takeTurn(r) {
		sh.handBack(r.task, j)
		sh.retire(r.task)
		return
	}
	metrics, began := sh.s.db.Process().Telemetry, time.Now()
	late := sh.s.now().Sub(cmp.Or(j.Due(), j.Enqueued))
	r.span, r.endSpan = metrics.StartAttempt(r.ctx, j.Trace, sh.gate.Name, j.Kind, j.ID, number(&j.Record))
	ctx, state := r.span, sh.newAttempt(r.task, j)
	if r.policy, r.trace = j.body.policy(&h.options), telemetry.Carry(ctx); r.policy.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.policy.timeout, ErrTimeout)
		defer cancel()
	}
	r.err = errExited
	defer func() {
		r.handling.Store(false)
		metrics.HandlerRan(ctx, sh.gate.Name, j.Kind, late, time.Since(began))
		r.notes, r.cause = state.Notes(), context.Cause(ctx)
		j.progress = r.notes.Progress
		if r.err == nil && r.notes.Staged == nil && r.notes.Result == nil {
			sh.gather(r)
		} else {
			sh.ended(r, sh.finish(r))
		}
	}()
	if r.handling.Store(true); r.ctx.Err() != nil {
		sh.idle.Raise() // a stop that has just looked must look again
	}
	if j.broken != nil {
		r.err = j.broken
		return
	}
	r.err = h.call(ctx, sh.s.cfg.Middleware, new(kv.Hide[Attempt](state)), j.body.Args)
}

// growStack has a new goroutine's stack grow in one step, while there is next to nothing
// on it to move. Decoding the arguments would have it grow twice, at a tenth of all that
// a short job costs this process.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	runtime.KeepAlive(&room)
}

var errExited = errors.New("the handler's goroutine exited")

// ended follows the recording of a run's end.
func (sh *shift) ended(r *run, how ending) {
	sh.s.db.Process().Telemetry.AttemptEnded(r.span, sh.gate.Name, r.job.Kind, string(how))
	r.endSpan(how != succeeded && how != handedBack)
	sh.retire(r.task)
}

func (sh *shift) newAttempt(t *task, j *storedJob) *attempt.State {
	fence := func() store.Write { return kv.Hide[store.Write](sh.fenceOf(t, t.token)) }
	state := &attempt.State{
		ID: j.ID, Kind: j.Kind, Queue: sh.gate.Name, Schedule: j.Schedule,
		Number: number(&j.Record), Token: t.token, ScheduledAt: j.scheduledAt(), Fence: fence,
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
func number(r *dispatch.Record) int { return int(r.Failures+r.Lost) + 1 }
