package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

const longestHandoff = 366 * 24 * time.Hour

// FinishLater hands the attempt's outcome to whoever has the token: see [Finish]. Pass the token on, and return nil. The job is then
// [Waiting], and holds no slot. If nobody finishes it within that time, the attempt has failed, and the next calls the handler again.
//
// The token works from now on, even if the handler has not returned, or fails. It stops working when a later attempt gets another. It
// is a secret. The result that such a handler returns is dropped, and it can stage no writes.
func (a *Attempt) FinishLater(ctx context.Context, within time.Duration) (token string, _ error) {
	call := a.call()
	err := check.Between("its time", within, time.Millisecond, longestHandoff)
	if call.Run != nil {
		err = check.Refuse("it is a workflow's run, which waits for a signal instead")
	}
	if err == nil {
		token, err = call.Committer.HandOff(ctx, within)
	}
	if err != nil {
		return "", fmt.Errorf("finish job %q later: %w", call.ID, err)
	}
	call.Edit(func(o *handler.Output) { o.HandedOff = true })
	return token, nil
}

// Finish has the attempt with a token from [Attempt.FinishLater] succeed, with a result. A worker of its kind then records that, without
// calling the handler. The first outcome stands, so the call is safe to repeat.
//
// It fails with [store.ErrNotFound] for a token that is not the job's latest, and with [ErrState] after the deadline or a cancel.
func Finish[R any](ctx context.Context, s *Scheduler, token string, result R) error {
	data, err := handler.EncodeOutput("the result", result, payload.MaxSize)
	if string(data) == "null" {
		data = nil
	}
	return s.finish(ctx, token, engine.Finish{Result: data}, err)
}

// Fail is [Finish] for an attempt that has failed. The job is retried, unless that was its last attempt or the cause is [Permanent].
func Fail(ctx context.Context, s *Scheduler, token string, cause error) error {
	cause = cmp.Or(cause, errUnexplained)
	retry := handler.AsRetryError(cause)
	return s.finish(ctx, token, engine.Finish{Failure: cmp.Or(cause.Error(), errUnexplained.Error()), Permanent: retry != nil && retry.Permanent}, nil)
}

func (s *Scheduler) finish(ctx context.Context, token string, f engine.Finish, err error) error {
	if err == nil {
		err = kv.Reveal(s).Finish(ctx, token, f)
	}
	if err != nil {
		return fmt.Errorf("finish a job: %w", err)
	}
	return nil
}
