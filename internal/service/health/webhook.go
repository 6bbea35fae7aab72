package health

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/webhook"
)

// Webhook judges one.
func Webhook(w api.Webhook, now time.Time) []api.Finding {
	s := w.Status
	name := show.ShellWord(w.Name)
	r := report{subject: fmt.Sprintf("webhook %q", w.Name), about: api.Subject{Webhook: w.Name}}
	switch s.State {
	case api.WebhookCorrupt:
		r.add(api.Problem, w.Corrupt, "for a cursor, run: tenure webhooks seek "+name+" --to oldest; for a spec, delete the webhook and create it again")
	case api.WebhookDisabled:
		r.add(api.Problem, fmt.Sprintf("it is disabled, and %d behind: %s", s.Lag, w.Disabled), "mend the receiver, then run: tenure webhooks resume "+name)
	case api.WebhookPaused:
		r.add(api.Warning, fmt.Sprintf("it is paused, and %d behind", s.Lag), "tenure webhooks resume "+name)
	case api.WebhookLeaderless:
		r.addAbsent(api.Problem, fmt.Sprintf("it is stalled without a leader, and %d behind", s.Lag),
			"start a node, with the --secret-key-file that encrypted it, if any; if that key is lost, run: tenure webhooks update "+name+" --secret SECRET")
	case api.WebhookBlocked:
		r.add(api.Problem, fmt.Sprintf("it is stalled, %d behind, and node %q cannot call it: %s", s.Lag, s.Leader, s.Blocked), blockedRemedy(s.Blocked, name))
	case api.WebhookFailing:
		r.addFailing(w, now)
	case api.WebhookStalled:
		r.add(api.Problem, fmt.Sprintf("it is stalled, %d behind: event %d has waited for %s, and no call has been answered lately", s.Lag, s.Cursor+1, span(now.Sub(s.WaitingSince))),
			"see whether the receiver hangs, and shorten the wait for it: tenure webhooks update "+name+" --timeout 10s")
	}
	return r.findings
}

func (r *report) addFailing(w api.Webhook, now time.Time) {
	s := w.Status
	name := show.ShellWord(w.Name)
	r.quote = s.Failing
	began := span(now.Sub(s.FailingSince))
	mend := "see what it answers: tenure webhooks log " + name + "; mend the receiver, or run: tenure webhooks update " + name + " --url URL"
	if strings.HasPrefix(s.Failing, schema.CannotRead) {
		mend = "put its blob back"
	}
	retry := mend + "; then: tenure webhooks replay " + name + " --given-up"
	skip := mend + "; or: tenure webhooks skip " + name
	switch {
	case s.HeldFull:
		r.add(api.Problem, fmt.Sprintf("it is stalled, %d behind, since it can hold back no more events, and began to fail %s ago: %s", s.Lag, began, s.Failing), skip)
	case s.Lag == 0 && s.GivenUpInARow > 0:
		r.add(api.Problem, fmt.Sprintf("it has given up its last %d events, and began to fail %s ago: %s", s.GivenUpInARow, began, s.Failing), retry)
	case s.Lag == 0 || s.NextAttempt.IsZero():
		r.add(api.Problem, fmt.Sprintf("it began to fail %s ago, and is %d behind: %s", began, s.Lag, s.Failing), retry)
	case w.OrderedByKey:
		r.add(api.Problem, fmt.Sprintf("it began to fail %s ago, and %d events are held behind their keys: %s", began, s.Held, s.Failing), skip)
	default:
		r.add(api.Problem, fmt.Sprintf("it is stalled, %d behind, and began to fail %s ago: %s", s.Lag, began, s.Failing), skip)
	}
}

func topic(t webhook.TopicInfo, corrupt error, led bool) []api.Finding {
	r := report{subject: fmt.Sprintf("topic %q", t.Name), about: api.Subject{Topic: t.Name}}
	if corrupt != nil {
		r.add(api.Problem, corrupt.Error(), "delete its webhooks and the topic, and create them again")
	}
	if t.Full {
		r.add(api.Problem, "it is full, and refuses events",
			"mend or resume its webhooks, or run: tenure topics set "+show.ShellWord(t.Name)+" --max-events N --max-bytes N")
	}
	if t.Pending > 0 && !led {
		r.addAbsent(api.Problem, fmt.Sprintf("it has no leader, so %d events wait for their numbers", t.Pending), startANode)
	}
	return r.findings
}

func blockedRemedy(reason, name string) string {
	if strings.HasPrefix(reason, "its next event") {
		return "mend what is down, or start a node that has it; the webhook then goes on by itself, and loses no attempt"
	}
	return "for an address, start a node whose --allow-net covers it, or change the URL; for secrets, run: tenure webhooks update " + name + " --secret SECRET"
}
