package wire

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// This file keeps an operator's slip from destroying work, or from seeming to have stopped it.

// ErrHasWork refuses the delete of something that holds work.
var ErrHasWork = fmt.Errorf("%w", scheduler.ErrState)

// CheckQueueIsIdle fails with [ErrHasWork] if deleting the queue would lose unfinished jobs or schedules.
func CheckQueueIsIdle(ctx context.Context, q scheduler.QueueRef) error {
	counts, err := q.Counts(ctx)
	if err != nil {
		return err
	}
	schedules := 0
	for _, err := range q.Schedules(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		schedules++
	}
	states := counts.States
	unfinished := states[scheduler.Scheduled] + states[scheduler.Ready] + states[scheduler.Running] + states[scheduler.Waiting]
	if unfinished+schedules+states[scheduler.Failed] == 0 {
		return nil
	}
	return hasWork(fmt.Sprintf("queue %q has %d unfinished jobs, %d schedules and %d dead letters, which a delete would lose",
		q.Name(), unfinished, schedules, states[scheduler.Failed]))
}

// CheckTopicIsIdle fails with [ErrHasWork] if the topic owes events to its webhooks.
func CheckTopicIsIdle(ctx context.Context, hooks *webhook.Registry, name string) error {
	var webhooks, events int64
	for s, err := range hooks.Statuses(ctx, webhook.Filter{Topic: name}) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		webhooks++
		events += s.Lag
	}
	if events == 0 {
		return nil
	}
	return hasWork(fmt.Sprintf("topic %q is in use, and owes %d events to %d webhooks, which a delete would lose with those webhooks", name, events, webhooks))
}

// ForceDeleteTopic deletes the topic's webhooks first.
func ForceDeleteTopic(ctx context.Context, hooks *webhook.Registry, t webhook.TopicRef) error {
	if err := t.Delete(ctx); !errors.Is(err, webhook.ErrInUse) {
		return err
	}
	for w, err := range hooks.Webhooks(ctx, webhook.Filter{Topic: t.Name()}) {
		if err == nil {
			err = hooks.Webhook(w.Name).AsSeen(w.Incarnation).Delete(ctx)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return t.Delete(ctx)
}

type hasWork string

func (e hasWork) Error() string {
	return string(e) + `; to go ahead, give --force, or "force" over HTTP`
}
func (hasWork) Unwrap() error { return ErrHasWork }

// CheckQueueExists fails with [store.ErrNotFound], and the nearest name, for a queue that was never used.
func CheckQueueExists(ctx context.Context, jobs *scheduler.Scheduler, name string) error {
	queues, err := jobs.Queues(ctx)
	if err != nil {
		return err
	}
	names := make([]string, len(queues))
	for i, q := range queues {
		names[i] = q.Name()
	}
	return checkKnown("queue", jobs.Queue(name).Name(), names)
}

// CheckTenantExists is [CheckQueueExists] for a tenant that has neither settings nor a stored job.
func CheckTenantExists(ctx context.Context, jobs *scheduler.Scheduler, queue, name string) error {
	if err := CheckQueueExists(ctx, jobs, queue); err != nil {
		return err
	}
	tenants, err := jobs.Queue(queue).Tenants(ctx)
	if err != nil {
		return err
	}
	names := make([]string, len(tenants))
	for i, t := range tenants {
		names[i] = t.Info.Name
	}
	unknown := checkKnown("tenant", name, names)
	if unknown != nil && name != "" {
		for _, err := range jobs.Queue(queue).Jobs(ctx, scheduler.Filter{Tenant: name}) {
			return err
		}
	}
	return unknown
}

func checkKnown(noun, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	return fmt.Errorf(`%s %.300q is %w (for one that is yet to be used, give --new, or "new" over HTTP)%s`, noun, name, store.ErrNotFound, search.Suggest(name, known))
}

// PutQueue replaces a queue's settings. Those for finished jobs stay unless the spec has them, since a default could delete jobs.
func PutQueue(ctx context.Context, q scheduler.QueueRef, c scheduler.QueueConfig) error {
	return kv.RetryOnConflict(ctx, func() error {
		info, err := q.Get(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		return q.Reconfigure(ctx, info.Config, c.WithRetentionOf(info.Config))
	})
}

// PutTenant replaces a tenant's settings.
func PutTenant(ctx context.Context, t scheduler.TenantRef, c scheduler.TenantConfig) error {
	return kv.RetryOnConflict(ctx, func() error {
		info, err := t.Get(ctx)
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		return t.Reconfigure(ctx, info.Config, c)
	})
}
