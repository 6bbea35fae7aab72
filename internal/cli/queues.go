package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/scheduler"
)

func (a *app) queuesCommand() *cobra.Command {
	return group("queues", "Inspect, limit and pause queues",
		listing("list", api.QueuesList.Summary, a.listQueues),
		edit(a, "set NAME", "Change some of a queue's settings", "set", a.setQueue),
		act(a, "pause NAME", api.QueuesPause, "paused"),
		act(a, "resume NAME", api.QueuesResume, "resumed"),
		command("delete NAME", api.QueuesDelete.Summary, a.deleteQueue))
}

func (a *app) setQueue(ctx context.Context, given api.QueueSpec, over func(api.QueueSpec) api.QueueSpec) error {
	was, err := ask(ctx, a, api.QueuesConfig, api.Named{Name: given.Name})
	if err == nil {
		_, err = ask(ctx, a, api.QueuesUpdate, api.QueueUpdate{QueueSpec: over(was), Was: was})
	}
	return err
}

func (a *app) deleteQueue(ctx context.Context, d api.QueueDeletion) error {
	return unlessRefused(d.Name, &d.Force, func() error {
		return perform(ctx, a, api.QueuesDelete, d, func(api.Count) error { return a.done(d.Name, "deleted") })
	})
}

func (a *app) listQueues(ctx context.Context, page api.Paging) error {
	queues, err := askAll(ctx, a, api.QueuesList, page)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(queues, func(q api.Queue) bool { return q.Partial }) {
		warn("the archive cannot be read, so only the jobs in etcd are counted")
	}
	states := []scheduler.State{scheduler.Scheduled, scheduler.Ready, scheduler.Running, scheduler.Succeeded, scheduler.Failed, scheduler.Cancelled}
	// Scripts that use no expiry and no workflows keep the columns that they were written for.
	for _, state := range []scheduler.State{scheduler.Expired, scheduler.Waiting} {
		if slices.ContainsFunc(queues, func(q api.Queue) bool { return q.Counts[state] > 0 }) {
			states = append(states, state)
		}
	}
	headings := []string{"NAME", "STATE"}
	for _, s := range states {
		headings = append(headings, strings.ToUpper(string(s)))
	}
	headings = append(headings, "WORKERS", "SETTINGS")
	return table(a.printer, queues, strings.Join(headings, "\t"), func(q api.Queue) []string {
		cells := []string{q.Name, admission(q.Paused, q.Full)}
		if q.Deleting {
			cells[1] = "deleting"
		}
		for _, s := range states {
			cells = append(cells, number(q.Counts[s]))
		}
		return append(cells, number(len(q.Workers)), summary(q.QueueSpec))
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
