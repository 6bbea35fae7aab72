package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/store"
)

func (a *app) topicsCommand() *cobra.Command {
	return group("topics", "Inspect and limit topics",
		list(a, "list", api.TopicsList, "NAME\tRETAINED\tBYTES\tLAST\tPENDING\tFULL\tSETTINGS", topicRow),
		edit(a, "set NAME", "Change some of a topic's settings", "set", a.setTopic),
		command("delete NAME", api.TopicsDelete.Summary, a.deleteTopic))
}

func topicRow(t api.Topic) []string {
	return []string{t.Name, number(t.Last - t.First + 1), number(t.Bytes), number(t.Last), number(t.Pending), strconv.FormatBool(t.Full), summary(t.TopicSpec)}
}

func (a *app) setTopic(ctx context.Context, given api.TopicSpec, over func(api.TopicSpec) api.TopicSpec) error {
	was, err := ask(ctx, a, api.TopicsGet, api.Named{Name: given.Name})
	if err == nil || errors.Is(err, store.ErrNotFound) {
		_, err = ask(ctx, a, api.TopicsUpdate, api.TopicUpdate{TopicSpec: over(was.TopicSpec), Was: was.TopicSpec})
	}
	return err
}

func (a *app) deleteTopic(ctx context.Context, d api.TopicDeletion) error {
	return unlessRefused(d.Name, &d.Force, func() error {
		if _, err := ask(ctx, a, api.TopicsDelete, d); err != nil {
			return err
		}
		return a.done(d.Name, "deleted")
	})
}
