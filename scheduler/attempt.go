package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// An Attempt is one run of a handler for a job. It is safe for concurrent use.
type Attempt struct{ opaqueCall }

type opaqueCall = kv.Opaque[*handler.Call]

func (a *Attempt) call() *handler.Call { return kv.Reveal(*a) }

// ID is the job's id, which is the same for every attempt.
func (a *Attempt) ID() string { return a.call().ID }

// Kind is the name of the job's kind.
func (a *Attempt) Kind() string { return a.call().Kind }

// RawArgs is the job's arguments as JSON, for a [Middleware]. Do not change them.
func (a *Attempt) RawArgs() json.RawMessage { return a.call().Args }

// Queue is the name of the job's queue.
func (a *Attempt) Queue() string { return a.call().Queue }

// Schedule is the name of the schedule that made the job, or empty.
func (a *Attempt) Schedule() string { return a.call().Schedule }

// Tenant is the name of the job's tenant, or empty.
func (a *Attempt) Tenant() string { return a.call().Tenant }

// Batch is the name of the batch that the job is a member of, or empty. A job with that [Options.Batch]
// joins the batch, even once that is closed, if this attempt commits or stages it.
func (a *Attempt) Batch() string { return a.call().Batch }

// EndedBatch returns the batch, as it ended, whose follow-up the job is. It reports false for any other job.
func (a *Attempt) EndedBatch() (BatchInfo, bool) {
	if b := a.call().Follows; b != nil {
		return newBatchInfo(b.Queue, &schema.Batch{Name: b.Name, BatchRecord: b.BatchRecord}, 0), true
	}
	return BatchInfo{}, false
}

// Number is 1 for the first attempt, and counts those that failed or were lost.
func (a *Attempt) Number() int { return a.call().Number }

// ScheduledAt is when the job was first due. For a schedule's job it is the
// tick's instant, without jitter.
func (a *Attempt) ScheduledAt() time.Time { return a.call().ScheduledAt }

// Token is larger than that of any earlier attempt at this job. Have an outside
// system keep the largest that it has seen for the job, and refuse smaller ones.
func (a *Attempt) Token() int64 { return a.call().Token }

// Labels is the job's, with those that its handlers have added.
func (a *Attempt) Labels() Labels { return label.Map[Labels](a.call().AllLabels()) }

// AddLabel gives the job one more label, or another value for one. It commits at once, under the fence. Lists find the
// job by that label once the attempt has ended.
func (a *Attempt) AddLabel(ctx context.Context, name, value string) error {
	return a.call().AddLabel(ctx, name, value)
}

// Logger writes to the job's own log, from the level info up: see [JobRef.Log]. Unless payloads are encrypted, it also writes to the store's logger, with the
// job's queue, kind, id, attempt and tenant. Logger and [Attempt.Slog] write to the same places, whichever of the two kinds of
// logger the store was given.
func (a *Attempt) Logger() *zap.Logger { return a.call().Logger("") }

// Slog is [Attempt.Logger] for code that uses log/slog.
func (a *Attempt) Slog() *slog.Logger { return a.call().Slog("") }

// LogWriter adds lines of text to the job's own log alone, as those of a command's standard error.
func (a *Attempt) LogWriter() io.Writer { return logWriter{call: a.call()} }

type logWriter struct{ call *handler.Call }

func (w logWriter) Write(text []byte) (int, error) {
	w.call.WriteLog(text)
	return len(text), nil
}

// Fence is a guard that holds only while the job is this attempt's.
func (a *Attempt) Fence() store.Write { return a.call().Committer.Fence() }

// Commit is [store.Store.Commit] under the attempt's fence. The writes stay even
// if the attempt then fails.
func (a *Attempt) Commit(ctx context.Context, writes ...store.Write) (revision int64, err error) {
	return a.call().Committer.Commit(ctx, nil, writes)
}

// OnSuccess stages writes to commit together with the job's success. If one of
// them is refused, none applies, and the attempt is recorded as failed with that
// cause. The job's own record takes two of the commit's guards and operations.
func (a *Attempt) OnSuccess(writes ...store.Write) {
	a.call().Edit(func(o *handler.Output) { o.Staged = append(o.Staged, writes...) })
}

// SetResult sets what is stored with the job if this attempt succeeds: at most
// 16 MiB of JSON, or 64 KiB if the store has no place for large payloads.
func SetResult[R any](a *Attempt, result R) error {
	data, err := handler.EncodeResult(a.call(), "the result", result)
	if err == nil {
		a.call().Edit(func(o *handler.Output) { o.Result = data })
	}
	return err
}

// SaveProgress stores at most 64 KiB of JSON for later attempts to read. It
// commits at once, under the fence, together with any further writes.
func SaveProgress[P any](ctx context.Context, a *Attempt, progress P, with ...store.Write) error {
	data, err := handler.EncodeOutput("the progress", progress, payload.MaxOutput)
	if err != nil {
		return err
	}
	_, err = a.call().Committer.Commit(ctx, data, with)
	if err == nil {
		a.call().Edit(func(o *handler.Output) { o.Progress = data })
	}
	return err
}

// Progress returns what [SaveProgress] last stored for the job, or the zero P.
func Progress[P any](a *Attempt) (progress P, err error) {
	if data := a.call().Output().Progress; data != nil {
		err = lossless.Unmarshal(data, &progress)
		if err != nil {
			err = fmt.Errorf("the progress does not decode: %w", err)
		}
	}
	return progress, err
}
