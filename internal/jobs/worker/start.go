package worker

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// run is the one way in which an attempt starts. It calls the handler if it may, and always
// leads to finish. It runs on a goroutine of its own, which the worker's attemptSet owns.
func (a *attempt) run() {
	growStack()
	w := a.session.worker
	a.batch = a.job.Batch
	a.reruns = a.job.Reruns
	a.waitForTime()
	h := w.Registry.handler(a.job.Kind)
	if h == nil || a.forgotten || a.ctx.Err() != nil {
		a.finish(result{})
		return
	}
	a.hasSlot = w.pool.slots.acquire(a.ctx, &w.slotUser)
	if !a.hasSlot {
		a.finish(result{})
		return
	}
	if !a.takeTurn() {
		var r result
		if a.ctx.Err() == nil {
			r.wait = suspectDelay
		}
		a.finish(r)
		return
	}
	if a.job.Unstarted && !a.markStarted() {
		a.finish(result{})
		return
	}
	if a.job.Expires != 0 && a.job.HasExpired(w.now()) {
		a.finish(result{err: handler.ErrExpired})
		return
	}
	a.callHandler(h)
}

// waitForTime waits out the time by which the job was assigned early. Any more than the leader may
// do that by is a difference of clocks.
func (a *attempt) waitForTime() {
	w := a.session.worker
	if start := a.assigned.Start; start != 0 {
		time.Sleep(min(start.Sub(w.now()), w.Lookahead))
	}
	if due := a.job.Due(); due != 0 {
		time.Sleep(min(due.Sub(w.now()), w.HeadStart))
	}
}

// markStarted stores that the death of this process now counts against the job.
func (a *attempt) markStarted() bool {
	_, err := a.session.worker.DB.Committer().CommitWithRetry(a.ctx, a.writes().MarkStarted())
	return err == nil
}

func (a *attempt) callHandler(h *Handler) {
	w := a.session.worker
	j := &a.job
	metrics := w.DB.Process().Telemetry
	a.began = time.Now()
	late := w.now().Sub(cmp.Or(j.Due(), j.Enqueued))
	a.spanCtx, a.endSpan = metrics.StartAttempt(a.ctx, j.Trace, w.queue.Name, j.Kind, j.ID, j.AttemptNumber())
	a.policy = h.Policy.ForJob(&j.Work)
	ctx := a.spanCtx
	if a.policy.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.policy.Timeout, ErrTimeout)
		defer cancel()
	}
	call := a.newCall()

	// The end is deferred, because a handler may leave by runtime.Goexit.
	err := handler.ErrExited
	defer func() {
		a.inHandler.Store(false)
		a.returned = time.Now()
		metrics.HandlerRan(ctx, w.queue.Name, j.Kind, late, a.returned.Sub(a.began))
		a.logSaver.end()
		call.EndLog()
		a.finish(result{called: true, err: err, cause: context.Cause(ctx), output: call.Output()})
	}()
	a.inHandler.Store(true)
	if a.ctx.Err() != nil {
		w.attempts.changed.Raise() // a stop that has just counted the handlers must count again
	}
	if j.WorkErr != nil {
		err = j.WorkErr
		return
	}
	err = callback.Catch(func() error { return h.Run(ctx, call, j.Work.Args) })
}

func (a *attempt) newCall() *handler.Call {
	j := &a.job
	call := &handler.Call{
		Args:        j.Work.Args,
		ID:          j.ID,
		Kind:        j.Kind,
		Queue:       a.session.worker.queue.Name,
		Schedule:    j.Schedule,
		Tenant:      j.Tenant,
		Labels:      j.Labels,
		Expires:     j.Expires,
		Batch:       j.Batch,
		Follows:     j.Work.Follows,
		IsUndo:      j.IsUndo(),
		Number:      j.AttemptNumber(),
		Token:       a.id.token,
		ScheduledAt: j.ScheduledAt().Time(),
		Committer:   a,
		Process:     a.session.worker.DB.Process(),
	}
	if j.Run != nil {
		call.Run = &handler.RunInput{
			RunState: *j.Run,
			Enqueued: j.Enqueued,
			Started:  j.Started,
			HeldKeys: a.session.worker.queue.HeldKeys(j),
			First:    a.hasCopy(),
		}
	}
	call.Edit(func(o *handler.Output) {
		o.Progress = j.Progress
		o.Added = j.Added
		o.Log = schema.AttemptLog{Attempt: call.Number, Token: call.Token, Node: call.Process.Node}
	})
	a.logSaver.attempt = a
	a.logSaver.call = call
	call.Logged = a.logSaver.lineAdded
	return call
}

// growStack grows a new goroutine's stack in one step, while there is next to nothing on it to
// copy. Otherwise decoding the arguments grows it twice, which is a tenth of all that a short
// job costs this process.
//
//go:noinline
func growStack() {
	var room [9 << 10]byte
	runtime.KeepAlive(&room)
}
