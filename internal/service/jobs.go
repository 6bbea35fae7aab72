package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func (s *Service) addJobs() {
	handle(s, api.JobsEnqueue, s.enqueue)
	handle(s, api.JobsEnqueueMany, s.enqueueMany)
	handle(s, api.JobsGet, s.getJob)
	handle(s, api.JobsLogs, s.jobLog)
	handle(s, api.JobsWait, s.waitForJob)
	list(s, api.JobsList, s.listJobs)
	handle(s, api.JobsCounts, func(ctx context.Context, f api.Filter) (map[scheduler.State]int, error) {
		return askIndex(ctx, s, f, (*scheduler.QueuesMirror).CountByState)
	})
	handle(s, api.JobsIDs, func(ctx context.Context, f api.Filter) (api.JobIDs, error) {
		const most = 250_000
		ids, err := askIndex(ctx, s, f, (*scheduler.QueuesMirror).IDs)
		if err != nil {
			return api.JobIDs{}, err
		}
		revision, err := s.db.Reader().Now(ctx)
		return api.JobIDs{IDs: append([]string{}, ids[:min(len(ids), most)]...), Count: len(ids), MaxIncarnation: revision}, err
	})
	listAll(s, api.JobsDeadLetters, s.deadLetters)
	actOn(s, api.JobsCancel, s.jobRef, scheduler.JobRef.Cancel)
	act(s, api.JobsRetry, func(ctx context.Context, r api.JobRetry) error {
		if r.Again {
			return s.jobRef(r.JobRef).RunAgain(ctx)
		}
		return s.jobRef(r.JobRef).Retry(ctx)
	})
	act(s, api.JobsFinish, s.finishJob)
	act(s, api.JobsDelete, func(ctx context.Context, d api.JobDeletion) error {
		if d.Force {
			return s.jobRef(d.JobRef).ForceDelete(ctx)
		}
		return s.jobRef(d.JobRef).Delete(ctx)
	})
}

func (s *Service) job(n api.JobName) scheduler.JobRef { return s.Jobs.Queue(n.Queue).Job(n.ID) }

func (s *Service) jobRef(r api.JobRef) scheduler.JobRef {
	return s.job(r.JobName).AsSeen(r.IfIncarnation, r.IfState)
}

func (s *Service) lookedUp(n api.JobLookup) scheduler.JobRef {
	return s.job(n.JobName).AsSeen(n.Incarnation, "")
}

// checkFound fails if a read has returned another job with the id.
func checkFound(n api.JobLookup, info *scheduler.JobInfo) error {
	if n.Incarnation != 0 && n.Incarnation != info.Incarnation {
		return fmt.Errorf("incarnation %d of job %.400q is %w", n.Incarnation, n.ID, store.ErrNotFound)
	}
	return nil
}

func (s *Service) lookUp(ctx context.Context, n api.JobLookup) (scheduler.JobInfo, error) {
	info, err := s.lookedUp(n).Get(ctx)
	return info, cmp.Or(err, checkFound(n, &info))
}

// jobLog reads the state first, so that the log of a job with an outcome is whole.
func (s *Service) jobLog(ctx context.Context, n api.JobLookup) (api.JobLog, error) {
	info, err := s.lookUp(payload.WithoutBlobs(ctx), n)
	if err != nil {
		return api.JobLog{}, err
	}
	n.Incarnation = info.Incarnation
	lines, err := allOf[api.LogLine](s.lookedUp(n).Log(ctx))
	return api.JobLog{State: info.State, Incarnation: info.Incarnation, Lines: lines}, err
}

func (s *Service) getJob(ctx context.Context, n api.JobLookup) (api.Job, error) {
	info, err := s.lookUp(ctx, n)
	if err != nil {
		return api.Job{}, err
	}
	if info.State == scheduler.Waiting && info.Workflow {
		run, err := s.getRun(payload.WithoutBlobs(ctx), n) // whose steps say what for
		job := jobOf(info, nil)
		job.Why = run.Why
		job.Behind = run.Behind
		job.LastAct = run.LastAct
		return job, err
	}
	return s.explain(ctx, jobOf(info, nil))
}

// explain adds who has last acted on a job, and why it waits.
func (s *Service) explain(ctx context.Context, job api.Job) (_ api.Job, err error) {
	job.LastAct, err = s.lastAct(ctx, "jobs", job.Queue, job.ID, job.Incarnation)
	err = cmp.Or(err, s.addWhy(ctx, &job))
	return job, err
}

func (s *Service) addWhy(ctx context.Context, j *api.Job) (err error) {
	if j.State.Final() || j.State == scheduler.Running {
		return nil
	}
	var why scheduler.Why
	if m := s.mirror.Load(); m != nil {
		why, err = m.Why(ctx, j.Queue, j.ID)
	} else {
		why, err = s.Jobs.Queue(j.Queue).Job(j.ID).Why(ctx)
	}
	j.Why = why.Reason
	j.Behind = why.Behind
	if v := visitOf(ctx); why.Behind != "" && v.own(why.Behind) != why.Behind {
		j.Why = "It waits behind another job." // which may be another tenant's
		j.Behind = ""
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil // it has just been deleted
	}
	return err
}

