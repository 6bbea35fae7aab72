package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// run is the one way in which an attempt starts. It calls the handler if it may, and always
// leads to finish. It runs on a goroutine of its own, which the worker's attemptSet owns.
func (a *attempt) run() {
	growStack()
	w := a.session.worker
	a.batch = a.job.Batch
	a.reruns = a.job.Reruns
	a.tenant = a.job.Tenant
	a.waitForTime()
	h := w.Registry.handler(a.job.Kind)
	if h == nil || a.forgotten || a.ctx.Err() != nil {
		a.finish(result{})
		return
	}
	a.handoff.Store(a.job.Handoff)
	if a.handoffIsOver() {
		a.endHandoff(h)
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
	in, err := a.open()
	if err != nil && !errors.Is(err, kv.ErrCorrupt) {
		a.finish(result{wait: lackDelay, err: err})
		return
	}
	a.callHandler(h, in, cmp.Or(a.job.WorkErr, err))
}

// An input is the content that a handler starts with.
type input struct{ args, progress json.RawMessage }

// open comes once the attempt has its slot, so that large arguments take memory only for the jobs that run.
func (a *attempt) open() (input, error) {
	o := a.session.worker.payloads.Opener(a.ctx, a.tenant)
	in := input{args: o.Value(a.job.Work.Args), progress: o.Value(a.job.Progress)}
	return in, o.Err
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

// callHandler fails the attempt instead if its input is corrupt.
func (a *attempt) callHandler(h *Handler, in input, corrupt error) {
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
	call := a.newCall(in)

	// The end is deferred, because a handler may leave by runtime.Goexit.
	err := handler.ErrExited
	defer func() {
		a.inHandler.Store(false)
		a.returned = time.Now()
		metrics.HandlerRan(ctx, w.queue.Name, j.Kind, late, a.returned.Sub(a.began))
		a.logSaver.end()
		a.streamSaver.end()
		call.EndLog()
		if unsaved := call.FlushStream(a.session.ctx); err == nil {
			err = unsaved
		}
		a.job.Stream = call.Stream.Head()
		a.finish(result{called: true, err: err, cause: context.Cause(ctx), output: call.Output()})
	}()
	a.inHandler.Store(true)
	if a.ctx.Err() != nil {
		w.attempts.changed.Raise() // a stop that has just counted the handlers must count again
	}
	if corrupt != nil {
		err = corrupt
		a.isErased = errors.Is(corrupt, payload.ErrErased)
		return
	}
	err = callback.Catch(func() error { return h.Run(ctx, call, in.args) })
}

func (a *attempt) newCall(in input) *handler.Call {
	j := &a.job
	call := &handler.Call{
		Args:        in.args,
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
		Seed:        a.session.worker.queue.SeedOf(j),
		ScheduledAt: j.ScheduledAt().Time(),
		Committer:   a,
		IsPrivate:   a.session.worker.payloads.Encrypts(),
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
		o.Progress = in.progress
		o.Added = j.Added
		o.Log = schema.AttemptLog{Attempt: call.Number, Token: call.Token, Node: a.session.worker.node()}
	})
	a.logSaver.attempt = a
	a.logSaver.call = call
	call.Logged = a.logSaver.added
	a.streamSaver.attempt = a
	a.streamSaver.call = call
	a.streamSaver.isStream = true
	call.Stream.Written = a.streamSaver.added
	call.Stream.Resume(j.Stream)
	call.Stream.Begin(call.Source(), 0)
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
