package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/tenure/tenure/internal/kv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func (a *app) topicsCommand() *cobra.Command {
	topic := func(name string) webhook.TopicRef { return a.hooks.Topic(name) }
	var flags settings[wire.TopicSpec]
	set := act(a, "set NAME", "Change some of a topic's settings", "set", topic, func(t webhook.TopicRef, ctx context.Context) error {
		return kv.RetryOnConflict(ctx, func() error {
			info, err := t.Get(ctx)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			return t.Reconfigure(ctx, info.Config, flags.over(wire.TopicOf(info, nil).TopicSpec).Config())
		})
	})
	var force bool
	remove := act(a, "delete NAME", "Delete a topic that has no webhooks, with its events", "deleted", topic, func(t webhook.TopicRef, ctx context.Context) error {
		t = t.AsSeen(a.seen.incarnation)
		if !force {
			owes := wire.CheckTopicIsIdle(ctx, a.hooks, t.Name())
			if owes == nil {
				return t.Delete(ctx)
			}
			if err := confirmed(owes, t.Name()); err != nil {
				return err
			}
		}
		return wire.ForceDeleteTopic(ctx, a.hooks, t)
	})
	remove.Flags().BoolVar(&force, "force", false, "delete its webhooks too, even if it owes them events")
	return group("topics", "Inspect and limit topics",
		a.online("list", "List the topics", func(ctx context.Context, _ string) error {
			topics, err := collect(wire.Topics(ctx, a.hooks), 0)
			if err != nil {
				return err
			}
			return table(a.printer, topics, "NAME\tRETAINED\tBYTES\tLAST\tPENDING\tFULL\tSETTINGS", func(t wire.Topic) []string {
				return []string{
					t.Name, number(t.Last - t.First + 1), number(t.Bytes), number(t.Last), number(t.Pending),
					strconv.FormatBool(t.Full), summary(manifest.TopicFields(&t.TopicSpec)[1:]),
				}
			})
		}),
		flags.declare(set, manifest.TopicFields, "name"),
		remove)
}
