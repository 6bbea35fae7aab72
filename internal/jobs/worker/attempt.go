package worker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// An attemptID names an attempt. The token is the revision of its assignment.
type attemptID struct {
	job   string
	token int64
}

// An attempt is a worker's responsibility for one job, from the note that assigns it until the
// job's record no longer names the worker.
type attempt struct {
	id        attemptID
	session   *session
	ctx       context.Context
	interrupt context.CancelCauseFunc
	onFenced  func()
	inHandler atomic.Bool

	assigned schema.AssignedJob // what the note said
	// forgotten says that the job names this worker, which knew nothing of it. It is handed back.
	forgotten bool

	waitingSince    time.Time // for a slot
	began, returned time.Time // its handler

	// These are set as the attempt starts.
	job         schema.FullJob
	batch       string // the job's, which a handler's goroutines may still read after the job has changed
	reruns      int32  // likewise
	tenant      string // likewise
	logSaver    saver
	streamSaver saver
	handoff     atomic.Pointer[schema.Handoff] // the job's, which its handler can replace
	log         *schema.AttemptLog             // once its handler has returned, if that has logged
	policy      handler.Policy
	spanCtx     context.Context // nil if no handler was called
	endSpan     func(failed bool)
	inLine      bool   // it has one of the session's slots
	hasSlot     bool   // of the process's
	releaseTurn func() // nil unless the job is a suspect
	// isErased says that its arguments went with their tenant.
	isErased bool
}

func newAttempt(s *session, id attemptID) *attempt {
	a := &attempt{id: id, session: s}
	a.ctx, a.interrupt = context.WithCancelCause(s.handlerCtx)
	a.onFenced = func() { a.interrupt(errJobGone) }
	return a
}

// writes makes the attempt's fenced writes.
func (a *attempt) writes() schema.Attempt {
	return schema.Attempt{
		Session:      a.session.stored,
		SessionToken: a.session.token.Load(),
		JobID:        a.id.job,
		Batch:        a.batch,
		Token:        a.id.token,
		OnFenced:     a.onFenced,
	}
}

// Fence implements [handler.Committer].
func (a *attempt) Fence() store.Write { return kv.Hide[store.Write](a.writes().Fence()) }

// Commit implements [handler.Committer].
func (a *attempt) Commit(ctx context.Context, progress json.RawMessage, writes []store.Write) (int64, error) {
	writes = append(slices.Clip(writes), a.Fence())
	if progress != nil {
		writes = append(writes, kv.Hide[store.Write](a.sealLater("save the progress of job", func(s *payload.Sealer) kv.Write {
			return a.writes().SaveProgress(s.Value(a.tenant, "the progress", progress, payload.MaxOutput))
		})))
	}
	return (*store.Store)(a.session.worker.DB).Commit(ctx, writes...)
}

// SaveLabels implements [handler.Committer].
func (a *attempt) SaveLabels(ctx context.Context, added label.Set) error {
	_, err := a.session.worker.DB.Committer().Commit(ctx, a.writes().SaveLabels(added))
	return err
}

// SaveChunks implements [handler.Committer].
func (a *attempt) SaveChunks(ctx context.Context, next schema.Append) error {
	save := a.sealLater("write to the stream of job", func(s *payload.Sealer) kv.Write { return a.writes().SaveChunks(s, a.tenant, next) })
	_, err := a.session.worker.DB.Committer().CommitWithRetry(ctx, save) // a second copy changes nothing
	return err
}

// CheckSize implements [handler.Committer].
func (a *attempt) CheckSize(what string, size, inline int) error {
	return a.session.worker.payloads.CheckSize(a.session.ctx, what, size, inline)
}

// sealLater is the draft of a write that the attempt makes while its handler runs.
func (a *attempt) sealLater(verb string, write func(*payload.Sealer) kv.Write) kv.Write {
	return kv.Write{Verb: verb, Name: a.id.job}.Later(func(ctx context.Context, _ []kv.Write) kv.Write {
		s := a.session.worker.payloads.Sealer(ctx)
		return s.Guard(write(s))
	})
}

// withLog adds the attempt's log to its last commit.
func (a *attempt) withLog(change schema.Change, s *payload.Sealer) schema.Change {
	if a.log == nil {
		return change
	}
	return change.With(a.writes().PutLog(a.reruns, a.log.Sealed(s, a.tenant)))
}

// end forgets an attempt whose handler has returned or will never start. If the job was
// cancelled, it first takes the worker's name off it.
func (a *attempt) end() {
	a.interrupt(nil)
	attempts := a.session.worker.attempts
	cancelledAt := attempts.removeUnlessCancelled(a.id, 0)
	for cancelledAt != 0 {
		a.releaseCancelled(cancelledAt)
		cancelledAt = attempts.removeUnlessCancelled(a.id, cancelledAt)
	}
	if a.releaseTurn != nil {
		a.releaseTurn()
	}
}

func (a *attempt) releaseCancelled(cancelledAt int64) {
	jobs, err := a.session.loadJobs(a.id.job)
	if err != nil || jobs[0].Revision != cancelledAt {
		return
	}
	writes := a.writes()
	writes.Token = cancelledAt
	if a.log != nil {
		jobs[0].CountLog(a.log)
	}
	change := writes.Release(jobs[0])
	s := a.session.worker.payloads.Sealer(a.session.ctx)
	withLog := a.withLog(change, s)
	if s.Err != nil || errors.Is(a.commitChange(withLog, s.Basis, nil), kv.ErrOutdated) {
		_ = a.commitChange(change, nil, nil) // if it is refused, someone else has done it
	}
}
