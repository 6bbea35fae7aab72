package model_test

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// An act is something that a person, a deploy or chance does to an episode. Many are refused, and that is no fault.
type act struct {
	name   string
	weight int
	do     func(*episode) error
}

var acts = []act{
	{name: "signal", weight: 6, do: func(e *episode) error { return poke.Send(e.ctx, e.run, 0) }},
	{name: "a minute passes", weight: 6, do: func(e *episode) error { e.clock.Advance(time.Minute); return nil }},
	{name: "an hour passes", weight: 1, do: func(e *episode) error { e.clock.Advance(time.Hour); return nil }},
	{name: "trouble", weight: 4, do: (*episode).causeTrouble},
	{name: "troubles end", weight: 3, do: func(e *episode) error { e.endTroubles(); return nil }},
	{name: "deploy", weight: 4, do: func(e *episode) error { e.deploy(e.g.deploy(e.deployed)); return nil }},
	{name: "roll back", weight: 1, do: func(e *episode) error { e.deploy(pick(e.g, e.programs)); return nil }},
	{name: "crash", weight: 2, do: (*episode).crash},
	{name: "cancel", weight: 4, do: func(e *episode) error { return e.run.Cancel(e.ctx) }},
	{name: "cancel all", weight: 1, do: (*episode).cancelAll},
	{name: "force cancel", weight: 2, do: (*episode).forceCancel},
	{name: "retry", weight: 6, do: func(e *episode) error { return e.retry("") }},
	{name: "retry from a step", weight: 5, do: (*episode).retryFromAStep},
	{name: "retry and cancel", weight: 1, do: (*episode).retryAndCancel},
	{name: "retry all", weight: 2, do: (*episode).retryAll},
	{name: "cancel a child", weight: 1, do: onAChild(scheduler.JobRef.Cancel)},
	{name: "retry a child", weight: 2, do: onAChild(scheduler.JobRef.Retry)},
	{name: "delete a child", weight: 1, do: onAChild(scheduler.JobRef.Delete)},
	{name: "delete", weight: 1, do: func(e *episode) error { return e.run.Delete(e.ctx) }},
	{name: "purge", weight: 1, do: (*episode).purge},
	{name: "retention", weight: 1, do: (*episode).shortenRetention},
}

func (g *generator) act() act {
	var weighted []act
	for _, a := range acts {
		weighted = append(weighted, slices.Repeat([]act{a}, a.weight)...)
	}
	return pick(g, weighted)
}

func (e *episode) causeTrouble() error {
	var names []string
	for _, o := range flatten(e.deployed) {
		names = append(names, o.Name, cmp.Or(o.Undo, o.Name))
		for _, account := range o.accounts() {
			names = append(names, account)
			if o.Kind == "run" || o.Kind == "runs" {
				names = append(names, "confirm "+account, "own undo of "+account)
			}
		}
	}
	name, what := pick(e.g, names), pick(e.g, []trouble{declined, lost, hangs, late})
	e.ledger.note("  %s: %s", name, what)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.troubles[name] = what
	return nil
}

func (e *episode) endTroubles() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.troubles)
	close(e.troublesOver)
	e.troublesOver = make(chan struct{})
}

func (e *episode) deploy(program []op) {
	e.ledger.note("  code: %v", program)
	e.deployed = program
	if !slices.ContainsFunc(e.programs, func(p []op) bool { return reflect.DeepEqual(p, program) }) {
		e.programs = append(e.programs, program)
	}
	e.process.deploy(program)
}

func (e *episode) crash() error {
	e.process.stop()
	e.process = e.startProcess()
	return nil
}

func (e *episode) cancelAll() error {
	unfinished := []scheduler.State{scheduler.Scheduled, scheduler.Waiting, scheduler.Ready, scheduler.Running}
	_, err := e.queue.CancelAll(e.ctx, scheduler.Filter{States: unfinished})
	return err
}

func (e *episode) forceCancel() error {
	err := workflow.ForceCancel(e.ctx, e.run)
	if err == nil {
		e.forced = true
	}
	return err
}

func (e *episode) retry(from string) error {
	err := workflow.Retry(e.ctx, e.run, from)
	if err == nil {
		e.forced = false
	}
	return err
}

func (e *episode) retryFromAStep() error {
	info, err := workflow.Get(e.ctx, e.run)
	if err != nil || len(info.Steps) == 0 || !info.State.Final() {
		return err
	}
	from := pick(e.g, info.Steps).Name
	e.ledger.note("  from %s", from)
	for _, program := range e.programs {
		for _, o := range flatten(program) {
			// Unless an undo has been right before it in all code, it is the person who asks for the second charge.
			if o.Name == from && (o.Undo == "" || o.Gap != "") {
				e.ledger.excuse(o.accounts())
			}
		}
	}
	return e.retry(from)
}

func (e *episode) retryAndCancel() error {
	require.NoError(e.t, e.queue.Pause(e.ctx))
	defer func() { require.NoError(e.t, e.queue.Resume(e.ctx)) }()
	return errors.Join(e.retry(""), e.run.Cancel(e.ctx))
}

func (e *episode) retryAll() error {
	if _, err := e.run.Get(e.ctx); err != nil {
		return err // children that are retried without their run are jobs like any other
	}
	_, err := e.queue.RetryAll(e.ctx, scheduler.Filter{})
	return err
}

func onAChild(do func(scheduler.JobRef, context.Context) error) func(*episode) error {
	return func(e *episode) error {
		children := slices.DeleteFunc(e.jobs(), func(j scheduler.JobInfo) bool { return j.ID == e.run.ID })
		if _, err := e.run.Get(e.ctx); err != nil || len(children) == 0 {
			return err
		}
		child := pick(e.g, children)
		e.ledger.note("  %s %s, which is %s", child.Kind, child.Args, child.State)
		return do(e.queue.Job(child.ID), e.ctx)
	}
}

func (e *episode) purge() error {
	all := []scheduler.State{scheduler.Waiting, scheduler.Ready, scheduler.Scheduled, scheduler.Failed, scheduler.Cancelled, scheduler.Succeeded}
	state := pick(e.g, all)
	e.ledger.note("  %s", state)
	_, err := e.queue.Purge(e.ctx, scheduler.Filter{States: []scheduler.State{state}})
	return err
}

// shortenRetention has children and batches deleted soon after their end. The run itself is kept for its id.
func (e *episode) shortenRetention() error {
	brief := scheduler.Retention{Age: time.Second}
	return e.queue.Configure(e.ctx, scheduler.QueueConfig{KeepSucceeded: brief, KeepFailed: brief, Dedup: century})
}
