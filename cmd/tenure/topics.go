package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func topicFields(t *wire.TopicSpec) []field {
	return []field{
		text("name", &t.Name, ""),
		duration("retention", &t.Retention, "how long events are kept (default 72h)"),
		whole("max_events", &t.MaxEvents, "the cap on events (default 1000000)"),
		whole("max_bytes", &t.MaxBytes, "the cap on their payloads (default 268435456)"),
		duration("dedup", &t.Dedup, "the least time for which a chosen id deduplicates (default 1h)"),
	}
}

func (a *app) topicsCommand() *cobra.Command {
	topic := func(name string) webhook.TopicRef { return a.hooks.Topic(name) }
	var flags settings[wire.TopicSpec]
	set := act(a, "set NAME", "Change some of a topic's settings", "set", topic, func(t webhook.TopicRef, ctx context.Context) error {
		info, err := t.Get(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return t.Configure(ctx, flags.over(wire.TopicOf(info, nil).TopicSpec).Config())
	})
	return group("topics", "Inspect and limit topics",
		a.online("list", "List the topics", func(ctx context.Context, _ string) error {
			topics, err := collect(wire.Topics(ctx, a.hooks), 0)
			if err != nil {
				return err
			}
			return table(a.printer, topics, "NAME\tRETAINED\tBYTES\tLAST\tPENDING\tFULL\tSETTINGS", func(t wire.Topic) []string {
				return []string{
					t.Name, number(t.Last - t.First + 1), number(t.Bytes), number(t.Last), number(t.Pending),
					strconv.FormatBool(t.Full), summary(topicFields(&t.TopicSpec)[1:]),
				}
			})
		}),
		flags.declare(set, topicFields, "name"),
		act(a, "delete NAME", "Delete a topic that has no webhooks, with its events", "deleted", topic, webhook.TopicRef.Delete))
}
