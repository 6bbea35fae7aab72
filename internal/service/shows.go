package service

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/seq"
)

// inScope leaves out the items of a list that its caller may not see.
func inScope[Item any](ctx context.Context, items iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	v := visitOf(ctx)
	if v.IsWhole() {
		return items
	}
	return func(yield func(Item, error) bool) {
		for item, err := range items {
			shown := false
			if err == nil {
				shown, err = shows(ctx, v, item)
			}
			if (err != nil || shown) && !yield(item, err) {
				return
			}
		}
	}
}

// shows hides an item of a type that it does not know.
func shows[Item any](ctx context.Context, v *visit, item Item) (bool, error) {
	isTenants := func(tenant string) bool { return v.Tenant == "" || v.Tenant == tenant }
	switch item := any(item).(type) {
	case api.Job, api.DeadLetters, api.Calendar, api.Event, api.Fate, api.LogEntry, api.GivenUp, api.TickStretch:
		return true, nil // the request was confined
	case string: // a queue's name
		return v.knowsOf(item), nil
	case api.Queue:
		return reaches(cmp.Or(v.forAllTenants(), v.checkQueue(item.Name)))
	case api.Tenant:
		return isTenants(item.Name), nil
	case api.Batch:
		return v.own(item.Name) == item.Name, nil
	case api.Schedule:
		return isTenants(item.Tenant) && v.checkQueue(item.Queue) == nil, nil
	case api.Action:
		return v.showsAction(item), nil
	case api.Topic:
		return reaches(v.checkTopic(ctx, item.Name))
	case api.Webhook:
		return reaches(v.checkTopic(ctx, item.Topic))
	case api.Hit:
		return v.showsHit(ctx, item)
	case api.Finding:
		return v.showsFinding(ctx, item.About)
	}
	return false, nil
}

// knowsOf tells a tenant only of the queues that its scope names, since others may be named for other customers.
func (v *visit) knowsOf(queue string) bool {
	return v.checkQueue(queue) == nil && (v.Tenant == "" || len(v.Queues) > 0)
}

func (v *visit) showsAction(a api.Action) bool {
	return v.checkQueue(a.Queue) == nil && (v.Tenant == "" || a.Tenant == v.Tenant)
}

func (v *visit) showsHit(ctx context.Context, hit api.Hit) (bool, error) {
	switch hit.What {
	case "topic":
		return reaches(v.checkTopic(ctx, hit.Name))
	case "webhook", "event":
		return reaches(v.checkTopic(ctx, hit.Topic))
	case "queue":
		return v.knowsOf(hit.Name), nil
	}
	if err := v.checkQueue(hit.Queue); err != nil || v.Tenant == "" {
		return reaches(err)
	}
	var found owner
	var err error
	switch hit.What {
	case "job", "run":
		found, err = v.jobOwner(ctx, hit.Queue, hit.Incarnation)(hit.Name)
	case "schedule":
		found, err = v.scheduleOwner(ctx, hit.Queue)(hit.Name)
	case "batch":
		found.isOurs = v.own(hit.Name) == hit.Name
	case "tenant":
		found.isOurs = hit.Name == v.Tenant
	}
	return found.isOurs, unlessAbsent(err)
}

// showsFinding shows a tenant none about a queue, since those count and name the jobs of all.
func (v *visit) showsFinding(ctx context.Context, about api.Subject) (bool, error) {
	switch {
	case about.Queue != "":
		return v.checkQueue(about.Queue) == nil && (v.Tenant == "" || about.Tenant == v.Tenant), nil
	case about.Webhook != "":
		info, err := v.service.Hooks.Webhook(about.Webhook).Get(ctx)
		if err != nil {
			return false, unlessAbsent(err)
		}
		return reaches(v.checkTopic(ctx, info.Topic))
	case about.Topic != "":
		return reaches(v.checkTopic(ctx, about.Topic))
	}
	return false, nil
}

// confineSummary takes out the charts and the webhooks' figures too, which sum up everything.
func confineSummary(ctx context.Context, whole api.Summary, findings []api.Finding) (api.Summary, error) {
	queues, badQueues := seq.Collect(inScope(ctx, seq.Of(whole.Queues, nil)), 0)
	findings, badFindings := seq.Collect(inScope(ctx, seq.Of(findings, nil)), 0)
	return api.Summary{
		Queues:       append([]api.Queue{}, queues...),
		Webhooks:     api.WebhookSummary{Troubled: []api.Webhook{}},
		Jobs:         []api.JobSample{},
		Lag:          []api.LagSample{},
		Findings:     append([]api.Finding{}, findings[:min(len(findings), maxFindings)]...),
		FindingCount: len(findings),
	}, errors.Join(badQueues, badFindings)
}
