package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// The bodies of writes.
type (
	named struct {
		Name string `json:"name"`
	}
	jobRef struct {
		Queue string `json:"queue"`
		ID    string `json:"id"`
	}
	inQueue struct {
		Queue string `json:"queue"`
		Name  string `json:"name"`
	}
	backfill struct {
		inQueue
		From time.Time `json:"from"`
		To   time.Time `json:"to"`
	}
	selection struct {
		Queue    string   `json:"queue"`
		States   []string `json:"states"`
		Kind     string   `json:"kind"`
		Schedule string   `json:"schedule"`
		Tenant   string   `json:"tenant"`
	}
	update struct {
		wire.WebhookSpec
		Incarnation int64 `json:"incarnation"`
		Generation  int64 `json:"generation"`
	}
	replay struct {
		named
		From int64 `json:"from"`
		To   int64 `json:"to"`
	}
	skip struct {
		named
		Number int64 `json:"number"`
	}
	seek struct {
		named
		To *wire.Position `json:"to"`
	}
	rotation struct {
		named
		Secret  string         `json:"secret"`
		Overlap *wire.Duration `json:"overlap"`
	}
)

// about is what the dashboard needs before it draws anything.
type about struct {
	Node   string `json:"node"`
	Writes bool   `json:"writes"`
}

func (h *Handler) newRoutes() map[string]route {
	routes := map[string]route{
		"about": read(func(context.Context, query) (about, error) {
			return about{Node: h.st.Node(), Writes: h.cfg.Writes}, nil
		}),
		"overview": read(h.overview),
		"doctor":   listOf(h.doctor),
		"nodes":    listOf(h.nodes),
		"leaders":  listOf(func(ctx context.Context) ([]wire.Leader, error) { return wire.Leaders(ctx, h.st) }),
	}
	for _, more := range []map[string]route{h.jobRoutes(), h.queueRoutes(), h.tenantRoutes(), h.scheduleRoutes(), h.webhookRoutes(), h.topicRoutes()} {
		maps.Copy(routes, more)
	}
	return routes
}

func (h *Handler) jobRoutes() map[string]route {
	on := func(do func(scheduler.JobRef, context.Context) error) route {
		return act(func(ctx context.Context, j jobRef) error { return do(h.jobs.Queue(j.Queue).Job(j.ID), ctx) })
	}
	onAll := func(do func(scheduler.QueueRef, context.Context, scheduler.Filter) (int, error)) route {
		return write(func(ctx context.Context, s selection) (wire.Count, error) {
			f, err := s.filter()
			if err != nil {
				return wire.Count{}, err
			}
			n, err := do(h.jobs.Queue(s.Queue), ctx, f)
			return wire.Count{Count: int64(n)}, err
		})
	}
	return map[string]route{
		"jobs/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Job, error] {
			f := scheduler.Filter{States: q.states, Kind: q.kind, Schedule: q.schedule, Tenant: q.tenant, After: q.after}
			return wire.Map(h.listJobs(ctx, q.queue, f), func(info scheduler.JobInfo, err error) wire.Job {
				j := wire.JobOf(info, err)
				j.Args = nil
				j.Progress = nil
				j.Result = nil
				j.Errors = j.Errors[max(len(j.Errors)-1, 0):] // they can be large
				j.OnFailure = nil
				j.OnCancel = nil
				return j
			})
		}, "queue", "state", "kind", "schedule", "tenant", "after"),
		"jobs/get": read(func(ctx context.Context, q query) (wire.Job, error) {
			info, err := h.jobs.Queue(q.queue).Job(q.id).Get(ctx)
			return wire.JobOf(info, nil), err
		}, "queue", "id"),
		"jobs/enqueue": write(func(ctx context.Context, j wire.NewJob) (wire.Receipt, error) {
			receipt, err := h.jobs.Enqueue(ctx, j.Job())
			return wire.ReceiptsOf(receipt)[0], err
		}),
		"jobs/cancel":     on(scheduler.JobRef.Cancel),
		"jobs/retry":      on(scheduler.JobRef.Retry),
		"jobs/delete":     on(scheduler.JobRef.Delete),
		"jobs/purge":      onAll(scheduler.QueueRef.Purge),
		"jobs/cancel-all": onAll(scheduler.QueueRef.CancelAll),
	}
}

// filter refuses a selection that could be every job of a queue by mistake.
func (s selection) filter() (scheduler.Filter, error) {
	states, err := wire.ParseStates(s.States)
	if err == nil && len(states) == 0 && s.Tenant == "" {
		err = check.Refuse("states is empty, and so is tenant")
	}
	f := scheduler.Filter{States: states, Kind: s.Kind, Schedule: s.Schedule, Tenant: s.Tenant}
	return f, errors.Join(err, check.Name("queue", s.Queue))
}

