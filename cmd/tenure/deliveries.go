package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/webhook"
)

func (a *app) webhookLogCommand() *cobra.Command {
	var filter webhook.LogFilter
	var since, until string
	var limit int
	cmd := a.online("log NAME", "List a webhook's calls and their answers, newest first", func(ctx context.Context, name string) error {
		var badSince, badUntil error
		filter.Since, badSince = wire.ParsePast("--since", since, time.Now())
		filter.Until, badUntil = wire.ParsePast("--until", until, time.Now())
		if err := errors.Join(badSince, badUntil, check.AtLeast("--limit", limit, 0)); err != nil {
			return err
		}
		entries, err := collect(wire.Map(a.webhook(name).Log(ctx, filter), wire.LogEntryOf), limit)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			a.warnIfNoLog(ctx, name)
		}
		return table(a.printer, entries, "TIME\tNUMBER\tID\tTYPE\tSTATUS\tTOOK\tREPLY", func(e wire.LogEntry) []string {
			status := "none"
			if e.Code != 0 {
				status = number(e.Code)
			}
			return []string{e.Time.Format(time.RFC3339), number(e.Number), e.ID, e.Type, status, e.Duration.String(), shorten(e.Excerpt)}
		})
	})
	flags := cmd.Flags()
	flags.StringVar(&filter.ID, "id", "", "only the event, or the call of many, with this id")
	flags.StringVar(&filter.Type, "type", "", "only events of this type, such as order.*")
	flags.StringVar((*string)(&filter.Outcome), "outcome", "", "only calls that succeeded, or failed")
	flags.StringVar(&since, "since", "", "only calls from this `time` on, or of this last duration, such as 2h")
	flags.StringVar(&until, "until", "", "only calls up to this `time`, or this long ago")
	flags.IntVar(&limit, "limit", 100, "list at most this many; 0 lists all")
	return cmd
}

func (a *app) warnIfNoLog(ctx context.Context, name string) {
	if info, err := a.webhook(name).Get(ctx); err == nil && info.NoLog {
		warn("the webhook keeps no log: to start one, update it with --no-log=false")
	}
}

func (a *app) getEventCommand() *cobra.Command {
	type eventWithFates struct {
		wire.Event
		Webhooks []wire.Fate `json:"webhooks"`
	}
	var topic, name string
	cmd := a.online("get ID", "Show an event, and what has become of it at each webhook", func(ctx context.Context, id string) error {
		e, err := wire.FindEvent(ctx, a.hooks, topic, id)
		if err != nil {
			return err
		}
		fates, err := collect(wire.Fates(ctx, a.hooks, e, name), 0)
		if err != nil {
			return err
		}
		err = describe(a.printer, eventWithFates{Event: e, Webhooks: append([]wire.Fate{}, fates...)}, eventFacts(e))
		if err != nil || a.json {
			return err
		}
		return a.printFates(fates)
	})
	cmd.Flags().StringVar(&topic, "topic", "", "the event's topic, if several have the id")
	cmd.Flags().StringVar(&name, "webhook", "", "only this webhook")
	return cmd
}

func eventFacts(e wire.Event) []fact {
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
		{name: "content type", value: e.ContentType},
		{name: "payload", value: payloadSummary(e)},
	}
}

func (a *app) printFates(fates []wire.Fate) error {
	fmt.Fprintln(a.out)
	err := table(a.printer, fates, "WEBHOOK\tSTATE\tLOGGED CALLS\tLAST CALL\tLAST ANSWER", func(f wire.Fate) []string {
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
	if slices.ContainsFunc(fates, func(f wire.Fate) bool { return f.State == webhook.FateGivenUp }) {
		fmt.Fprintln(a.out, "\nTo send it again, run: tenure events resend ID --webhook NAME")
	}
	return err
}

func (a *app) resendCommand() *cobra.Command {
	var name string
	cmd := a.online("resend ID", "Send one event to a webhook again", func(ctx context.Context, id string) error {
		if err := a.webhook(name).Resend(ctx, id); err != nil {
			return err
		}
		return a.done(id, "queued")
	})
	cmd.Flags().StringVar(&name, "webhook", "", "the webhook")
	return needs(cmd, "webhook")
}
