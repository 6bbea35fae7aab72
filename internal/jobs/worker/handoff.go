package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

var errFinished = fmt.Errorf("%w: the token of an earlier attempt has just finished it", schema.ErrState)

// HandOff implements [handler.Committer].
func (a *attempt) HandOff(ctx context.Context, within time.Duration) (string, error) {
	w := a.session.worker
	next, token := schema.NewHandoff(w.queue.Name, a.id.job, w.now().Add(within))
	revision, err := w.DB.Committer().Commit(ctx, a.writes().HandOff(a.handoff.Load(), &next))
	if errors.Is(err, kv.ErrConflict) {
		return "", errFinished
	}
	if err != nil {
		return "", err
	}
	next.Revision = revision
	a.handoff.Store(&next)
	return token, nil
}

// handoffIsOver reports whether the job's hand-off has an outcome, or has run out of time. A job that a person has made due before that runs again.
func (a *attempt) handoffIsOver() bool {
	h := a.job.Handoff
	isLate := h.Is(schema.HandoffAwaited) && h.Deadline <= max(a.session.worker.now(), a.job.Started, a.job.Due())
	return isLate || h.Is(schema.HandoffFinished)
}

// endHandoff makes an attempt that calls no handler.
func (a *attempt) endHandoff(h *Handler) {
	w := a.session.worker
	j := &a.job
	a.began = time.Now()
	a.returned = a.began
	a.spanCtx, a.endSpan = w.DB.Process().Telemetry.StartAttempt(a.ctx, j.Trace, w.queue.Name, j.Kind, j.ID, j.AttemptNumber())
	a.policy = h.Policy.ForJob(&j.Work)
	a.finish(result{called: true, endsHandoff: true, output: handler.Output{Progress: j.Progress, Added: j.Added}})
}

var (
	errFailedOutside = errors.New("whoever had its token has reported a failure")
	errHasOutput     = errors.New("it has called FinishLater, so its attempt has no success for staged writes to go with: use Commit")
)

// decideHandoff reports false if the job's hand-off has no say. An outcome from outside stands, whatever the handler has done since.
func (a *attempt) decideHandoff(r result, s *payload.Sealer, now stamp.Time) (d decision, ok bool) {
	writes := a.writes()
	h := a.job.Handoff
	next := schema.HandoffRecorded
	switch {
	case !r.called:
		return d, false
	case h.Is(schema.HandoffFinished) && h.Error == "":
		d = decision{ending: succeeded, change: writes.Succeed(a.job, h.Result, now)}
	case h.Is(schema.HandoffFinished) && h.Permanent:
		d = a.decideFailure(&handler.RetryError{Err: errFailedOutside, Permanent: true}, h.Error, now)
	case h.Is(schema.HandoffFinished):
		d = a.decideFailure(errFailedOutside, h.Error, now)
	case r.endsHandoff:
		next = schema.HandoffLapsed
		late := fmt.Errorf("nobody has finished it by its deadline, %s", h.Deadline.Time().Format(time.RFC3339))
		d = a.decideFailure(late, schema.SealError(s, a.tenant, late.Error()), now)
	case r.err != nil || !r.output.HandedOff:
		return d, false
	case len(r.output.Staged) > 0:
		next = schema.HandoffLapsed
		d = a.decideFailure(&handler.RetryError{Err: errHasOutput, Permanent: true}, schema.SealError(s, a.tenant, errHasOutput.Error()), now)
	default:
		return decision{ending: parked, change: writes.AwaitHandoff(a.job, now)}, true
	}
	d.change = d.change.With(a.session.worker.queue.MoveHandoff(a.job.ID, h, next))
	return d, true
}
