package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/payload"
)

// Emit adds a chunk of up to 64 KiB of JSON to the job's stream, for [Follow]. Chunks are stored some at a time, under the attempt's
// fence, within a tenth of a second and before the attempt's outcome. Emit waits only while 256 KiB are unsaved. It fails once ctx has ended.
//
// A stream keeps at least its last 4 MiB, for as long as its job is kept.
func Emit[T any](ctx context.Context, a *Attempt, chunk T) error {
	data, err := handler.EncodeOutput("the chunk", chunk, payload.MaxOutput)
	if err != nil {
		return err
	}
	return a.call().Emit(ctx, a.call().Source(), data)
}

// A Chunk is one entry of the stream of a job or a run.
type Chunk[T any] struct {
	// Number counts from 1. Where it jumps, older chunks are no longer kept.
	Number int64
	// Step is empty but in a run. Attempt is the number of that at the step, or else at the job.
	Step    string
	Attempt int
	Value   T
	// DropFrom, unless it is zero, says that this is no chunk: the step or the job starts again. Drop its chunks from that number on.
	// Without a Step, drop those of all steps. With the Number 0 as well, the whole stream starts again: etcd has been restored, or a later job has the id.
	DropFrom int64
}

// Follow yields the chunks of a job or a run that come after a number, or all for zero, until it has an outcome. It needs no
// worker, and sits out outages of etcd. An error ends it.
func Follow[T any](ctx context.Context, job JobRef, after int64) iter.Seq2[Chunk[T], error] {
	return func(yield func(Chunk[T], error) bool) {
		var undecodable error
		wantsMore := true
		err := cmp.Or(job.check(), check.Between("the number to start after", after, 0, engine.NoChunks-1))
		if err == nil {
			err = job.queue.engine.Follow(ctx, job.ID, engine.Cursor{After: after}, func(u engine.Update) bool {
				for _, stored := range u.Chunks {
					c := Chunk[T]{Number: stored.Number, Step: stored.Step, Attempt: stored.Attempt, DropFrom: stored.Drop}
					if c.DropFrom == 0 {
						if err := lossless.Unmarshal(stored.Data, &c.Value); err != nil {
							undecodable = fmt.Errorf("chunk %d does not decode: %w", c.Number, err)
							return false
						}
					}
					wantsMore = yield(c, nil)
					if !wantsMore {
						return false
					}
				}
				return true
			})
		}
		if err := cmp.Or(err, undecodable); err != nil && wantsMore {
			yield(Chunk[T]{}, job.wrap("follow", err))
		}
	}
}
