package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/jobs/index"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/store"
)

// hitsOfEachSort bounds what a search finds of jobs, of webhooks, and so on.
const hitsOfEachSort = 20

// A hit is something that a search has found.
type hit struct {
	// What is job, run, batch, schedule, tenant, queue, webhook, topic or event.
	What  string `json:"what"`
	Name  string `json:"name"`
	Queue string `json:"queue,omitempty"`
	Topic string `json:"topic,omitempty"`
	State string `json:"state,omitempty"`
	// Exact says that its name is the text, and no more.
	Exact bool `json:"exact"`
}

// search finds things by a part of their id or name. An event is found only by its whole id.
func (h *Handler) search(ctx context.Context, q query) iter.Seq2[hit, error] {
	typed := strings.TrimSpace(q.search)
	if err := check.Between("the length of search", len(typed), 1, 2*check.MaxName); err != nil {
		return each[hit](nil, err)
	}
	var hits []hit
	for _, find := range []func(context.Context, string) ([]hit, error){h.findWork, h.findWebhooks, h.findEvents, h.findPlaces} {
		some, err := find(ctx, typed)
		if err != nil {
			return each[hit](nil, err)
		}
		hits = append(hits, some...)
	}
	var exact, partial []hit
	for _, found := range hits {
		found.Exact = search.For(typed).Is(found.Name)
		if found.Exact {
			exact = append(exact, found)
		} else {
			partial = append(partial, found)
		}
	}
	return each(slices.Concat(exact, partial), nil)
}

func (h *Handler) findWork(ctx context.Context, typed string) (hits []hit, _ error) {
	m := h.awaitMirror(ctx)
	if m == nil {
		return nil, errNotRunning
	}
	found, err := index.Find(ctx, m, typed, hitsOfEachSort)
	for _, f := range found {
		hits = append(hits, hit{What: f.What, Name: f.Name, Queue: f.Queue, State: f.State})
	}
	return hits, err
}

// findWebhooks looks among the names of the last sample, and for one that is newer by its exact name.
func (h *Handler) findWebhooks(ctx context.Context, typed string) (hits []hit, _ error) {
	text := search.For(typed)
	var names []string
	if check.Name("", typed) == nil {
		names = append(names, typed)
	}
	for _, w := range h.history.webhookStates() {
		if w.name != typed && (text.Is(w.name) || len(names) < hitsOfEachSort && text.Matches(w.name)) {
			names = append(names, w.name)
		}
	}
	for w, err := range wireWebhooks(h.hooks.StatusesOf(ctx, names...)) {
		if err != nil {
			return nil, err
		}
		hits = append(hits, hit{What: "webhook", Name: w.Name, Topic: w.Topic, State: string(w.Status.State)})
	}
	return hits, nil
}

func (h *Handler) findEvents(ctx context.Context, typed string) (hits []hit, _ error) {
	events, err := h.hooks.FindEvents(ctx, typed)
	if errors.Is(err, store.ErrInvalid) {
		return nil, nil // no event can have such an id
	}
	for _, e := range events {
		hits = append(hits, hit{What: "event", Name: e.ID, Topic: e.Topic})
	}
	return hits, err
}

// findPlaces finds queues and topics.
func (h *Handler) findPlaces(ctx context.Context, typed string) ([]hit, error) {
	queues, err := h.jobs.Queues(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := h.hooks.Topics(ctx)
	return slices.Concat(byName("queue", queues, typed), byName("topic", topics, typed)), err
}

func byName[T interface{ Name() string }](what string, all []T, typed string) (hits []hit) {
	text := search.For(typed)
	for _, one := range all {
		if name := one.Name(); text.Is(name) || len(hits) < hitsOfEachSort && text.Matches(name) {
			hits = append(hits, hit{What: what, Name: name})
		}
	}
	return hits
}
