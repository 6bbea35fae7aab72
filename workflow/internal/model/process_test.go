package model_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	twice     = scheduler.Options{MaxAttempts: 2}
	stepTwice = workflow.StepOptions{MaxAttempts: 2}

	order     = workflow.New[int, []string]("order") // its result is the accounts that it takes to be charged
	payment   = workflow.New[string, int]("payment")
	chargeJob = scheduler.NewKind[string]("charge").With(twice)
	refundJob = scheduler.NewKind[refund]("refund").With(twice)
	poke      = workflow.NewSignal[int]("poke")
)

type refund struct {
	Name     string
	Accounts []string
}

// A trouble is what goes wrong with a call to the outside.
type trouble string

const (
	declined trouble = "declined" // it fails, without its effect
	lost     trouble = "lost"     // it has its effect, and fails
	hangs    trouble = "hangs"    // it has its effect, and waits for its context
	late     trouble = "late"     // it ignores its context, and has its effect once the trouble is over
)

// A process runs the code of an episode, until it crashes.
type process struct {
	*episode
	jobs *scheduler.Scheduler
	dead chan struct{}
	stop func()
}

func (e *episode) startProcess() *process {
	st := Must(store.Open(e.ctx, e.etcd.Client(), store.Config{Prefix: e.prefix, LeaseTTL: 2 * Patience}))(e.t)
	p := &process{episode: e, dead: make(chan struct{})}
	p.jobs = Must(scheduler.New(st, scheduler.Config{Clock: e.clock, Grace: time.Millisecond}))(e.t)
	require.NoError(e.t, errors.Join(
		workflow.Handle(p.jobs, payment, p.pay),
		scheduler.Handle(p.jobs, chargeJob, func(ctx context.Context, job *scheduler.Attempt, account string) error {
			return p.call(ctx, job.ID(), account, func() { e.ledger.charge(job.ID(), account) })
		}),
		scheduler.Handle(p.jobs, refundJob, func(ctx context.Context, job *scheduler.Attempt, r refund) error {
			return p.call(ctx, job.ID(), r.Name, func() { e.ledger.refund(job.ID(), r.Accounts) })
		})))
	p.deploy(e.deployed)

	ctx, cancel := context.WithCancel(e.ctx)
	stopped := Go(func() error { return p.jobs.Run(ctx) })
	p.stop = sync.OnceFunc(func() {
		e.mu.Lock()
		close(p.dead)
		e.mu.Unlock()
		require.NoError(e.t, st.Close()) // which hands nothing back
		cancel()
		<-stopped //nolint:errcheck // it is that the store is closed
	})
	return p
}

func (p *process) deploy(program []op) {
	workflow.Unhandle(p.jobs, order)
	require.NoError(p.t, workflow.Handle(p.jobs, order, func(ctx context.Context, run *workflow.Run, _ int) (charged []string, _ error) {
		for _, o := range flatten(program) {
			charged = append(charged, o.accounts()...)
		}
		return charged, p.perform(ctx, run, program)
	}))
}

// call stands for a request from a job to the outside. A process that has crashed makes none.
func (p *process) call(ctx context.Context, job, name string, effect func()) error {
	p.mu.Lock()
	what, over := p.troubles[name], p.troublesOver
	p.mu.Unlock()
	if what == late {
		p.stall(job, over, nil)
	}

	p.mu.Lock()
	dead := p.isDead()
	if !dead && what != declined {
		effect()
	}
	p.mu.Unlock()
	switch {
	case dead:
		<-ctx.Done()
		return context.Cause(ctx)
	case what == hangs:
		p.stall(job, over, ctx.Done())
	case what == declined || what == lost:
		return errors.New(string(what))
	}
	return nil
}

func (p *process) isDead() bool {
	select {
	case <-p.dead:
		return true
	default:
		return false
	}
}

