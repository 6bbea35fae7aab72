package worker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/telemetry"
)

// A result is what came of running an attempt.
type result struct {
	called bool          // the handler was called; if not, the job is handed back
	wait   time.Duration // before such a job may start again
	err    error         // what the handler returned
	cause  error         // why its context had ended by then, if it had
	output handler.Output
	// endsHandoff says that there was no call, since the outcome comes from outside.
	endsHandoff bool
}

// An ending is how an attempt ended, as metrics name it.
type ending string

const (
	succeeded  ending = "succeeded"
	retried    ending = "retried"
	failed     ending = "failed" // for good
	handedBack ending = "handed_back"
	expired    ending = "expired"
	parked     ending = "parked"
	blocked    ending = "blocked" // a run that lacks the code to go on
	undone     ending = "undone"  // a run whose undo steps are over
	fenced     ending = "fenced"
)

// A decision is what to record for a result.
type decision struct {
	ending ending
	change schema.Change
	staged []kv.Write // to commit with a success
	err    error      // of a failed attempt
}

// lackDelay is how long a job waits after its worker could not read it, or could not store what came of it.
const lackDelay = time.Second

// finish is the one way in which an attempt finishes. It records the result, and ends the attempt.
func (a *attempt) finish(r result) {
	if a.hasSlot {
		w := a.session.worker
		w.pool.slots.release(&w.slotUser)
	}
	if a.inLine {
		a.session.line.release(a)
	}
	if r.called {
		a.job.Progress = r.output.Progress
		a.job.Added = r.output.Added
		a.job.Needs |= r.output.Needs
	}
	if r.output.Log.Lines() > 0 {
		a.log = new(r.output.Log)
		a.job.CountLog(a.log)
	}
	if h := a.handoff.Load(); h != nil {
		a.job.Handoff = h
	}
	hasOutput := r.output.Run != nil || r.output.Result != nil || len(r.output.Staged) > 0 || a.log != nil || a.job.Handoff != nil
	if r.called && r.err == nil && !hasOutput {
		change := a.writes().Succeed(a.job, nil, a.session.worker.now())
		if change.OnlyRecord() {
			a.session.successes.add(a, change.Write)
			return
		}
	}
	a.record(r)
}

// decide chooses the job's transition. Its only I/O is the sealer's.
func (a *attempt) decide(r result, s *payload.Sealer) decision {
	writes := a.writes()
	now := a.session.worker.now()
	retry := handler.AsRetryError(r.err)
	if d, ok := a.decideHandoff(r, s, now); ok {
		return d
	}
	if awaited := s.Keeper().Awaited(r.err); awaited != 0 && retry == nil {
		a.job.Needs |= awaited
		return decision{ending: handedBack, change: writes.Snooze(a.job, lackDelay, now)}
	}
	if run := r.output.Run; run != nil {
		if d, ok := a.decideRun(run, s, now); ok {
			return d
		}
	}
	if r.called && r.err == nil {
		change := writes.Succeed(a.job, s.Value(a.tenant, "the result", r.output.Result, payload.MaxOutput), now)
		return decision{ending: succeeded, change: change, staged: kv.RevealAll(r.output.Staged)}
	}
	switch {
	case errors.Is(r.err, handler.ErrExpired):
		return decision{ending: expired, change: writes.Expire(a.job, now)}
	case r.wait > 0:
		return decision{ending: handedBack, change: writes.Snooze(a.job, r.wait, now)}
	case retry != nil && retry.Snooze:
		return decision{ending: handedBack, change: writes.Snooze(a.job, retry.After, now)}
	case !r.called, retry == nil && errors.Is(r.cause, ErrStopping):
		return decision{ending: handedBack, change: writes.HandBack(a.job)}
	}

	err := r.err
	if errors.Is(r.cause, ErrTimeout) && !errors.Is(err, ErrTimeout) {
		err = fmt.Errorf("%w after %v: %w", ErrTimeout, a.policy.Timeout, err)
	}
	if a.isErased {
		// The error is not encrypted, which would give the tenant a new key.
		return decision{ending: failed, change: writes.Fail(a.job, payload.ErrErased.Error(), now), err: err}
	}
	return a.decideFailure(err, schema.SealError(s, a.tenant, err.Error()), now)
}