func (h *Handler) tenantRoutes() map[string]route {
	on := func(do func(scheduler.TenantRef, context.Context) error) route {
		return act(func(ctx context.Context, t inQueue) error { return do(h.jobs.Queue(t.Queue).Tenant(t.Name), ctx) })
	}
	return map[string]route{
		"tenants/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Tenant, error] {
			tenants, err := h.jobs.Queue(q.queue).Tenants(ctx)
			return each(wire.TenantsOf(tenants), err)
		}, "queue"),
		"tenants/put": act(func(ctx context.Context, t wire.TenantSpec) error {
			return h.jobs.Queue(t.Queue).Tenant(t.Name).Configure(ctx, t.Config())
		}),
		"tenants/pause":  on(scheduler.TenantRef.Pause),
		"tenants/resume": on(scheduler.TenantRef.Resume),
	}
}

func (h *Handler) queueRoutes() map[string]route {
	// The library would take no name for the default queue.
	on := func(do func(scheduler.QueueRef, context.Context) error) func(context.Context, named) error {
		return func(ctx context.Context, n named) error {
			if n.Name == "" {
				return check.Refuse("name is empty")
			}
			return do(h.jobs.Queue(n.Name), ctx)
		}
	}
	return map[string]route{
		"queues/list": listOf(func(ctx context.Context) ([]wire.Queue, error) {
			queues, err := h.queues(ctx)
			return wire.QueuesOf(queues), err
		}),
		"queues/pause":  act(on(scheduler.QueueRef.Pause)),
		"queues/resume": act(on(scheduler.QueueRef.Resume)),
		"queues/delete": act(on(scheduler.QueueRef.Delete)),
		"queues/put": act(func(ctx context.Context, spec wire.QueueSpec) error {
			return on(func(q scheduler.QueueRef, ctx context.Context) error { return q.Configure(ctx, spec.Config()) })(ctx, named{Name: spec.Name})
		}),
	}
}

func (h *Handler) scheduleRoutes() map[string]route {
	ref := func(s inQueue) scheduler.ScheduleRef { return h.jobs.Queue(s.Queue).Schedule(s.Name) }
	on := func(do func(scheduler.ScheduleRef, context.Context) error) route {
		return act(func(ctx context.Context, s inQueue) error { return do(ref(s), ctx) })
	}
	return map[string]route{
		"schedules/list": list(h.listSchedules, "queue", "search"),
		"schedules/get": read(func(ctx context.Context, q query) (wire.Schedule, error) {
			info, err := ref(inQueue{Queue: q.queue, Name: q.name}).Get(ctx)
			return wire.ScheduleOf(info, nil), err
		}, "queue", "name"),
		"schedules/put":    act(func(ctx context.Context, s wire.ScheduleSpec) error { return h.jobs.PutSchedule(ctx, s.Schedule()) }),
		"schedules/pause":  on(scheduler.ScheduleRef.Pause),
		"schedules/resume": on(scheduler.ScheduleRef.Resume),
		"schedules/delete": on(scheduler.ScheduleRef.Delete),
		"schedules/trigger": write(func(ctx context.Context, s inQueue) (wire.Receipt, error) {
			receipt, err := ref(s).Trigger(ctx)
			return wire.ReceiptsOf(receipt)[0], err
		}),
		"schedules/backfill": write(func(ctx context.Context, b backfill) ([]wire.Receipt, error) {
			receipts, err := ref(b.inQueue).Backfill(ctx, b.From, b.To)
			return wire.ReceiptsOf(receipts...), err
		}),
	}
}

// listSchedules yields those of one queue or, if none is named, of all.
func (h *Handler) listSchedules(ctx context.Context, q query) iter.Seq2[wire.Schedule, error] {
	return func(yield func(wire.Schedule, error) bool) {
		queues, err := h.queuesWithSchedules(ctx)
		if err != nil {
			yield(wire.Schedule{}, err)
		}
		for _, queue := range queues {
			if q.queue != "" && q.queue != queue.Name() {
				continue
			}
			for s, err := range wire.Map(queue.Schedules(ctx), wire.ScheduleOf) {
				s.Queue = queue.Name()
				if (err != nil || strings.Contains(s.Name, q.search)) && !yield(s, err) {
					return
				}
			}
		}
	}
}

