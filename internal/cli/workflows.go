package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) workflowsCommand() *cobra.Command {
	return group("workflows", "Start, inspect and steer the runs of workflows",
		a.enqueueCommand("start WORKFLOW", "Start a run, or one for each line of a file", true),
		call(a, "get ID", api.WorkflowsGet, func(_ api.JobLookup, run api.Run) error { return a.printRun(run) }),
		get(a, "step ID STEP", api.WorkflowsStep, func(s api.Step) []fact {
			return []fact{{name: "name", value: s.Name}, {name: "state", value: string(s.State)}, {name: "error", value: s.Error}, {name: "result", value: string(s.Result)}}
		}),
		a.logsCommand(),
		a.listJobsCommand(api.WorkflowsList, "List runs, in the order of their ids"),
		waitCommand(a, "wait ID", "Wait for a run's outcome, and fail unless it succeeded", api.WorkflowsWait, waiter[api.Run]{
			noun:     "run",
			hasEnded: func(run api.Run) bool { return run.State.Final() },
			status:   func(run api.Run) string { return jobStatus(run.Job) },
			finish:   func(run api.Run) error { return cmp.Or(a.printRun(run), unlessSucceeded("run", run.Job)) },
		}),
		a.stateCommand(),
		a.tailCommand(),
		a.tailTokenCommand(),
		act(a, "signal ID SIGNAL", api.WorkflowsSignal, "signalled"),
		a.askCommand(),
		a.answerCommand(),
		call(a, "cancel ID", api.WorkflowsCancel, func(c api.RunCancel, _ api.Nothing) error {
			if c.Force {
				return a.done(c.ID, "cancelled")
			}
			return a.done(c.ID, "cancel_requested")
		}),
		a.retryRunCommand())
}

func (a *app) retryRunCommand() *cobra.Command {
	type request struct {
		api.RunRetry
		DryRun bool `json:"dry_run" doc:"only say which undos and steps would run"`
	}
	return command("retry ID", api.WorkflowsRetry.Summary, func(ctx context.Context, r request) error {
		if r.DryRun {
			plan, err := ask(ctx, a, api.WorkflowsRetryPlan, r.RunRetry)
			if err != nil {
				return err
			}
			return describe(a.printer, plan, planFacts(plan))
		}
		if _, err := ask(ctx, a, api.WorkflowsRetry, r.RunRetry); err != nil {
			return err
		}
		return a.done(r.ID, "retried")
	})
}

func planFacts(plan api.RetryPlan) (all []fact) {
	if plan.Incomplete {
		all = append(all, fact{name: "undoes", value: "perhaps more than is listed, since the run began before undos were recorded"})
	}
	for _, name := range plan.Undos {
		all = append(all, fact{name: "undoes", value: name})
	}
	if plan.Ending != "" {
		return append(all, fact{name: "then", value: "it ends as " + string(plan.Ending) + "; retry it again to go forward"})
	}
	for _, s := range plan.Steps {
		switch {
		case s.Resumes:
			all = append(all, fact{name: "resumes", value: s.Name})
		case s.NewID:
			all = append(all, fact{name: "repeats", value: s.Name + ", with a new id"})
		default:
			all = append(all, fact{name: "repeats", value: s.Name + ", with the same id"})
		}
	}
	return append(all, fact{name: "then", value: "it goes on with the steps that it has not recorded"})
}

func (a *app) printRun(run api.Run) error {
	job := run.Job
	if job.State == scheduler.Waiting {
		job.Why = "" // each wait gets a line of its own
	}
	all := jobFacts(job)
	if run.Version != 0 {
		all = append(all, fact{name: "version", value: number(run.Version)})
	}
	if run.Blocked != "" {
		all = append(all, fact{name: "blocked", value: run.Blocked}, fact{name: "remedy", value: health.BlockedRemedy(run.Queue, run.ID)})
	}
	if run.State != scheduler.Cancelled { // such a run has undos left only if someone forced that
		all = append(all, fact{name: "undos to run", value: strings.Join(run.Undos, ", ")})
	}
	if run.Ending != "" {
		all = append(all, fact{name: "ending", value: string(run.Ending) + ", once its children have ended and its undo steps have run"})
	}
	for _, s := range run.Steps {
		if s.State == scheduler.Running {
			all = append(all, fact{name: "runs now", value: fmt.Sprintf("attempt %d, in step %q", s.Attempts+1, s.Name)})
		}
		if s.State == scheduler.Waiting && run.Blocked == "" {
			all = append(all, fact{name: "waits for", value: s.Need()})
		}
	}
	for _, s := range run.Signals {
		all = append(all, fact{name: "not received", value: fmt.Sprintf("signal %q, sent %s: %s", s.Name, relative(s.SentAt), shorten(string(s.Payload)))})
	}
	if err := describe(a.printer, run, all); err != nil || a.json || len(run.Steps) == 0 {
		return err
	}
	fmt.Fprintln(a.out)
	return table(a.printer, run.Steps, "STEP\tKIND\tSTATE\tSTARTED\tTOOK\tATTEMPTS\tRESULT OR ERROR", stepRow)
}

func stepRow(s api.Step) []string {
	state := string(s.State)
	if s.Unused {
		state += " (unused)"
	}
	var took, attempts string
	if !s.FinishedAt.IsZero() {
		took = api.Duration(s.FinishedAt.Sub(s.StartedAt).Round(time.Millisecond)).String()
	}
	if s.Attempts > 0 {
		attempts = number(s.Attempts)
	}
	detail := s.Error
	if s.State == scheduler.Succeeded {
		detail = cmp.Or(string(s.Result), s.Omitted)
	}
	return []string{s.Name, string(s.Kind), state, s.StartedAt.Format(time.RFC3339), took, attempts, shorten(detail)}
}
