package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) webhooksCommand() *cobra.Command {
	return group("webhooks", "Deliver a topic's events to URLs",
		command("create NAME", api.WebhooksCreate.Summary, a.createWebhook),
		a.updateWebhookCommand(),
		get(a, "get NAME", api.WebhooksGet, webhookFacts),
		list(a, "list", api.WebhooksList, "NAME\tTOPIC\tSTATE\tCURSOR\tLAG\tGIVEN UP\tLAST SUCCESS\tLEADER\tWHY", webhookRow),
		a.webhookLogCommand(),
		list(a, "given-up NAME", api.WebhooksGivenUp, "FIRST\tLAST\tWHEN\tREASON\tTYPE\tLAST ANSWER", givenUpRow),
		act(a, "pause NAME", api.WebhooksPause, "paused"),
		act(a, "resume NAME", api.WebhooksResume, "resumed"),
		a.replayCommand(),
		act(a, "skip NAME", api.WebhooksSkip, "skipped"),
		act(a, "seek NAME", api.WebhooksSeek, "moved"),
		a.testCommand(),
		command("rotate NAME", api.WebhooksRotate.Summary, a.rotate),
		call(a, "reseal", api.WebhooksReseal, func(_ api.Nothing, count api.Count) error { return a.counted("resealed")(count) }),
		act(a, "delete NAME", api.WebhooksDelete, "deleted"))
}

// showSecret prints a secret even if it only may have been stored.
func (a *app) showSecret(s api.Secret, done string, err error) error {
	if err != nil {
		done = "may have been " + done
	}
	switch {
	case s.Secret != "":
		return errors.Join(err, say(a.printer, s, "%s: %s. Its secret is shown only now:\n%s", s.Name, done, s.Secret))
	case s.PublicKey != "":
		return errors.Join(err, say(a.printer, s, "%s: %s. Its receiver needs this public key:\n%s", s.Name, done, s.PublicKey))
	case err != nil:
		return err
	}
	return say(a.printer, s, "%s: %s", s.Name, done)
}

func (a *app) createWebhook(ctx context.Context, w api.WebhookSpec) error {
	secret, err := ask(ctx, a, api.WebhooksCreate, w)
	return a.showSecret(secret, "created", err)
}

func (a *app) rotate(ctx context.Context, r api.Rotation) error {
	secret, err := ask(ctx, a, api.WebhooksRotate, r)
	if secret.Secret == r.Secret {
		secret.Secret = ""
	}
	return a.showSecret(secret, "rotated", err)
}

func (a *app) updateWebhookCommand() *cobra.Command {
	type request struct {
		api.WebhookSpec
		api.Seen
	}
	cmd := formCommand("update NAME", "Change some of a webhook's settings", func(ctx context.Context, given request, fm form[request]) error {
		w, err := ask(ctx, a, api.WebhooksGet, api.Named{Name: given.Name})
		if err != nil {
			return err
		}
		w.Signing = "" // so that a new secret can be of either kind
		_, err = ask(ctx, a, api.WebhooksUpdate, api.WebhookUpdate{
			WebhookSpec: fm.over(request{WebhookSpec: w.WebhookSpec}).WebhookSpec,
			Version:     api.Version{Incarnation: cmp.Or(given.IfIncarnation, w.Incarnation), Generation: w.Generation},
		})
		if err != nil {
			return err
		}
		return a.done(given.Name, "updated")
	}, "topic", "start")
	return optional(cmd, "url")
}

func (a *app) replayCommand() *cobra.Command {
	type request struct {
		api.Replay
		GivenUp bool `json:"given_up" doc:"those that it gave up"`
		Cancel  bool `json:"cancel" doc:"drop the replays that are waiting"`
	}
	cmd := command("replay NAME", api.WebhooksReplay.Summary, func(ctx context.Context, r request) (err error) {
		var events api.Count
		format := "%s: %s queued, to be sent again"
		switch {
		case r.Cancel:
			if _, err := ask(ctx, a, api.WebhooksCancelReplays, r.WebhookRef); err != nil {
				return err
			}
			return a.done(r.Name, "replays_cancelled")
		case r.GivenUp:
			events, err = ask(ctx, a, api.WebhooksRetryGivenUp, r.WebhookRef)
		default:
			events, err = ask(ctx, a, api.WebhooksReplay, r.Replay)
			format += " if its types match"
		}
		if err != nil {
			return err
		}
		return say(a.printer, events, format, r.Name, number(events.Count))
	})
	cmd.MarkFlagsOneRequired("from", "given-up", "cancel")
	cmd.MarkFlagsMutuallyExclusive("from", "given-up", "cancel")
	cmd.MarkFlagsMutuallyExclusive("to", "given-up", "cancel")
	return optional(cmd, "from")
}

func (a *app) testCommand() *cobra.Command {
	cmd := call(a, "test NAME", api.WebhooksTest, func(w api.WebhookRef, attempt api.Attempt) error {
		err := say(a.printer, attempt, "%s: %s", w.Name, attempt.Answer())
		if err == nil && !attempt.Succeeded {
			err = errors.New("the test event was not accepted")
		}
		return err
	})
	cmd.Short = "Send a test event from this machine, or from the --server, and fail unless it is accepted"
	a.declareAllowNet(cmd.Flags())
	return cmd
}

func webhookFacts(w api.Webhook) []fact {
	s := w.Status
	var attempts strings.Builder
	for _, attempt := range s.Attempts {
		fmt.Fprintf(&attempts, "event %d, %s: %s\n", attempt.Number, relative(attempt.Time), attempt.Answer())
	}
	var leader string
	if s.Token != 0 {
		leader = fmt.Sprintf("%s (token %d)", s.Leader, s.Token)
	}
	return append(facts(w.WebhookSpec), []fact{
		{name: "public key", value: w.PublicKey},
		{name: "state", value: marked(string(s.State), s.Fresh)},
		{name: "why", value: cmp.Or(w.Corrupt, w.Disabled, s.Blocked, s.Failing)},
		lastAct(w.LastAct),
		{name: "generation", value: number(w.Generation)},
		{name: "leader", value: leader},
		{name: "cursor", value: number(s.Cursor)},
		{name: "lag", value: number(s.Lag)},
		{name: "held", value: held(s)},
		{name: "given up", value: number(s.GivenUp - s.Recovered)},
		{name: "replays", value: number(s.Replays)},
		{name: "last success", value: moment(s.LastSuccess)},
		{name: "failing since", value: moment(s.FailingSince)},
		{name: "next attempt", value: moment(s.NextAttempt)},
		{name: "attempts", value: attempts.String()},
	}...)
}

func held(s api.WebhookStatus) string {
	switch {
	case s.HeldFull:
		return number(s.Held) + ", and no new event is taken up until one is finished"
	case s.Held > 0:
		return number(s.Held) + ", behind earlier events of their keys"
	}
	return ""
}

func webhookRow(w api.Webhook) []string {
	s := w.Status
	why := cmp.Or(w.Corrupt, w.Disabled, s.Blocked)
	if s.State == api.WebhookFailing {
		why = "began " + relative(s.FailingSince) + ": " + s.Failing
	}
	return []string{
		w.Name, w.Topic, marked(string(s.State), s.Fresh), number(s.Cursor), number(s.Lag),
		number(s.GivenUp - s.Recovered), relative(s.LastSuccess), s.Leader, shorten(why),
	}
}

func givenUpRow(g api.GivenUp) []string {
	return []string{number(g.First), number(g.Last), relative(g.Time), string(g.Reason), g.Type, shorten(g.Error)}
}
