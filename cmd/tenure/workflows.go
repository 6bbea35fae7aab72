package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func (a *app) workflowsCommand() *cobra.Command {
	var queue string
	run := func(id string) scheduler.JobRef { return a.job(queue, id) }
	return inQueue(group("workflows", "Start, inspect and steer the runs of workflows",
		a.enqueueCommand(&queue, "start WORKFLOW", "Start a run, or one for each line of a file", true),
		a.online("get ID", "Show a run, its steps, and what it waits for", func(ctx context.Context, id string) error {
			return a.describeRun(ctx, run(id))
		}),
		a.listJobsCommand(&queue, "List runs, in the order of their ids", true),
		a.waitCommand("run", run, func(ctx context.Context, info scheduler.JobInfo) error {
			err := a.describeRun(ctx, run(info.ID))
			if errors.Is(err, store.ErrNotFound) {
				return a.printRun(wire.EndedRun(info))
			}
			return err
		}),
		a.signalCommand(run), a.cancelRunCommand(run), a.retryRunCommand(run),
	), &queue)
}

func (a *app) signalCommand(run func(string) scheduler.JobRef) *cobra.Command {
	var flags settings[json.RawMessage]
	var cmd *cobra.Command
	cmd = a.online("signal ID SIGNAL", "Send a signal to a run", func(ctx context.Context, _ string) error {
		id := cmd.Flags().Arg(0)
		if err := wire.SendSignal(ctx, run(id), cmd.Flags().Arg(1), flags.over(nil)); err != nil {
			return err
		}
		return a.done(id, "signalled")
	})
	return flags.declare(cmd, func(payload *json.RawMessage) []manifest.Field {
		return []manifest.Field{manifest.JSON("data", payload, "the signal's payload, or @FILE")}
	})
}

func (a *app) cancelRunCommand(run func(string) scheduler.JobRef) *cobra.Command {
	var force bool
	cmd := a.online("cancel ID", "Cancel a run and its children, and have it run its undo steps", func(ctx context.Context, id string) error {
		cancel := func(ctx context.Context, run scheduler.JobRef) error { return run.Cancel(ctx) }
		done := "cancel_requested"
		if force {
			cancel = workflow.ForceCancel
			done = "cancelled"
		}
		if err := cancel(ctx, run(id)); err != nil {
			return err
		}
		return a.done(id, done)
	})
	cmd.Flags().BoolVar(&force, "force", false, "end the run at once, without its undo steps")
	return cmd
}

func (a *app) retryRunCommand(run func(string) scheduler.JobRef) *cobra.Command {
	var from string
	var dryRun bool
	cmd := a.online("retry ID", "Have a run go on from its failed step", func(ctx context.Context, id string) error {
		if dryRun {
			plan, err := wire.PlanRetry(ctx, run(id), from)
			if err != nil {
				return err
			}
			return describe(a.printer, plan, planFacts(plan))
		}
		if err := workflow.Retry(ctx, run(id), from); err != nil {
			return err
		}
		return a.done(id, "retried")
	})
	cmd.Flags().StringVar(&from, "from-step", "", "run this `STEP` again, and every step that began after it; their undos run first")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say which undos and steps would run")
	return cmd
}

func planFacts(plan wire.RetryPlan) (all []fact) {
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

func (a *app) describeRun(ctx context.Context, ref scheduler.JobRef) error {
	run, err := wire.GetRun(ctx, ref, scheduler.JobRef.Why)
	if err != nil {
		return err
	}
	return a.printRun(run)
}

func (a *app) printRun(run wire.Run) error {
	job := run.Job
	if job.State == scheduler.Waiting {
		job.Why = "" // each wait gets a line of its own
	}
	all := jobFacts(job)
	if run.Version != 0 {
		all = append(all, fact{name: "version", value: number(run.Version)})
	}
	if run.Blocked != "" {
		all = append(all, fact{name: "blocked", value: run.Blocked}, fact{name: "remedy", value: wire.BlockedRemedy(run.Queue, run.ID)})
	}
	if run.State != scheduler.Cancelled { // such a run has undos left only if someone forced that
		all = append(all, fact{name: "undos to run", value: strings.Join(run.Undos, ", ")})
	}
	if run.Ending != "" {
		all = append(all, fact{name: "ending", value: string(run.Ending) + ", once its children have ended and its undo steps have run"})
	}
	for _, s := range run.Steps {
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

func stepRow(s wire.Step) []string {
	state := string(s.State)
	if s.Unused {
		state += " (unused)"
	}
	var took, attempts string
	if !s.FinishedAt.IsZero() {
		took = wire.Duration(s.FinishedAt.Sub(s.StartedAt).Round(time.Millisecond)).String()
	}
	if s.Attempts > 0 {
		attempts = number(s.Attempts)
	}
	detail := s.Error
	if s.State == scheduler.Succeeded {
		detail = string(s.Result)
	}
	return []string{s.Name, string(s.Kind), state, s.StartedAt.Format(time.RFC3339), took, attempts, shorten(detail)}
}
