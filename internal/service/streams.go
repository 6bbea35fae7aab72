package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

const (
	// heartbeat is how often a quiet stream shows that it is alive, so that no proxy cuts it.
	heartbeat = 15 * time.Second
	// readPatience bounds one read of a stream, which would otherwise sit out an outage.
	readPatience = 10 * time.Second

	defaultTokenLife = 15 * time.Minute
	maxTokenLife     = 24 * time.Hour
)

func (s *Service) addStreams() {
	handle(s, api.JobsTail, s.tail)
	handle(s, api.JobsTailToken, s.makeTailToken)
	handle(s, api.WorkflowsState, s.runState)
}

// A reader follows one job for one request.
type reader struct {
	service *Service
	job     api.JobName
	at      engine.Cursor
}

func (s *Service) newReader(ctx context.Context, job api.JobName, from engine.Cursor) *reader {
	r := &reader{service: s, job: job, at: from}
	if v := visitOf(ctx); v.Grant != nil {
		r.at.Tenant = &v.Grant.Tenant
	} else if v.Tenant != "" {
		r.at.Tenant = &v.Tenant
	}
	return r
}

// follow calls next with each update, until that reports false. The first can be empty.
func (r *reader) follow(ctx context.Context, next func(engine.Update) bool) error {
	err := kv.Reveal(r.service.job(r.job)).Queue.Follow(ctx, r.job.ID, r.at, func(u engine.Update) bool {
		r.at = u.Next
		return next(u)
	})
	if err != nil {
		return fmt.Errorf("follow job %.300q: %w", r.job.ID, err)
	}
	return nil
}

// poll returns the first update that has news, or an empty one at the timeout.
func (r *reader) poll(ctx context.Context, w api.Waiting) (engine.Update, error) {
	var last engine.Update
	wait := func(ctx context.Context) (engine.Update, error) {
		err := r.follow(ctx, func(u engine.Update) bool {
			last = u
			return u.IsEmpty()
		})
		return last, err
	}
	return longPoll(ctx, r.service, w, wait, func(ctx context.Context) (engine.Update, error) {
		if !last.IsEmpty() {
			return last, nil
		}
		ctx, cancel := context.WithTimeout(ctx, readPatience)
		defer cancel()
		err := r.follow(ctx, func(u engine.Update) bool {
			last = u
			return false
		})
		return last, err
	})
}

// stream sends each update, and an empty one when there has been none for a while.
func (r *reader) stream(ctx context.Context, send func(api.Tail) error) error {
	for {
		var unsent error
		hasEnded := false
		turn, cancel := context.WithTimeout(ctx, heartbeat)
		err := r.follow(turn, func(u engine.Update) bool {
			hasEnded = u.IsLast
			unsent = send(tailOf(u))
			return unsent == nil
		})
		isQuiet := turn.Err() != nil && ctx.Err() == nil
		cancel()
		if hasEnded || unsent != nil || !isQuiet {
			return cmp.Or(unsent, err)
		}
		if err := send(api.Tail{}); err != nil {
			return err
		}
	}
}

func (s *Service) tail(ctx context.Context, q api.TailQuery) (api.Tail, error) {
	v := visitOf(ctx)
	if g := v.Grant; g != nil && (g.ID != q.ID || g.Queue != s.Jobs.Queue(q.Queue).Name()) {
		return api.Tail{}, forbid("this token is for another job")
	}
	if err := check.Between("After", q.After, 0, engine.NoChunks-1); err != nil {
		return api.Tail{}, err
	}
	r := s.newReader(ctx, q.JobName, engine.Cursor{After: q.After, Writer: q.AfterWriter, Progress: q.AfterProgress})
	if v.stream != nil {
		return api.Tail{}, r.stream(ctx, v.stream)
	}
	u, err := r.poll(ctx, q.Waiting)
	return tailOf(u), err
}

func tailOf(u engine.Update) api.Tail {
	tail := api.Tail{Chunks: []api.Chunk{}, Progress: asJSON(u.Progress), After: u.Next.After, AfterWriter: u.Next.Writer, AfterProgress: u.Next.Progress}
	for _, c := range u.Chunks {
		tail.Chunks = append(tail.Chunks, api.Chunk{Number: c.Number, Step: c.Step, Attempt: c.Attempt, Value: asJSON(c.Data), DropFrom: c.Drop, Writer: c.Writer})
	}
	if u.IsLast {
		tail.Outcome = scheduler.State(u.Job.State)
	}
	return tail
}

func (s *Service) runState(ctx context.Context, w api.StateWait) (api.RunState, error) {
	from := engine.Cursor{After: engine.NoChunks}
	if w.After == nil {
		w.Timeout = new(api.Duration(0))
	} else {
		from.Progress = *w.After
	}
	u, err := s.newReader(ctx, w.JobName, from).poll(ctx, w.Waiting)
	if err == nil && u.Progress == nil && from.Progress != 0 { // the answer has the state even if that is not new
		return s.runState(ctx, api.StateWait{JobName: w.JobName})
	}
	tail := tailOf(u)
	return api.RunState{Value: tail.Progress, Revision: tail.AfterProgress, Outcome: tail.Outcome}, err
}

func (s *Service) makeTailToken(ctx context.Context, n api.NewTailToken) (api.TailToken, error) {
	life := cmp.Or(time.Duration(n.Expires), defaultTokenLife)
	if err := check.Between("Expires", life, time.Second, maxTokenLife); err != nil {
		return api.TailToken{}, err
	}
	job, err := s.job(n.JobName).Get(payload.WithoutBlobs(ctx))
	if err != nil {
		return api.TailToken{}, err
	}
	expires := time.Now().Add(life).UTC()
	grant := auth.Grant{Route: api.JobsTail.Name, Queue: job.Queue, ID: job.ID, Tenant: job.Tenant}
	token, err := s.keys.Grant(ctx, visitOf(ctx).Caller, grant, expires)
	query := field.Query(api.TailQuery{JobName: n.JobName, Token: token})
	return api.TailToken{Token: token, Path: "api/" + api.JobsTail.Name + "?" + query.Encode(), ExpiresAt: expires}, err
}
