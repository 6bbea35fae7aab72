package workflowtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/jobs/steps"
	"github.com/tenure/tenure/scheduler"
)

// A simulation does for one run what the queue's leader and a worker would.
type simulation struct {
	job      scheduler.Job
	version  int
	declared schema.Messages
	journal  *journal
	start    stamp.Time
	events   []timedEvent // by time

	input    handler.RunInput
	failures int
	state    scheduler.State
	cause    error // of the run's ending
}

type timedEvent struct {
	at     stamp.Time
	happen func()
}

func newSimulation(job scheduler.Job) *simulation {
	start := stamp.Now()
	return &simulation{job: job, journal: newJournal(start), start: start, input: handler.RunInput{Enqueued: start}}
}

func (sim *simulation) schedule(after time.Duration, happen func()) {
	sim.events = append(sim.events, timedEvent{at: sim.start.Add(after), happen: happen})
	slices.SortStableFunc(sim.events, func(a, b timedEvent) int { return cmp.Compare(a.at, b.at) })
}

func (sim *simulation) beginEnding(outcome schema.State, cause error) {
	if sim.input.Ending == "" {
		sim.input.Ending = outcome
		sim.cause = cause
		sim.failures = 0
	}
}

// wait moves the clock to a time, or to the next event if that comes first. It reports false if neither comes.
func (sim *simulation) wait(until stamp.Time) bool {
	if sim.journal.woken {
		until = sim.journal.now
	}
	if len(sim.events) > 0 {
		until = min(until, sim.events[0].at)
	}
	if until == schema.Never {
		return false
	}
	sim.journal.now = max(sim.journal.now, until)
	for len(sim.events) > 0 && sim.events[0].at <= sim.journal.now {
		sim.events[0].happen()
		sim.events = sim.events[1:]
	}
	sim.journal.woken = false
	return true
}

// run makes attempts until the run has an outcome. withArgs returns the function for some arguments.
func (sim *simulation) run(ctx context.Context, withArgs func(json.RawMessage) steps.Func) (result json.RawMessage, _ error) {
	sim.state = scheduler.Waiting
	due := sim.start
	for token := range int64(maxAttempts) {
		if !sim.wait(due) {
			return nil, fmt.Errorf("the run would wait for ever, at %q", sim.journal.waiting())
		}
		if token == 0 && sim.input.Ending != "" {
			sim.state = scheduler.State(sim.input.Ending) // it has not started
			return nil, sim.cause
		}
		call := sim.newCall(token + 1)
		cfg := steps.Config{Call: call, Journal: sim.journal, Log: zap.NewNop(), Version: sim.version, Intercept: sim.journal.intercept}
		err := steps.Execute(ctx, cfg, withArgs(sim.job.Args))
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		output := call.Output()
		if why := output.Run.Blocked; why != "" {
			return nil, fmt.Errorf("the run is blocked: %s", why)
		}
		due = sim.settle(output.Run, err)
		if sim.state != scheduler.Waiting {
			return output.Result, sim.cause
		}
	}
	return nil, fmt.Errorf("the run has not ended after %d attempts: cancel it in the script", maxAttempts)
}

func (sim *simulation) newCall(token int64) *handler.Call {
	if sim.job.Key != "" && sim.job.KeyLimit <= 1 {
		sim.input.HeldKeys = []string{schema.HeldKey(cmp.Or(sim.job.Queue, scheduler.DefaultQueue), sim.job.Key)}
	}
	call := &handler.Call{
		ID:          cmp.Or(sim.job.ID, "test"),
		Kind:        sim.job.Kind,
		Queue:       cmp.Or(sim.job.Queue, scheduler.DefaultQueue),
		Tenant:      sim.job.Tenant,
		Labels:      sim.journal.added.Over(label.Of(sim.job.Labels)),
		Token:       token,
		ScheduledAt: sim.start.Time(),
		Seed:        schema.Seed{Enqueued: sim.input.Enqueued},
		Run:         new(sim.input),
		Committer:   sim.journal,
	}
	call.Stream.Resume(&sim.journal.stream)
	call.Edit(func(o *handler.Output) { o.Progress = sim.journal.state() })
	return call
}

// settle takes in the end of an attempt, and returns when the next is due.
func (sim *simulation) settle(output *handler.RunOutput, err error) (due stamp.Time) {
	now := sim.journal.now
	retry := handler.AsRetryError(err)
	policy := handler.Policy{MaxAttempts: sim.job.MaxAttempts, Backoff: sim.job.Backoff, MaxBackoff: sim.job.MaxBackoff}
	switch {
	case errors.Is(err, errCrashed):
		sim.failures = 0
	case output.ParkUntil != 0:
		sim.failures = 0
		return output.ParkUntil
	case output.Continue != nil:
		sim.job.Args = output.Continue
		sim.input.Enqueued++
		clear(sim.journal.steps)
	case output.End != nil:
		sim.state = scheduler.State(output.End.State)
		if err == nil && output.End.Why != "" {
			err = errors.New(output.End.Why)
		}
		sim.cause = errors.Join(sim.cause, err)
	case err == nil:
		sim.state = scheduler.Succeeded
	case retry != nil && retry.Snooze:
		return now.Add(retry.After)
	case (retry == nil || !retry.Permanent) && !policy.Exhausted(sim.failures+1):
		sim.failures++
		return now.Add(policy.Delay(sim.failures))
	case sim.input.Ending == "":
		sim.beginEnding(schema.Failed, err)
	default:
		sim.state = scheduler.Failed
		sim.cause = errors.Join(sim.cause, err)
	}
	return now
}
