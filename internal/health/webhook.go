package health

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/webhook"
)

// Webhook judges one.
func Webhook(w wire.Webhook, now time.Time) []Finding {
	s := w.Status
	name := wire.ShellWord(w.Name)
	r := report{subject: fmt.Sprintf("webhook %q", w.Name), about: About{Webhook: w.Name}}
	switch s.State {
	case wire.WebhookCorrupt:
		r.add(Problem, w.Corrupt, "for a cursor, run: tenure webhooks seek "+name+" --to oldest; for a spec, delete the webhook and create it again")
	case wire.WebhookDisabled:
		r.add(Problem, fmt.Sprintf("it is disabled, and %d behind: %s", s.Lag, w.Disabled), "mend the receiver, then run: tenure webhooks resume "+name)
	case wire.WebhookPaused:
		r.add(Warning, fmt.Sprintf("it is paused, and %d behind", s.Lag), "tenure webhooks resume "+name)
	case wire.WebhookLeaderless:
		r.addAbsent(Problem, fmt.Sprintf("it is stalled without a leader, and %d behind", s.Lag),
			"start a node, with the --secret-key-file that encrypted it, if any; if that key is lost, run: tenure webhooks update "+name+" --secret SECRET")
	case wire.WebhookBlocked:
		r.add(Problem, fmt.Sprintf("it is stalled, %d behind, and node %q cannot call it: %s", s.Lag, s.Leader, s.Blocked),
			"for an address, start a node whose --allow-net covers it, or change the URL; for secrets, run: tenure webhooks update "+name+" --secret SECRET")
	case wire.WebhookFailing:
		r.addFailing(w, now)
	case wire.WebhookStalled:
		r.add(Problem, fmt.Sprintf("it is stalled, %d behind: event %d has waited for %s, and no call has been answered lately", s.Lag, s.Cursor+1, span(now.Sub(s.WaitingSince))),
			"see whether the receiver hangs, and shorten the wait for it: tenure webhooks update "+name+" --timeout 10s")
	}
	return r.findings
}

func (r *report) addFailing(w wire.Webhook, now time.Time) {
	s := w.Status
	name := wire.ShellWord(w.Name)
	began := span(now.Sub(s.FailingSince))
	mend := "see what it answers: tenure webhooks log " + name + "; mend the receiver, or run: tenure webhooks update " + name + " --url URL"
	retry := mend + "; then: tenure webhooks replay " + name + " --given-up"
	skip := mend + "; or: tenure webhooks skip " + name
	switch {
	case s.HeldFull:
		r.add(Problem, fmt.Sprintf("it is stalled, %d behind, since it can hold back no more events, and began to fail %s ago: %s", s.Lag, began, s.Failing), skip)
	case s.Lag == 0 && s.GivenUpInARow > 0:
		r.add(Problem, fmt.Sprintf("it has given up its last %d events, and began to fail %s ago: %s", s.GivenUpInARow, began, s.Failing), retry)
	case s.Lag == 0 || s.NextAttempt.IsZero():
		r.add(Problem, fmt.Sprintf("it began to fail %s ago, and is %d behind: %s", began, s.Lag, s.Failing), retry)
	case w.OrderedByKey:
		r.add(Problem, fmt.Sprintf("it began to fail %s ago, and %d events are held behind their keys: %s", began, s.Held, s.Failing), skip)
	default:
		r.add(Problem, fmt.Sprintf("it is stalled, %d behind, and began to fail %s ago: %s", s.Lag, began, s.Failing), skip)
	}
}

func topic(t webhook.TopicInfo, corrupt error, led bool) []Finding {
	r := report{subject: fmt.Sprintf("topic %q", t.Name), about: About{Topic: t.Name}}
	if corrupt != nil {
		r.add(Problem, corrupt.Error(), "delete its webhooks and the topic, and create them again")
	}
	if t.Full {
		r.add(Problem, "it is full, and refuses events",
			"mend or resume its webhooks, or run: tenure topics set "+wire.ShellWord(t.Name)+" --max-events N --max-bytes N")
	}
	if t.Pending > 0 && !led {
		r.addAbsent(Problem, fmt.Sprintf("it has no leader, so %d events wait for their numbers", t.Pending), startANode)
	}
	return r.findings
}
