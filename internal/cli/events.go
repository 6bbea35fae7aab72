package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/textfile"
)

func (a *app) eventsCommand() *cobra.Command {
	return group("events", "Publish events, and see what became of them",
		a.publishCommand(),
		a.listEventsCommand(),
		listing("get ID", "Show an event, and what has become of it at each webhook", a.getEvent),
		act(a, "resend ID", api.EventsResend, "queued"),
		act(a, "delete ID", api.EventsDelete, "deleted"))
}

func (a *app) publishCommand() *cobra.Command {
	type request struct {
		api.NewEvent
		fromLines
	}
	var data string
	cmd := command("publish TOPIC", "Publish an event, or one for each line of a file", func(ctx context.Context, given request) (err error) {
		if given.Lines == "" {
			given.Bytes, err = readPayload(data, given.ContentType)
			if err != nil {
				return fmt.Errorf("--data: %w", err)
			}
		}
		put := func(items []item) ([]api.Receipt, error) {
			events := make([]api.NewEvent, len(items))
			for i, it := range items {
				events[i] = given.NewEvent
				events[i].ID = it.id
				events[i].Bytes = append([]byte{}, it.data...)
			}
			return ask(ctx, a, api.EventsPublishMany, api.ManyEvents{Events: events})
		}
		return a.submit(submission{one: item{id: given.ID, data: given.Bytes}, path: given.Lines, maxDepth: maxLine, put: put})
	}, "data", "data_base64")
	cmd.Flags().StringVar(&data, "data", "", "the payload, as `JSON` or @FILE; it is sent as given")
	cmd.MarkFlagsOneRequired("data", "lines")
	cmd.MarkFlagsMutuallyExclusive("data", "lines")
	return cmd
}

// readPayload leaves JSON as it is written, but in UTF-8. Anything else it leaves alone.
func readPayload(value, contentType string) ([]byte, error) {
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
	cmd := listing("list [TOPIC]", "List the retained events of a topic, or of all", func(ctx context.Context, q api.EventQuery) (err error) {
		topics := []api.Topic{{TopicSpec: api.TopicSpec{Name: cmp.Or(q.Topic, topic)}}}
		if topics[0].Name == "" {
			topics, err = askAll(ctx, a, api.TopicsList, api.Searching{})
			if err != nil {
				return err
			}
		}
		var events []api.Event
		for _, t := range topics {
			q.Topic = t.Name
			some, err := askAll(ctx, a, api.EventsList, q)
			if err != nil {
				return err
			}
			events = append(events, some...)
		}
		return table(a.printer, events, "TOPIC\tNUMBER\tTYPE\tID\tWHEN\tPAYLOAD", func(e api.Event) []string {
			return []string{e.Topic, number(e.Number), e.Type, e.ID, relative(e.Time), shorten(payloadSummary(e))}
		})
	})
	cmd.Flags().StringVar(&topic, "topic", "", "the same as the argument")
	return cmd
}

// payloadSummary is JSON on one line, or the size of anything else.
func payloadSummary(e api.Event) string {
	if e.Omitted != "" {
		return "(left out)"
	}
	if e.Data == nil && e.Bytes == nil {
		return "" // it is empty, or not for a viewer
	}
	var compact bytes.Buffer
	if json.Compact(&compact, e.Data) != nil {
		return number(len(e.Bytes)) + " bytes"
	}
	return compact.String()
}
