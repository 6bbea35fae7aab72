package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/webhook"
)

func (a *app) webhookLogCommand() *cobra.Command {
	cmd := listing("log NAME", api.WebhooksLog.Summary, func(ctx context.Context, q api.LogQuery) error {
		entries, err := askAll(ctx, a, api.WebhooksLog, q)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			a.warnIfNoLog(ctx, q.Named)
		}
		return table(a.printer, entries, "TIME\tNUMBER\tID\tTYPE\tSTATUS\tTOOK\tREPLY", logRow)
	})
	return limitByDefault(cmd, "100")
}

func logRow(e api.LogEntry) []string {
	status := "none"
	if e.Code != 0 {
		status = number(e.Code)
	}
	return []string{e.Time.Format(time.RFC3339), number(e.Number), e.ID, e.Type, status, e.Duration.String(), shorten(e.Excerpt)}
}

func (a *app) warnIfNoLog(ctx context.Context, name api.Named) {
	if w, err := ask(ctx, a, api.WebhooksGet, name); err == nil && w.NoLog {
		warn("the webhook keeps no log: to start one, update it with --no-log=false")
	}
}

func (a *app) getEvent(ctx context.Context, q api.FateQuery) error {
	type eventWithFates struct {
		api.Event
		Webhooks []api.Fate `json:"webhooks"`
	}
	e, err := ask(ctx, a, api.EventsGet, q.EventName)
	if err != nil {
		return err
	}
	fates, err := askAll(ctx, a, api.EventsFates, q)
	if err != nil {
		return err
	}
	err = describe(a.printer, eventWithFates{Event: e, Webhooks: append([]api.Fate{}, fates...)}, eventFacts(e))
	if err != nil || a.json {
		return err
	}
	return a.printFates(fates)
}

func eventFacts(e api.Event) []fact {
	numbered := "none yet"
	if e.Number != 0 {
		numbered = number(e.Number)
	}
	return []fact{
		{name: "id", value: e.ID},
		{name: "topic", value: e.Topic},
		{name: "type", value: e.Type},
		{name: "number", value: numbered},
		{name: "time", value: moment(e.Time)},
		{name: "ordering key", value: e.OrderingKey},
		{name: "left out", value: e.Omitted},
		{name: "labels", value: strings.Join(label.Of(e.Labels), "\n")},
		{name: "content type", value: e.ContentType},
		{name: "payload", value: payloadSummary(e)},
	}
}

func (a *app) printFates(fates []api.Fate) error {
	if slices.ContainsFunc(fates, func(f api.Fate) bool { return f.Partial }) {
		warn("the archive cannot be read, so older calls may be missing")
	}
	fmt.Fprintln(a.out)
	err := table(a.printer, fates, "WEBHOOK\tSTATE\tLOGGED CALLS\tLAST CALL\tLAST ANSWER", func(f api.Fate) []string {
		state := strings.ReplaceAll(string(f.State), "_", " ")
		if f.Reason != "" {
			state += " (" + string(f.Reason) + ")"
		}
		if len(f.Attempts) == 0 {
			return []string{f.Webhook, state, "0", "", ""}
		}
		last := f.Attempts[0]
		return []string{f.Webhook, state, number(len(f.Attempts)), relative(last.Time), shorten(last.Answer())}
	})
	if slices.ContainsFunc(fates, func(f api.Fate) bool { return f.State == webhook.FateGivenUp }) {
		fmt.Fprintln(a.out, "\nTo send it again, run: tenure events resend ID --webhook NAME")
	}
	return err
}
