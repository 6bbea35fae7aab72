package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/wire"
)

func (a *app) leadersCommand() *cobra.Command {
	return a.online("leaders", "List the elections, with their holders and tokens", func(ctx context.Context, _ string) error {
		leaders, err := wire.Leaders(ctx, a.store)
		if err != nil {
			return err
		}
		return table(a.printer, leaders, "KIND\tNAME\tHOLDER\tTOKEN\tWAITING", func(l wire.Leader) []string {
			return []string{l.Kind, strings.TrimSpace(l.Owner + " " + l.Name), l.Node, number(l.Token), number(l.Waiting)}
		})
	})
}