// decideFailure is for an attempt that has failed. why is its error as it is stored.
func (a *attempt) decideFailure(err error, why string, now stamp.Time) decision {
	writes := a.writes()
	retry := handler.AsRetryError(err)
	failures := int(a.job.Failures) + 1
	if a.policy.Exhausted(failures) || retry != nil && retry.Permanent {
		return decision{ending: failed, change: writes.Fail(a.job, why, now), err: err}
	}
	wait := a.policy.Delay(failures)
	if retry == nil || retry.AtLeast && retry.After == 0 {
		return decision{ending: retried, change: writes.BackOff(a.job, why, wait, now), err: err}
	}
	if !retry.AtLeast || retry.After > wait {
		wait = retry.After
	}
	return decision{ending: retried, change: writes.Retry(a.job, why, wait, now), err: err}
}

// recountAfter is how many signals a run receives before those stop counting towards its limit.
const recountAfter = 50

// decideRun reports false if the handler of a workflow leaves the decision to its error.
func (a *attempt) decideRun(run *handler.RunOutput, s *payload.Sealer, now stamp.Time) (_ decision, ok bool) {
	writes := a.writes()
	if run.Size != nil {
		a.job.SetRunSize(*run.Size)
	}
	if run.Blocked != "" {
		return decision{ending: blocked, change: writes.Block(a.job, run.Blocked, now)}, true
	}
	a.job.Unblock()
	switch {
	case run.Become:
		return decision{ending: handedBack, change: writes.BecomeRun(a.job)}, true
	case run.ParkUntil != 0:
		change := writes.Park(a.job, run.ParkUntil, run.AwaitsChild, now)
		if in := run.Inbox; in != nil && in.Counted-len(in.Signals) >= recountAfter {
			change = writes.Recounted(change, len(in.Signals))
		}
		return decision{ending: parked, change: change}, true
	case run.Continue != nil:
		args := s.Value(a.tenant, "Args", run.Continue, payload.MaxInput)
		j := a.job
		j.Needs |= payload.NeedsOf(args)
		unread := len(cmp.Or(run.Inbox, &schema.Inbox{}).Signals)
		return decision{ending: parked, change: writes.Continue(j, args, unread, now)}, true
	case run.End != nil && run.End.Why != "":
		end := *run.End
		end.Why = schema.SealError(s, a.tenant, end.Why)
		return decision{ending: failed, change: writes.EndRun(a.job, end, now), err: errors.New(run.End.Why)}, true
	case run.End != nil:
		return decision{ending: undone, change: writes.EndRun(a.job, *run.End, now)}, true
	}
	return decision{}, false
}

// record commits what follows from a result, and ends the attempt.
func (a *attempt) record(r result) {
	w := a.session.worker
	var d decision
	var unsealed error
	looks := 0
	err := payload.Patiently(a.session.ctx, func() error {
		s := w.payloads.Sealer(a.session.ctx)
		if r.called {
			a.job.Needs |= s.Needs()
		}
		d = a.decide(r, s)
		change := a.withLog(d.change, s)
		unsealed = s.Err
		if s.Err != nil {
			return s.Err
		}
		err := a.commitChange(change, append(s.Basis, a.premises(r, d, looks)...), d.staged)
		if errors.Is(err, errPremise) {
			looks++
			return cmp.Or(a.lookAgain(r), err)
		}
		return err
	})
	switch {
	case err == nil:
		a.recorded(d.ending, d.err)
	case a.isOver(err):
		a.recorded(fenced, nil)
	case w.payloads.Awaited(err) != 0:
		a.log = nil // it may be what cannot be sealed
		a.record(result{wait: lackDelay, err: err})
	case unsealed != nil && d.err == nil && r.called && r.err == nil:
		a.record(result{called: true, err: fmt.Errorf("what it has returned was not stored: %w", err)})
	case d.ending == succeeded:
		a.record(result{called: true, err: fmt.Errorf("the staged writes were refused: %w", err)})
	default:
		// The job still names this worker, so the leader would wait for it for ever.
		a.session.end(err)
		a.recorded(fenced, nil)
	}
}

