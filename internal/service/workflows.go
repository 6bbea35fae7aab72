package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

func (s *Service) addWorkflows() {
	handle(s, api.WorkflowsStart, func(ctx context.Context, j api.NewJob) (api.Receipt, error) {
		j.Workflow = true
		return s.enqueue(ctx, j)
	})
	handle(s, api.WorkflowsGet, s.getRun)
	handle(s, api.WorkflowsStep, func(ctx context.Context, n api.StepName) (api.Step, error) {
		step, err := workflow.GetStep(ctx, s.lookedUp(n.JobLookup), n.Step)
		if errors.Is(err, payload.ErrLeftOut) {
			err = nil // a viewer is shown no result
		}
		return stepOf(step), err
	})
	handle(s, api.WorkflowsWait, s.waitForRun)
	list(s, api.WorkflowsList, func(ctx context.Context, q api.JobQuery) iter.Seq2[api.Job, error] {
		q.OnlyWorkflows = true
		return s.listJobs(ctx, q)
	})
	act(s, api.WorkflowsCancel, func(ctx context.Context, c api.RunCancel) error {
		if c.Force {
			return workflow.ForceCancel(ctx, s.jobRef(c.JobRef))
		}
		return s.jobRef(c.JobRef).Cancel(ctx)
	})
	act(s, api.WorkflowsRetry, func(ctx context.Context, r api.RunRetry) error {
		return workflow.Retry(ctx, s.jobRef(r.JobRef), r.FromStep)
	})
	handle(s, api.WorkflowsRetryPlan, func(ctx context.Context, r api.RunRetry) (api.RetryPlan, error) {
		plan, err := workflow.PlanRetry(ctx, s.jobRef(r.JobRef), r.FromStep)
		return bind.Out[api.RetryPlan](plan), err
	})
}

func runOf(info workflow.Info) api.Run {
	run := bind.Out[api.Run](info)
	run.Job = jobOf(info.JobInfo, nil)
	for i := range run.Steps {
		run.Steps[i] = stepOf(info.Steps[i])
	}
	for i := range run.Signals {
		run.Signals[i].Payload = asJSON(run.Signals[i].Payload)
		run.Signals[i].Omitted = problem(info.Signals[i].Omitted)
	}
	return run
}

func stepOf(info workflow.StepInfo) api.Step {
	step := bind.Out[api.Step](info)
	step.Result = asJSON(step.Result)
	step.Omitted = problem(info.Omitted)
	return step
}

func (s *Service) getRun(ctx context.Context, n api.JobLookup) (api.Run, error) {
	info, err := workflow.Get(ctx, s.lookedUp(n))
	err = cmp.Or(err, checkFound(n, &info.JobInfo))
	run := runOf(info)
	if run.State == scheduler.Waiting && run.Blocked == "" {
		run.Why = waitsFor(run.Steps)
	}
	if err == nil {
		run.LastAct, err = s.lastAct(ctx, "jobs", run.Queue, run.ID, run.Incarnation)
	}
	if err == nil && run.Why == "" {
		err = s.addWhy(ctx, &run.Job)
	}
	return run, err
}

func (s *Service) waitForRun(ctx context.Context, w api.JobWait) (api.Run, error) {
	wait := func(ctx context.Context) (api.Run, error) {
		info, err := s.job(w.JobName).Wait(ctx)
		return runOf(workflow.Info{JobInfo: info}), err
	}
	return longPoll(ctx, s, w.Waiting, wait, func(ctx context.Context) (api.Run, error) { return s.getRun(ctx, api.JobLookup{JobName: w.JobName}) })
}

// waitsFor says in a sentence what a run's waiting steps need. It is empty if none waits.
func waitsFor(steps []api.Step) string {
	const most = 3
	var needs []string
	for _, s := range steps {
		if s.State == scheduler.Waiting {
			needs = append(needs, s.Need())
		}
	}
	if len(needs) > most {
		needs = append(needs[:most], fmt.Sprint(len(needs)-most, " more"))
	}
	if len(needs) == 0 {
		return ""
	}
	return "It waits for " + strings.Join(needs, "; and for ") + "."
}
