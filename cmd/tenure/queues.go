package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/kv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (a *app) queuesCommand() *cobra.Command {
	queue := func(name string) scheduler.QueueRef { return a.jobs.Queue(name) }
	var flags settings[wire.QueueSpec]
	set := act(a, "set NAME", "Change some of a queue's settings", "set", queue, func(q scheduler.QueueRef, ctx context.Context) error {
		return kv.RetryOnConflict(ctx, func() error {
			info, err := q.Get(ctx)
			if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrCorrupt) {
				return err
			}
			return q.Reconfigure(ctx, info.Config, flags.over(wire.QueueSpecOf(info)).Config())
		})
	})
	var isNew, force bool
	existing := func(do func(scheduler.QueueRef, context.Context) error) func(scheduler.QueueRef, context.Context) error {
		return func(q scheduler.QueueRef, ctx context.Context) error {
			if !isNew {
				if err := wire.CheckQueueExists(ctx, a.jobs, q.Name()); err != nil {
					return err
				}
			}
			return do(q, ctx)
		}
	}
	pause := act(a, "pause NAME", "Start no more of a queue's jobs", "paused", queue, existing(scheduler.QueueRef.Pause))
	pause.Flags().BoolVar(&isNew, "new", false, "even if the queue is yet to be used")
	remove := act(a, "delete NAME", "Delete a queue with its schedules and jobs", "deleted", queue, func(q scheduler.QueueRef, ctx context.Context) error {
		if !force {
			if err := confirmed(wire.CheckQueueIsIdle(ctx, q), q.Name()); err != nil {
				return err
			}
		}
		defer showProgress(ctx, terminal(), queueStatus("deleting", q))()
		return q.AsSeen(a.seen.incarnation).Delete(ctx)
	})
	remove.Flags().BoolVar(&force, "force", false, "even if it has unfinished jobs or schedules")
	return group("queues", "Inspect, limit and pause queues",
		a.online("list", "List the queues, and count their jobs", a.listQueues),
		flags.declare(set, manifest.QueueFields, "name"),
		pause,
		act(a, "resume NAME", "Undo a pause", "resumed", queue, existing(scheduler.QueueRef.Resume)),
		remove)
}

func (a *app) listQueues(ctx context.Context, _ string) error {
	queues, err := a.jobs.Statuses(ctx)
	if err != nil {
		return err
	}
	states := []scheduler.State{scheduler.Scheduled, scheduler.Ready, scheduler.Running, scheduler.Succeeded, scheduler.Failed, scheduler.Cancelled}
	// Scripts that use no expiry and no workflows keep the columns that they were written for.
	for _, state := range []scheduler.State{scheduler.Expired, scheduler.Waiting} {
		if slices.ContainsFunc(queues, func(q scheduler.QueueStatus) bool { return q.Counts.States[state] > 0 }) {
			states = append(states, state)
		}
	}
	headings := []string{"NAME", "STATE"}
	for _, s := range states {
		headings = append(headings, strings.ToUpper(string(s)))
	}
	headings = append(headings, "WORKERS", "SETTINGS")
	return table(a.printer, wire.QueuesOf(queues), strings.Join(headings, "\t"), func(q wire.Queue) []string {
		cells := []string{q.Name, admission(q.Paused, q.Full)}
		for _, s := range states {
			cells = append(cells, number(q.Counts[s]))
		}
		return append(cells, number(len(q.Workers)), summary(manifest.QueueFields(&q.QueueSpec)[1:]))
	})
}

// admission is the state of a queue or a tenant.
func admission(paused, full bool) string {
	state := "active"
	if paused {
		state = "paused"
	}
	if full {
		state += ", full"
	}
	return state
}

// summary is the fields that are set, on one line.
func summary(fields []manifest.Field) string {
	var words []string
	for _, f := range fields {
		if value := f.Get(); value != "" {
			words = append(words, flagName(f)+"="+value)
		}
	}
	return strings.Join(words, " ")
}
