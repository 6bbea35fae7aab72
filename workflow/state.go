package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// SetState publishes a value of up to 64 KiB of JSON, for [GetState]. One that cannot be stored fails the run.
//
// It is no step, and can be called inside one. The value is saved with the next step that is recorded, or when the run waits or ends. A
// step that has run for a tenth of a second is recorded as begun. Values that the function sets again on its way past recorded steps are left out.
func SetState[S any](ctx context.Context, run *Run, state S) {
	data, err := handler.EncodeOutput("the state", state, payload.MaxOutput)
	if err != nil {
		_ = run.inner().Refuse(err) // the next step reports it
		return
	}
	run.inner().SetState(ctx, data)
}

// GetState reads what a run has last published, or the zero S. It needs no worker, and works after the run has ended.
func GetState[S any](ctx context.Context, run scheduler.JobRef) (state S, _ error) {
	info, err := run.Get(payload.WithoutBlobs(ctx))
	switch {
	case err != nil:
		return state, err
	case info.Trimmed:
		return state, fmt.Errorf("the state of run %q is %w: retention has deleted it", run.ID, store.ErrNotFound)
	case info.Progress == nil && info.Omitted != nil && !errors.Is(info.Omitted, payload.ErrLeftOut):
		return state, wrap("read the state of", run, info.Omitted)
	}
	state, err = steps.Decode[S](info.Progress)
	return state, wrap("read the state of", run, err)
}

// WatchState yields a run's state, and then each later one, until the run has an outcome. It can pass over one that was soon replaced.
// It sits out outages of etcd. An error ends it.
func WatchState[S any](ctx context.Context, run scheduler.JobRef) iter.Seq2[S, error] {
	return func(yield func(S, error) bool) {
		var state S
		var undecodable error
		q, err := open(run)
		if err == nil {
			err = q.Follow(ctx, run.ID, engine.Cursor{After: engine.NoChunks}, func(u engine.Update) bool {
				if u.Progress == nil {
					return true
				}
				state, undecodable = steps.Decode[S](u.Progress)
				return undecodable == nil && yield(state, nil)
			})
		}
		if err := cmp.Or(err, undecodable); err != nil {
			yield(state, wrap("watch the state of", run, err))
		}
	}
}
