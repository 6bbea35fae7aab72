package admin

import (
	"context"
	"maps"
	"sync"

	"github.com/tenure/tenure/internal/openapi"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// The bodies of writes that several routes share.
type (
	// seen is what the caller has seen of a record. The write fails unless that still holds.
	seen struct {
		IfIncarnation int64 `json:"if_incarnation"`
	}
	named struct {
		Name string `json:"name"`
		seen
	}
	jobRef struct {
		Queue string `json:"queue"`
		ID    string `json:"id"`
		seen
		IfState scheduler.State `json:"if_state"`
	}
	inQueue struct {
		Queue string `json:"queue"`
		Name  string `json:"name"`
		seen
	}
	// A deletion is of a queue or a topic.
	deletion struct {
		named
		Force bool `json:"force"`
	}
)

func (h *Handler) job(j jobRef) scheduler.JobRef {
	return h.jobs.Queue(j.Queue).Job(j.ID).AsSeen(j.IfIncarnation, j.IfState)
}

func (h *Handler) webhook(n named) webhook.Ref {
	return h.hooks.Webhook(n.Name).AsSeen(n.IfIncarnation)
}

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
		"search":   list(h.search, "search"),
		"nodes":    listOf(h.nodes),
		"leaders":  listOf(func(ctx context.Context) ([]wire.Leader, error) { return wire.Leaders(ctx, h.st) }),
	}
	groups := []map[string]route{
		h.jobRoutes(), h.selectionRoutes(), h.queueRoutes(), h.tenantRoutes(), h.batchRoutes(), h.workflowRoutes(),
		h.scheduleRoutes(), h.calendarRoutes(), h.webhookRoutes(), h.topicRoutes(),
	}
	for _, more := range groups {
		maps.Copy(routes, more)
	}
	described := maps.Clone(routes)
	document := sync.OnceValue(func() *openapi.Document { return describe(described) })
	routes[documentRoute] = read(func(context.Context, query) (*openapi.Document, error) { return document(), nil })
	return routes
}
