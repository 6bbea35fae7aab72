package health

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
)

// Outboxes reads how each stands.
func (e Examiner) Outboxes(ctx context.Context) ([]api.Outbox, error) {
	stored, err := outbox.ReadStatuses(ctx, (*kv.DB)(e.Store))
	now := stamp.Now()
	all := []api.Outbox{}
	for _, s := range stored {
		view := api.Outbox{
			ID:        s.ID,
			Database:  s.Database,
			Node:      s.Node,
			At:        s.At.Time().UTC(),
			Lag:       api.Duration(s.Lag(now).Round(time.Millisecond)),
			Stale:     s.IsStale(now),
			Problem:   s.Problem,
			Waiting:   s.Waiting,
			Held:      s.Held,
			Refused:   s.Refused,
			HeldSince: s.HeldSince.Time().UTC(),
			Holds:     append([]string{}, s.Holds...),
			Refusals:  []api.OutboxRefusal{},
			Gap:       s.Gap.Time().UTC(),
		}
		for _, r := range s.Refusals {
			view.Refusals = append(view.Refusals, api.OutboxRefusal{Row: r.Row, Sort: string(r.Sort), Created: r.Created.Time().UTC(), Problem: r.Problem})
		}
		all = append(all, view)
	}
	return all, err
}

// Outbox judges one.
func Outbox(o api.Outbox, now time.Time) []api.Finding {
	r := report{subject: fmt.Sprintf("outbox in %q", o.Database)}
	lag := time.Duration(o.Lag)
	level := api.Warning
	if lag > outboxAlarm {
		level = api.Problem
	}
	switch {
	case o.Problem != "":
		r.add(level, fmt.Sprintf("it has not been relayed for %s: %s", span(lag), o.Problem), "mend that, and it catches up by itself")
	case o.Stale:
		r.add(level, fmt.Sprintf("nobody has relayed it for %s", span(lag)),
			`if etcd is full, see to that; otherwise start a node with its database, as "tenure serve --outbox" is; if it is no longer in use: tenure outbox forget --id `+o.ID)
	case lag > lagNotice:
		r.add(level, fmt.Sprintf("it is %s behind, with %d rows", span(lag), o.Waiting), "rows come faster than etcd takes them, or a large transaction is being worked off")
	}
	if o.Held > 0 {
		r.add(api.Warning, fmt.Sprintf("%d rows are held, the first for %s: %s", o.Held, span(now.Sub(o.HeldSince)), firstLine(strings.Join(o.Holds, "; "))),
			`see to that cause, and they go on by themselves, in order; to give one up: tenure outbox delete --row N --force`)
	}
	if len(o.Refusals) > 0 {
		first := o.Refusals[0]
		r.add(api.Problem, fmt.Sprintf("%d rows that were committed are refused; the first is row %d: %s", o.Refused, first.Row, firstLine(first.Problem)),
			`mend the cause, or the row in the view tenure.refused, and run "tenure outbox retry --all"; or "tenure outbox delete --row N"`)
	}
	if now.Sub(o.Gap) < gapNotice {
		r.add(api.Problem, fmt.Sprintf("at %s etcd was found restored from a backup that is older than the rows which it keeps, so the first rows after that backup were not relayed again", o.Gap.Format(time.RFC3339)),
			"make that work anew from your own tables, and raise --outbox-keep to the age of your backups")
	}
	return OrFine(r.findings, r.subject, "it is up to date")
}

const outboxAlarm = 5 * time.Minute

func (e Examiner) outboxes(ctx context.Context) (found []api.Finding, _ error) {
	all, err := e.Outboxes(ctx)
	for _, o := range all {
		found = append(found, Outbox(o, time.Now())...)
	}
	return found, err
}
