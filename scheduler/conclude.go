package scheduler

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
)

// followUp returns the job that j's state calls for, if any, and the option that named it.
func (j *storedJob) followUp() (next *template, option string) {
	switch j.State {
	case dispatch.Failed:
		return j.body.OnFailure, "OnFailure"
	case dispatch.Cancelled:
		return j.body.OnCancel, "OnCancel"
	}
	return nil, ""
}

// conclude records j's new state together with its follow-up. commit must store j as it is
// at the time of the call, and append the writes that it is given.
//
// A follow-up never stands in the way of an outcome. If it is refused, the outcome is
// recorded without it, and the job's errors say why.
func (s *Scheduler) conclude(j *storedJob, commit func(also ...kv.Write) (int64, error)) (int64, error) {
	next, option := j.followUp()
	if next == nil {
		return commit()
	}
	k := keysOf(s.db, next.Queue)
	enqueue := k.create(next.instance(s.now()), next.encode(), k.gate.Ensure())
	revision, err := commit(enqueue)
	refusal, refused := errors.AsType[*kv.Refusal](err)
	itsFault := refused && refusal.Write == enqueue.String() || errors.Is(err, check.ErrTooLarge)
	if !itsFault {
		return revision, err
	}

	why := fmt.Sprintf("its %s job was not enqueued in queue %q: %v", option, next.Queue, err)
	attempt := max(number(&j.Record)-1, 1)
	j.addError(storedError{Attempt: attempt, At: j.Finished, Node: s.db.Process().Node, Text: why})
	revision, err = commit()
	if err == nil {
		s.db.Process().Log.Warn("a follow-up was not enqueued: give it an id that is free, or none", zap.String("job", j.ID), zap.String("why", why))
	}
	return revision, err
}
