package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/webhook"
)

func (a *app) eventsCommand() *cobra.Command {
	return group("events", "Publish events, and see what became of them", a.publishCommand(), a.listEventsCommand(), a.getEventCommand(), a.resendCommand())
}

func (a *app) publishCommand() *cobra.Command {
	var e webhook.Event
	var data, path string
	cmd := offline("publish TOPIC", "Publish an event, or one for each line of a file", func(ctx context.Context, topic string) (err error) {
		e.Topic = topic
		if path == "" {
			e.Payload, err = payload(data, e.ContentType)
			if err != nil {
				return fmt.Errorf("--data: %w", err)
			}
		}
		put := func(items []item) ([]wire.Receipt, error) {
			events := make([]webhook.Event, len(items))
			receipts := make([]wire.Receipt, len(items))
			for i, it := range items {
				e.ID = it.id
				e.Payload = it.data
				events[i] = e
			}
			published, err := a.hooks.PublishMany(ctx, events)
			for i, r := range published {
				receipts[i] = wire.Receipt{ID: r.ID, Outcome: r.Outcome.String()}
			}
			return receipts, err
		}
		return a.submit(ctx, submission{one: item{id: e.ID, data: e.Payload}, path: path, maxDepth: maxLine, put: put})
	})
	cmd.Flags().StringVar(&e.Type, "type", "", "the event's type, such as order.paid")
	cmd.Flags().StringVar(&e.ID, "id", "", "an id, which deduplicates; with --lines, the start of each: ID-1, ID-2, …")
	cmd.Flags().StringVar(&e.OrderingKey, "ordering-key", "", "what the event is about; a webhook with --ordered-by-key keeps such events in order")
	cmd.Flags().StringVar(&data, "data", "", "the payload, as `JSON` or @FILE; it is sent as given")
	cmd.Flags().StringVar(&path, "lines", "", "a `FILE` of JSON Lines, or - for standard input: one payload a line")
	cmd.Flags().StringVar(&e.ContentType, "content-type", "", "the payload's media type, if it is not JSON")
	cmd.MarkFlagsOneRequired("data", "lines")
	cmd.MarkFlagsMutuallyExclusive("data", "lines")
	return needs(cmd, "type")
}

// payload leaves JSON as it is written, but in UTF-8. Anything else it leaves alone.
func payload(value, contentType string) ([]byte, error) {
	if contentType == "" || strings.Contains(contentType, "json") {
		text, err := jsonOrFile(value)
		return []byte(text), err
	}
	if path, isFile := strings.CutPrefix(value, "@"); isFile {
		return textfile.ReadBytes(path, maxLine)
	}
	return []byte(value), nil
}

func (a *app) listEventsCommand() *cobra.Command {
	var topic string
	var after int64
	var limit int
	cmd := a.online("list [TOPIC]", "List the retained events of a topic, or of all", func(ctx context.Context, name string) (err error) {
		topics := []webhook.TopicRef{a.hooks.Topic(cmp.Or(name, topic))}
		if name+topic == "" {
			topics, err = a.hooks.Topics(ctx)
			if err != nil {
				return err
			}
		}
		var events []wire.Event
		for _, t := range topics {
			some, err := collect(wire.Map(t.Events(ctx, after), wire.EventOf), limit)
			events = append(events, some...)
			if err != nil {
				return err
			}
		}
		return table(a.printer, events, "TOPIC\tNUMBER\tTYPE\tID\tWHEN\tPAYLOAD", func(e wire.Event) []string {
			return []string{e.Topic, number(e.Number), e.Type, e.ID, relative(e.Time), shorten(payloadSummary(e))}
		})
	})
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().StringVar(&topic, "topic", "", "the same as the argument")
	cmd.Flags().Int64Var(&after, "after", 0, "start after the event of this `NUMBER`")
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most this many of each topic (default all)")
	return cmd
}

// payloadSummary is JSON on one line, or the size of anything else.
func payloadSummary(e wire.Event) string {
	var compact bytes.Buffer
	if json.Compact(&compact, e.Data) != nil {
		return number(len(e.Bytes)) + " bytes"
	}
	return compact.String()
}
