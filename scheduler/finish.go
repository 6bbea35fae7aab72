package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/attempt"
	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

const (
	defaultMaxAttempts = 20
	defaultBackoff     = time.Second
	defaultMaxBackoff  = time.Hour
)

// An ending is how an attempt ended, as metrics name it.
type ending string

const (
	succeeded  ending = "succeeded"
	retried    ending = "retried"
	failed     ending = "failed" // for good
	handedBack ending = "handed_back"
	fenced     ending = "fenced"
	lost       ending = "lost"
)

// finish records the end of an attempt.
func (sh *shift) finish(r *run) ending {
	t, j, policy, err, cause := r.task, &r.job, r.policy, r.err, r.cause
	j.Worker = ""
	if err == nil {
		if err = sh.succeed(t, j, r.notes); err == nil {
			return succeeded
		} else if sh.over(err) {
			return fenced
		}
		err, cause = fmt.Errorf("the staged writes were refused: %w", err), nil
	}
	switch steer := attempt.SteerOf(err); {
	case steer != nil && steer.Snooze:
		j.RetryIn(steer.After, sh.s.now())
		return sh.handBack(t, j)
	case steer == nil && errors.Is(cause, ErrStopping):
		return sh.handBack(t, j)
	case errors.Is(cause, ErrTimeout) && !errors.Is(err, ErrTimeout):
		err = fmt.Errorf("%w after %v: %w", ErrTimeout, policy.timeout, err)
	}
	return sh.fail(t, j, policy, err)
}

func (sh *shift) succeed(t *task, j *storedJob, notes attempt.Notes) error {
	j.State, j.Finished = dispatch.Succeeded, sh.s.now()
	if notes.Result == nil {
		return sh.record(t, j, notes.Staged)
	}
	j.result = notes.Result
	return sh.record(t, j, notes.Staged, kv.Op{Key: sh.keys.part(j.ID, resultPart), Value: notes.Result})
}

func (sh *shift) fail(t *task, j *storedJob, policy policy, err error) ending {
	now, steer := sh.s.now(), attempt.SteerOf(err)
	j.addError(storedError{Attempt: number(&j.Record), At: now, Node: sh.s.db.Process().Node, Text: err.Error()})
	j.State, j.Finished, j.result = dispatch.Pending, 0, nil // it may have tried to succeed
	switch j.Failures++; {
	case int(j.Failures) >= cmp.Or(policy.maxAttempts, defaultMaxAttempts) || steer != nil && steer.Final:
		j.State, j.Finished = dispatch.Failed, now
	case steer != nil:
		j.RetryIn(steer.After, now)
	default:
		first := cmp.Or(policy.backoff, defaultBackoff)
		j.RetryIn(backoff.Delay(int(j.Failures), first, cmp.Or(policy.maxBackoff, max(first, defaultMaxBackoff))), now)
	}
	if !sh.mustRecord(t, j) {
		return fenced
	}
	sh.log.Warn("attempt failed", zap.String("job", j.ID), zap.String("kind", j.Kind), zap.Int64("token", t.token),
		zap.Int32("failures", j.Failures), zap.Bool("final", j.State == dispatch.Failed), zap.Error(err))
	if j.State == dispatch.Failed {
		return failed
	}
	return retried
}

// handBack returns a job to the queue without using up an attempt.
func (sh *shift) handBack(t *task, j *storedJob) ending {
	if j.State, j.Worker = dispatch.Pending, ""; !sh.mustRecord(t, j) {
		return fenced
	}
	return handedBack
}

// mustRecord reports whether it recorded the state. If it cannot, while the job is
// still this worker's, it ends the shift: the leader would otherwise wait for ever.
func (sh *shift) mustRecord(t *task, j *storedJob) bool {
	err := sh.record(t, j, nil)
	if err != nil && !sh.over(err) {
		sh.end(fmt.Errorf("%w: %w", kv.ErrFenced, err))
	}
	return err == nil
}

// over reports whether an error from record shows that the attempt is over: its
// own fence failed, perhaps because an earlier try had applied.
func (sh *shift) over(err error) bool {
	refusal, refused := errors.AsType[*kv.Refusal](err)
	return sh.ctx.Err() != nil || refused && refusal.Index == 0
}
