package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func (a *app) queuesCommand() *cobra.Command {
	queue := func(name string) scheduler.QueueRef { return a.jobs.Queue(name) }
	var flags settings[wire.QueueSpec]
	set := a.online("set NAME", "Change some of a queue's settings", func(ctx context.Context, name string) error {
		info, err := queue(name).Get(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		if err := queue(name).Configure(ctx, flags.over(wire.QueueSpecOf(info)).Config()); err != nil {
			return err
		}
		return a.done(name, "set")
	})
	return group("queues", "Inspect, limit and pause queues",
		a.online("list", "List the queues, and count their jobs", a.listQueues),
		flags.declare(set, manifest.QueueFields, "name"),
		act(a, "pause NAME", "Start no more of a queue's jobs", "paused", queue, scheduler.QueueRef.Pause),
		act(a, "resume NAME", "Undo a pause", "resumed", queue, scheduler.QueueRef.Resume),
		act(a, "delete NAME", "Delete a queue with its schedules and jobs", "deleted", queue, scheduler.QueueRef.Delete))
}

func (a *app) listQueues(ctx context.Context, _ string) error {
	queues, err := a.jobs.Statuses(ctx)
	if err != nil {
		return err
	}
	return table(a.printer, wire.QueuesOf(queues), "NAME\tSTATE\tSCHEDULED\tREADY\tRUNNING\tSUCCEEDED\tFAILED\tCANCELLED\tWORKERS\tSETTINGS", func(q wire.Queue) []string {
		state := "active"
		if q.Paused {
			state = "paused"
		}
		if q.Full {
			state += ", full"
		}
		cells := []string{q.Name, state}
		for _, s := range wire.States() {
			if s != scheduler.Corrupt {
				cells = append(cells, number(q.Counts[s]))
			}
		}
		return append(cells, number(len(q.Workers)), summary(manifest.QueueFields(&q.QueueSpec)[1:]))
	})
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