func (p *process) stall(job string, over, cancelled <-chan struct{}) {
	count := func(delta int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stalled[job] += delta
	}
	count(+1)
	defer count(-1)
	select {
	case <-over:
	case <-cancelled:
	case <-p.dead:
	}
}

// pay is the child workflow.
func (p *process) pay(ctx context.Context, run *workflow.Run, account string) (int, error) {
	run.Undo(ctx, "refund", p.refundStep(run, "own undo of "+account, []string{account}), stepTwice)
	if err := run.Do(ctx, "charge", p.chargeStep(run, account), stepTwice); err != nil {
		return 0, err
	}
	return 0, p.do(ctx, run, "confirm "+account, false, p.noteStep(run, "confirm "+account))
}

type stepFunc = func(context.Context, *workflow.Step) error

func (p *process) chargeStep(run *workflow.Run, account string) stepFunc {
	return func(ctx context.Context, step *workflow.Step) error {
		return p.call(ctx, run.ID(), account, func() { p.ledger.charge(step.ID(), account) })
	}
}

func (p *process) refundStep(run *workflow.Run, name string, accounts []string) stepFunc {
	return func(ctx context.Context, step *workflow.Step) error {
		return p.call(ctx, run.ID(), name, func() { p.ledger.refund(step.ID(), accounts) })
	}
}

func (p *process) noteStep(run *workflow.Run, name string) stepFunc {
	return func(ctx context.Context, _ *workflow.Step) error { return p.call(ctx, run.ID(), name, func() {}) }
}

func (p *process) do(ctx context.Context, run *workflow.Run, name string, hasResult bool, f stepFunc) error {
	if !hasResult {
		return run.Do(ctx, name, f, stepTwice)
	}
	ok, err := workflow.Do(ctx, run, name, func(ctx context.Context, step *workflow.Step) (bool, error) { return true, f(ctx, step) }, stepTwice)
	if err == nil && !ok {
		p.ledger.violate("step %s was given a result that it did not return", name)
	}
	return err
}

func (p *process) perform(ctx context.Context, run *workflow.Run, ops []op) error {
	for _, o := range ops {
		switch {
		case o.Undo == "":
		case o.UndoIsJob:
			run.UndoJob(ctx, o.Undo, refundJob.Job(refund{Name: o.Undo, Accounts: o.accounts()}))
		default:
			run.Undo(ctx, o.Undo, p.refundStep(run, o.Undo, o.accounts()), stepTwice)
		}
		if o.Gap != "" {
			if err := p.do(ctx, run, o.Gap, o.HasResult, p.noteStep(run, o.Gap)); err != nil {
				return err
			}
		}
		if err := p.performOne(ctx, run, o); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) performOne(ctx context.Context, run *workflow.Run, o op) (err error) {
	var children []scheduler.Job
	for _, account := range o.accounts() {
		switch {
		case o.Kind == "job" || o.Kind == "jobs":
			children = append(children, chargeJob.Job(account))
		case o.ChosenID:
			children = append(children, payment.Job(account).With(scheduler.Options{ID: account}))
		default:
			children = append(children, payment.Job(account))
		}
	}
	switch o.Kind {
	case "fee", "charge":
		err = p.do(ctx, run, o.Name, o.HasResult, p.chargeStep(run, o.Name))
	case "note":
		err = p.do(ctx, run, o.Name, o.HasResult, p.noteStep(run, o.Name))
	case "sleep":
		err = run.Sleep(ctx, o.Name, time.Minute)
	case "wait":
		_, err = poke.Receive(ctx, run, o.Name, 0)
	case "job", "run":
		_, err = workflow.Call[int](ctx, run, o.Name, children[0])
	case "jobs", "runs":
		_, err = workflow.CallBatch(ctx, run, o.Name, children)
	case "all":
		err = workflow.All(ctx, run,
			func(ctx context.Context) error { return p.perform(ctx, run, o.Branches[0]) },
			func(ctx context.Context) error { return p.perform(ctx, run, o.Branches[1]) })
	}
	return err
}