func (h *Handler) webhookRoutes() map[string]route {
	on := func(do func(webhook.Ref, context.Context) error) route {
		return act(func(ctx context.Context, n named) error { return do(h.hooks.Webhook(n.Name), ctx) })
	}
	store := func(do func(context.Context, webhook.Spec) (string, error)) route {
		return write(func(ctx context.Context, w wire.WebhookSpec) (wire.Secret, error) {
			secret, err := do(ctx, w.Spec())
			return wire.Secret{Name: w.Name, Secret: secret}, err
		})
	}
	return map[string]route{
		"webhooks/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Webhook, error] {
			return func(yield func(wire.Webhook, error) bool) {
				for w, err := range wire.Map(h.hooks.Statuses(ctx, webhook.Filter{}), wire.WebhookOf) {
					if (err != nil || strings.Contains(w.Name, q.search)) && !yield(w, err) {
						return
					}
				}
			}
		}, "search"),
		"webhooks/get": read(func(ctx context.Context, q query) (wire.Webhook, error) {
			return wire.GetWebhook(ctx, h.hooks.Webhook(q.name))
		}, "name"),
		"webhooks/given-up": list(func(ctx context.Context, q query) iter.Seq2[webhook.GivenUp, error] {
			return h.hooks.Webhook(q.name).GivenUp(ctx)
		}, "name"),
		"webhooks/create": store(h.hooks.Create),
		"webhooks/put":    store(h.hooks.Put),
		"webhooks/update": act(func(ctx context.Context, u update) error {
			return h.hooks.Update(ctx, webhook.Info{Spec: u.Spec(), Incarnation: u.Incarnation, Generation: u.Generation})
		}),
		"webhooks/pause":          on(webhook.Ref.Pause),
		"webhooks/resume":         on(webhook.Ref.Resume),
		"webhooks/delete":         on(webhook.Ref.Delete),
		"webhooks/cancel-replays": on(webhook.Ref.CancelReplays),
		"webhooks/skip":           act(func(ctx context.Context, s skip) error { return h.hooks.Webhook(s.Name).Skip(ctx, s.Number) }),
		"webhooks/replay": act(func(ctx context.Context, r replay) error {
			return h.hooks.Webhook(r.Name).Replay(ctx, r.From, cmp.Or(r.To, r.From))
		}),
		"webhooks/seek": act(func(ctx context.Context, s seek) error {
			if s.To == nil {
				return check.Refuse("to is missing")
			}
			return h.hooks.Webhook(s.Name).Seek(ctx, webhook.Position(*s.To))
		}),
		"webhooks/retry-given-up": write(func(ctx context.Context, n named) (wire.Count, error) {
			events, err := h.hooks.Webhook(n.Name).RetryGivenUp(ctx)
			return wire.Count{Count: events}, err
		}),
		"webhooks/rotate": write(func(ctx context.Context, r rotation) (wire.Secret, error) {
			secret, err := h.hooks.Webhook(r.Name).Rotate(ctx, r.Secret, time.Duration(*cmp.Or(r.Overlap, new(wire.DefaultOverlap))))
			return wire.Secret{Name: r.Name, Secret: secret}, err
		}),
		"webhooks/test": write(func(ctx context.Context, n named) (wire.Attempt, error) {
			attempt, err := h.hooks.Webhook(n.Name).Test(ctx)
			return wire.AttemptOf(attempt), err
		}),
	}
}

func (h *Handler) topicRoutes() map[string]route {
	return map[string]route{
		"topics/list": list(func(ctx context.Context, _ query) iter.Seq2[wire.Topic, error] { return wire.Topics(ctx, h.hooks) }),
		"topics/put": act(func(ctx context.Context, t wire.TopicSpec) error {
			return h.hooks.Topic(t.Name).Configure(ctx, t.Config())
		}),
		"topics/delete": act(func(ctx context.Context, n named) error { return h.hooks.Topic(n.Name).Delete(ctx) }),
		"events/list": list(func(ctx context.Context, q query) iter.Seq2[wire.Event, error] {
			after, err := strconv.ParseInt(cmp.Or(q.after, "0"), 10, 64)
			if err != nil {
				return func(yield func(wire.Event, error) bool) {
					yield(wire.Event{}, check.Refuse("after must be an event's number"))
				}
			}
			return wire.Map(h.hooks.Topic(q.topic).Events(ctx, after), wire.EventOf)
		}, "topic", "after"),
		"events/publish": write(func(ctx context.Context, e wire.NewEvent) (wire.Receipt, error) {
			event, err := e.Event()
			if err != nil {
				return wire.Receipt{}, err
			}
			receipt, err := h.hooks.Publish(ctx, event)
			return wire.Receipt{ID: receipt.ID, Outcome: receipt.Outcome.String()}, err
		}),
	}
}
