package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/webhook"
)

func (a *app) webhook(name string) webhook.Ref {
	return a.hooks.Webhook(name).AsSeen(a.seen.incarnation)
}

func (a *app) webhooksCommand() *cobra.Command {
	return group("webhooks", "Deliver a topic's events to URLs",
		a.createWebhookCommand(), a.updateWebhookCommand(),
		a.online("get NAME", "Show a webhook, and how it is doing", a.describeWebhook),
		a.online("list", "List the webhooks", a.listWebhooks),
		a.webhookLogCommand(),
		a.online("given-up NAME", "List the events that a webhook gave up", a.listGivenUp),
		act(a, "pause NAME", "Stop a webhook's calls, and keep its backlog", "paused", a.webhook, webhook.Ref.Pause),
		act(a, "resume NAME", "Undo a pause or a disabling", "resumed", a.webhook, webhook.Ref.Resume),
		a.replayCommand(), a.skipCommand(), a.seekCommand(), a.testCommand(), a.rotateCommand(),
		a.online("reseal", "Encrypt every webhook's secrets with the first key of --secret-key-file", func(ctx context.Context, _ string) error {
			resealed, err := a.hooks.Reseal(ctx)
			return errors.Join(err, show(a.printer, wire.Count{Count: int64(resealed)}, "%s resealed", number(resealed)))
		}),
		act(a, "delete NAME", "Delete a webhook and all its state", "deleted", a.webhook, webhook.Ref.Delete))
}

// showSecret prints a secret even if it only may have been stored.
func (a *app) showSecret(name, done, forReceiver string, err error) error {
	s := wire.SecretOf(name, forReceiver)
	if err != nil {
		done = "may have been " + done
	}
	switch {
	case s.Secret != "":
		return errors.Join(err, show(a.printer, s, "%s: %s. Its secret is shown only now:\n%s", name, done, s.Secret))
	case s.PublicKey != "":
		return errors.Join(err, show(a.printer, s, "%s: %s. Its receiver needs this public key:\n%s", name, done, s.PublicKey))
	case err != nil:
		return err
	}
	return show(a.printer, s, "%s: %s", name, done)
}

func (a *app) createWebhookCommand() *cobra.Command {
	var flags settings[wire.WebhookSpec]
	cmd := a.online("create NAME", "Create a webhook", func(ctx context.Context, name string) error {
		secret, err := a.hooks.Create(ctx, flags.over(wire.WebhookSpec{Name: name}).Spec())
		return a.showSecret(name, "created", secret, err)
	})
	return needs(flags.declare(cmd, manifest.WebhookFields, "name"), "topic", "url")
}

func (a *app) updateWebhookCommand() *cobra.Command {
	var flags settings[wire.WebhookSpec]
	cmd := act(a, "update NAME", "Change some of a webhook's settings", "updated", a.webhook, func(w webhook.Ref, ctx context.Context) error {
		info, err := w.Get(ctx)
		if err != nil {
			return err
		}
		stored := wire.WebhookSpecOf(info.Spec)
		stored.Signing = "" // so that a new secret can be of either kind
		edited := flags.over(stored)
		if stored.TokenURL != "" && edited.TokenURL == "" {
			edited.OAuth = wire.OAuth{}
		}
		info.Spec = edited.Spec()
		return a.hooks.Update(ctx, info)
	})
	return flags.declare(cmd, manifest.WebhookFields, "name", "topic", "start")
}

func (a *app) replayCommand() *cobra.Command {
	var from, to int64
	var givenUp, cancel bool
	var cmd *cobra.Command
	cmd = a.online("replay NAME", "Send events again, without moving the cursor", func(ctx context.Context, name string) (err error) {
		if !cmd.Flags().Changed("to") {
			to = from
		}
		events := to - from + 1
		switch {
		case cancel:
			if err := a.webhook(name).CancelReplays(ctx); err != nil {
				return err
			}
			return a.done(name, "replays_cancelled")
		case givenUp:
			events, err = a.webhook(name).RetryGivenUp(ctx)
			if err == nil {
				return show(a.printer, wire.Count{Count: events}, "%s: %s queued, to be sent again", name, number(events))
			}
		default:
			err = a.webhook(name).Replay(ctx, from, to)
		}
		if err != nil {
			return err
		}
		return show(a.printer, wire.Count{Count: events}, "%s: %s queued, to be sent again if its types match", name, number(events))
	})
	cmd.Flags().Int64Var(&from, "from", 0, "the `NUMBER` of the first event")
	cmd.Flags().Int64Var(&to, "to", 0, "the `NUMBER` of the last (default: the first)")
	cmd.Flags().BoolVar(&givenUp, "given-up", false, "those that it gave up")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "drop the replays that are waiting")
	cmd.MarkFlagsOneRequired("from", "given-up", "cancel")
	cmd.MarkFlagsMutuallyExclusive("from", "given-up", "cancel")
	cmd.MarkFlagsMutuallyExclusive("to", "given-up", "cancel")
	return cmd
}