// errPremise has the decision made again.
var errPremise = fmt.Errorf("a signal or an outcome has come since: %w", kv.ErrOutdated)

// premises is the guards on what others can write without changing the job's record. A run's outcome counts its unread signals, but
// does not wait for a lull in those: its leader counts any more.
func (a *attempt) premises(r result, d decision, looks int) (guards []kv.Guard) {
	const maxLooks = 2
	q := a.session.worker.queue
	if a.job.Handoff != nil && r.called {
		guards = append(guards, q.HandoffUnchanged(a.job.ID, a.job.Handoff).Or(errPremise))
	}
	mayEnd := d.ending == succeeded || d.ending == failed || d.ending == undone
	if run := r.output.Run; run != nil && run.Inbox != nil && mayEnd && looks < maxLooks {
		guards = append(guards, q.NoSignalSince(a.job.ID, run.Inbox.Revision).Or(errPremise))
	}
	return guards
}

// lookAgain reads those anew.
func (a *attempt) lookAgain(r result) error {
	w := a.session.worker
	if run := r.output.Run; run != nil && run.Inbox != nil {
		inbox, err := w.queue.ReadInbox(a.session.ctx, w.DB.Reader(), a.job.ID)
		if err == nil {
			run.Inbox = &inbox
			run.Size = new(run.Size.With(&inbox, a.job.Run))
		}
		return err
	}
	stored, err := w.queue.LoadJob(a.session.ctx, w.DB.Reader(), a.job.ID)
	if kv.Transient(err) {
		return err
	}
	a.job.Handoff = cmp.Or(stored.Handoff, &schema.Handoff{})
	return nil
}

// commitChange keeps trying until etcd answers or the session ends.
func (a *attempt) commitChange(change schema.Change, basis []kv.Guard, staged []kv.Write) error {
	w := a.session.worker
	var trace string
	if a.spanCtx != nil {
		trace = telemetry.Carry(a.spanCtx) // staged jobs carry on the handler's trace
	}
	ctx := telemetry.Resume(a.session.ctx, trace)
	_, err := change.Commit(w.log, func(writes ...kv.Write) (int64, error) {
		writes[0].Basis = basis
		return w.DB.Committer().CommitWithRetry(ctx, append(writes, staged...)...)
	})
	if err != nil {
		w.log.Debug("job's state not recorded", zap.String("job", a.id.job), zap.Int64("token", a.id.token), zap.Error(err))
	}
	return err
}

// isOver reports whether an error from commitChange shows that the attempt's own fence has
// failed, perhaps because an earlier try had applied.
func (a *attempt) isOver(err error) bool {
	refusal, refused := errors.AsType[*kv.Refusal](err)
	return a.session.ctx.Err() != nil || refused && refusal.Index == 0
}

// recorded reports how the attempt ended, and ends it. failure is the error of a failed attempt.
func (a *attempt) recorded(how ending, failure error) {
	w := a.session.worker
	if failure != nil {
		w.log.Warn("attempt failed",
			zap.String("job", a.job.ID),
			zap.String("kind", a.job.Kind),
			zap.Int64("token", a.id.token),
			zap.Int32("failures", a.job.Failures+1),
			zap.Bool("final", how == failed),
			handler.LogError(failure, w.payloads.Encrypts()))
	}
	if how == expired {
		w.DB.Process().Telemetry.Expired(a.ctx, w.queue.Name, a.job.Kind)
	}
	if a.spanCtx != nil {
		a.session.pace.add(a.began, a.returned, time.Now())
		w.DB.Process().Telemetry.AttemptEnded(a.spanCtx, w.queue.Name, a.job.Kind, string(how))
		a.endSpan(how != succeeded && how != handedBack && how != parked)
	}
	a.end()
}
