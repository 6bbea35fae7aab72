// Package schedulertest helps to test code that uses package scheduler: it runs
// one handler without a cluster, asserts that a job was enqueued, and has a clock
// that moves by hand. For a real etcd in a test, see package embedded.
package schedulertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// Options describe the attempt that [Run] makes up. The zero value is a first one.
type Options struct {
	// Number and Token are 1 by default.
	Number int
	Token  int64
	// Progress is the JSON that an earlier attempt saved.
	Progress json.RawMessage
	// Fenced makes the attempt's commits fail with [store.ErrFenced].
	Fenced bool
}

// A Result is what a handler did.
type Result struct {
	// Err is what it returned, or its panic.
	Err error
	// Permanent, Snoozed and Wait say how Err steers the job.
	Permanent, Snoozed bool
	Wait               time.Duration
	// Committed is the writes that it committed, and Staged those that it left for
	// its success. None was applied; [store.SubjectsOf] gives their values.
	Committed, Staged []store.Write
	// Progress and Result are the JSON that it stored.
	Progress, Result json.RawMessage
	// Chunks is the JSON that it emitted.
	Chunks []json.RawMessage
	// FinishesLater says that it has asked for a token.
	FinishesLater bool
}

// Run calls a handler once for a job, with no etcd. The arguments go through JSON,
// as they do in production. If the handler makes writes, a zero
// [scheduler.Scheduler] and collections on a nil store will do to make them.
func Run[A any](ctx context.Context, handle scheduler.Handler[A], job scheduler.Job, opts Options) Result {
	commits := &recorder{fenced: opts.Fenced}
	call := &handler.Call{
		Args:        job.Args,
		ID:          cmp.Or(job.ID, "test"),
		Kind:        job.Kind,
		Queue:       cmp.Or(job.Queue, scheduler.DefaultQueue),
		Tenant:      job.Tenant,
		Labels:      label.Of(job.Labels),
		Batch:       job.Batch,
		Number:      cmp.Or(opts.Number, 1),
		Token:       cmp.Or(opts.Token, 1),
		Seed:        schema.Seed{Given: kv.Nonce()},
		ScheduledAt: cmp.Or(job.At, time.Now()),
		Committer:   commits,
	}
	call.Edit(func(o *handler.Output) { o.Progress = opts.Progress })
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, job.Timeout, scheduler.ErrTimeout)
		defer cancel()
	}
	err := callback.Recover(func() error {
		args, err := handler.Args[A](job.Args)
		if err != nil {
			return err
		}
		return handle(ctx, new(kv.Hide[scheduler.Attempt](call)), args)
	})

	output := call.Output()
	result := Result{Err: err, Committed: commits.all(), Staged: output.Staged, Progress: output.Progress, Result: output.Result}
	_ = call.FlushStream(context.WithoutCancel(ctx)) // a fenced attempt has no chunks
	result.Chunks = commits.chunks
	result.FinishesLater = output.HandedOff
	guarded := callback.Catch(func() error { return err })
	if retry := handler.AsRetryError(guarded); retry != nil {
		result.Permanent = retry.Permanent
		result.Snoozed = retry.Snooze
		result.Wait = retry.After
	}
	return result
}

// RequireEnqueued fails the test unless some queue holds exactly one job of the
// kind whose arguments match, in any state, and returns it. A nil match accepts
// all.
func RequireEnqueued[A any](t testing.TB, s *scheduler.Scheduler, kind scheduler.Kind[A], match func(A) bool) scheduler.JobInfo {
	t.Helper()
	queues, err := s.Queues(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var found []scheduler.JobInfo
	var seen string
	for _, q := range queues {
		for job, err := range q.Jobs(t.Context(), scheduler.Filter{Kind: kind.Name()}) {
			if err != nil {
				t.Fatal(err)
			}
			if args, err := handler.Args[A](job.Args); err == nil && (match == nil || match(args)) {
				found = append(found, job)
			}
			if len(seen) < 2000 {
				seen += fmt.Sprintf("\n\t%q in %q: %.200s", job.ID, job.Queue, job.Args)
			}
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d jobs of kind %q match, want 1; the jobs of that kind:%s", len(found), kind.Name(), cmp.Or(seen, " none"))
	}
	return found[0]
}