func (s *Service) waitForJob(ctx context.Context, w api.JobWait) (api.Job, error) {
	var ended api.Job
	wait := func(ctx context.Context) (api.Job, error) {
		info, err := s.job(w.JobName).Wait(ctx)
		ended = jobOf(info, nil)
		return ended, err
	}
	return longPoll(ctx, s, w.Waiting, wait, func(ctx context.Context) (api.Job, error) {
		if ended.State.Final() && ended.Omitted == "" {
			return s.explain(ctx, ended)
		}
		return s.getJob(ctx, api.JobLookup{JobName: w.JobName})
	})
}

func (s *Service) finishJob(ctx context.Context, o api.JobOutcome) error {
	if grant := visitOf(ctx).Grant; grant != nil {
		o.Token = cmp.Or(o.Token, grant.Token)
	}
	switch {
	case o.Token == "":
		return check.Refuse("Token is missing")
	case o.Error == "" && o.Permanent:
		return check.Refuse("Permanent needs an Error")
	case o.Error == "":
		return scheduler.Finish(ctx, s.Jobs, o.Token, o.Result)
	case o.Result != nil:
		return check.Refuse("give either Result or Error")
	case o.Permanent:
		return scheduler.Fail(ctx, s.Jobs, o.Token, scheduler.Permanent(errors.New(o.Error)))
	}
	return scheduler.Fail(ctx, s.Jobs, o.Token, errors.New(o.Error))
}

func (s *Service) listJobs(ctx context.Context, q api.JobQuery) iter.Seq2[api.Job, error] {
	filter := bind.In[scheduler.Filter](q)
	if q.Whole {
		return views(s.Jobs.Queue(q.Queue).Jobs(ctx, filter), jobOf)
	}
	m, err := s.index(ctx)
	if err := cmp.Or(check.OptionalName("Queue", q.Queue), err); err != nil {
		return seq.Of[api.Job](nil, err)
	}
	return views(m.Jobs(ctx, q.Queue, filter), func(info scheduler.JobInfo, err error) api.Job {
		job := summaryOf(info, err)
		if q.Why && job.Workflow && job.State == scheduler.Waiting {
			run, _ := workflow.Get(ctx, s.Jobs.Queue(job.Queue).Job(job.ID)) // the list stands without it
			job.Why = cmp.Or(job.Blocked, waitsFor(runOf(run).Steps))
		}
		return job
	})
}

func askIndex[T any](ctx context.Context, s *Service, f api.Filter, ask func(*scheduler.QueuesMirror, context.Context, string, scheduler.Filter) (T, error)) (answer T, _ error) {
	m, err := s.index(ctx)
	if err != nil {
		return answer, err
	}
	return ask(m, ctx, f.Queue, bind.In[scheduler.Filter](f))
}

func (s *Service) deadLetters(ctx context.Context, q api.DeadLetterQuery) ([]api.DeadLetters, error) {
	filter := bind.In[scheduler.Filter](q)
	if m := s.mirror.Load(); m != nil {
		return allOf[api.DeadLetters](m.DeadLetters(ctx, q.Queue, filter))
	}
	return allOf[api.DeadLetters](s.Jobs.Queue(q.Queue).DeadLetters(ctx, filter))
}

// jobOf converts a job. Its state says whether it is corrupt.
func jobOf(info scheduler.JobInfo, _ error) api.Job {
	j := bind.Out[api.Job](info)
	prepareToShow(&j.Work, mask.ForScreen)
	j.Progress = asJSON(j.Progress)
	j.Result = asJSON(j.Result)
	j.Omitted = problem(info.Omitted)
	for i := range j.Errors {
		j.Errors[i].Headline = schema.Headline(j.Errors[i].Text)
	}
	return j
}

const maxListedProgress = 256

// summaryOf leaves out the parts that can be large.
func summaryOf(info scheduler.JobInfo, _ error) api.Job {
	info.Args = nil
	if len(info.Progress) > maxListedProgress {
		info.Progress = nil
	}
	info.Result = nil
	info.Errors = info.Errors[max(len(info.Errors)-1, 0):]
	info.OnFailure = nil
	info.OnCancel = nil
	if errors.Is(info.Omitted, payload.ErrLeftOut) {
		info.Omitted = nil
	}
	return jobOf(info, nil)
}

// asJSON quotes a stored value that is damaged or too deep, which would fail a whole listing.
func asJSON(stored []byte) json.RawMessage {
	if len(stored) > 0 && !isShowable(stored) {
		stored, _ = json.Marshal(string(stored)) // any string can be written
	}
	return stored
}

func isShowable(stored []byte) bool {
	return check.DepthOf(stored) <= check.MaxDepth && json.Valid(stored)
}