func (a *app) skipCommand() *cobra.Command {
	var event int64
	cmd := act(a, "skip NAME", "Give up the event that holds a webhook back", "skipped", a.webhook,
		func(w webhook.Ref, ctx context.Context) error { return w.Skip(ctx, event) })
	cmd.Flags().Int64Var(&event, "number", 0, "only if it is the event of this `NUMBER`")
	return cmd
}

func (a *app) seekCommand() *cobra.Command {
	var flags settings[wire.Position]
	cmd := act(a, "seek NAME", "Move a webhook's cursor", "moved", a.webhook,
		func(w webhook.Ref, ctx context.Context) error {
			return w.Seek(ctx, webhook.Position(flags.over(wire.Position{})))
		})
	return needs(flags.declare(cmd, func(p *wire.Position) []manifest.Field {
		return []manifest.Field{manifest.Position("to", p, "the next event to send")}
	}), "to")
}

func (a *app) testCommand() *cobra.Command {
	cmd := a.online("test NAME", "Send a test event from this machine, and fail unless it is accepted", func(ctx context.Context, name string) error {
		made, err := a.webhook(name).Test(ctx)
		if err != nil {
			return err
		}
		attempt := wire.AttemptOf(made)
		err = show(a.printer, attempt, "%s: %s", name, attempt.Answer())
		if err == nil && !attempt.Succeeded {
			err = errors.New("the test event was not accepted")
		}
		return err
	})
	a.declareAllowNet(cmd.Flags())
	return cmd
}

func (a *app) rotateCommand() *cobra.Command {
	type rotation struct {
		secret, signing string
		overlap         wire.Duration
	}
	var flags settings[rotation]
	cmd := a.online("rotate NAME", "Change a webhook's secret; for a while both sign", func(ctx context.Context, name string) error {
		r := flags.over(rotation{overlap: wire.DefaultOverlap})
		secret, err := wire.Rotation{Secret: r.secret, Signing: r.signing, Overlap: &r.overlap}.Do(ctx, a.webhook(name))
		if secret == r.secret {
			secret = ""
		}
		return a.showSecret(name, "rotated", secret, err)
	})
	return flags.declare(cmd, func(r *rotation) []manifest.Field {
		return []manifest.Field{
			manifest.Secret("secret", &r.secret, "the new secret, or @FILE (default: generated, and shown once)"),
			manifest.Text("signing", &r.signing, "the kind of secret to generate: hmac or ed25519 (default: the kind that it has)"),
			manifest.Duration("overlap", &r.overlap, "how long the old one signs too (default 24h)"),
		}
	})
}

func (a *app) describeWebhook(ctx context.Context, name string) error {
	w, err := wire.GetWebhook(ctx, a.webhook(name))
	if err != nil {
		return err
	}
	s := w.Status
	var attempts strings.Builder
	for _, attempt := range s.Attempts {
		fmt.Fprintf(&attempts, "event %d, %s: %s\n", attempt.Number, relative(attempt.Time), attempt.Answer())
	}
	var leader string
	if s.Token != 0 {
		leader = fmt.Sprintf("%s (token %d)", s.Leader, s.Token)
	}
	return describe(a.printer, w, append(facts(manifest.WebhookFields(&w.WebhookSpec)), []fact{
		{name: "public key", value: w.PublicKey},
		{name: "state", value: marked(string(s.State), s.Fresh)},
		{name: "why", value: cmp.Or(w.Corrupt, w.Disabled, s.Blocked, s.Failing)},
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
	}...))
}

func held(s wire.WebhookStatus) string {
	switch {
	case s.HeldFull:
		return number(s.Held) + ", and no new event is taken up until one is finished"
	case s.Held > 0:
		return number(s.Held) + ", behind earlier events of their keys"
	}
	return ""
}

func (a *app) listWebhooks(ctx context.Context, _ string) error {
	webhooks, err := collect(wire.Map(a.hooks.Statuses(ctx, webhook.Filter{}), wire.WebhookOf), 0)
	if err != nil {
		return err
	}
	return table(a.printer, webhooks, "NAME\tTOPIC\tSTATE\tCURSOR\tLAG\tGIVEN UP\tLAST SUCCESS\tLEADER\tWHY", func(w wire.Webhook) []string {
		s := w.Status
		why := cmp.Or(w.Corrupt, w.Disabled, s.Blocked)
		if s.State == wire.WebhookFailing {
			why = "began " + relative(s.FailingSince) + ": " + s.Failing
		}
		return []string{
			w.Name, w.Topic, marked(string(s.State), s.Fresh), number(s.Cursor), number(s.Lag),
			number(s.GivenUp - s.Recovered), relative(s.LastSuccess), s.Leader, shorten(why),
		}
	})
}

func (a *app) listGivenUp(ctx context.Context, name string) error {
	runs, err := collect(a.webhook(name).GivenUp(ctx), 0)
	if err != nil {
		return err
	}
	return table(a.printer, runs, "FIRST\tLAST\tWHEN\tREASON\tTYPE\tLAST ANSWER", func(g webhook.GivenUp) []string {
		return []string{number(g.First), number(g.Last), relative(g.Time), string(g.Reason), g.Type, shorten(g.Error)}
	})
}
