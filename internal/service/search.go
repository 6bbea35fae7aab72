package service

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

const (
	// shownOfEachSort bounds what a search shows of jobs, of webhooks, and so on.
	shownOfEachSort = 20
	// hitsOfEachSort is how many it looks for, so as to know that there are more.
	hitsOfEachSort = shownOfEachSort + 1
)

// search finds things by a label, or by a part of their id or name. An event, and what has left etcd, is found only by its whole id.
func (s *Service) search(ctx context.Context, q api.SearchQuery) iter.Seq2[api.Hit, error] {
	typed := strings.TrimSpace(q.Search)
	if err := check.Between("the length of search", len(typed), 1, 2*check.MaxName); err != nil {
		return seq.Of[api.Hit](nil, err)
	}
	finders := []func(context.Context, string) ([]api.Hit, error){s.findWork, s.findArchivedWork, s.findWebhooks, s.findEvents, s.findLabelledEvents, s.findPlaces}
	if q.SkipArchive {
		ctx = history.WithoutAsking(ctx)
	}
	var hits []api.Hit
	for _, find := range finders {
		some, err := find(ctx, typed)
		if err != nil && (!q.SkipArchive || !errors.Is(err, store.ErrNoArchive)) {
			return seq.Of[api.Hit](nil, err)
		}
		for _, hit := range some {
			if !slices.ContainsFunc(hits, func(other api.Hit) bool { return isSame(hit, other) }) {
				hits = append(hits, hit)
			}
		}
	}
	var exact, partial []api.Hit
	for _, found := range hits {
		found.Exact = search.For(typed).Is(found.Name)
		if found.Exact {
			exact = append(exact, found)
		} else {
			partial = append(partial, found)
		}
	}
	visible, err := seq.Collect(inScope(ctx, seq.Of(slices.Concat(exact, partial), nil)), 0)
	return seq.Of(firstOfEachSort(visible), err)
}

// firstOfEachSort keeps every exact hit too.
func firstOfEachSort(hits []api.Hit) (kept []api.Hit) {
	counts := map[string]int{}
	last := map[string]int{}
	for _, hit := range hits {
		if counts[hit.What] >= shownOfEachSort && !hit.Exact {
			kept[last[hit.What]].More = true
			continue
		}
		counts[hit.What]++
		last[hit.What] = len(kept)
		kept = append(kept, hit)
	}
	return kept
}

func isSame(a, b api.Hit) bool {
	return a.What == b.What && a.Name == b.Name && a.Queue == b.Queue && a.Topic == b.Topic && a.Incarnation == b.Incarnation
}

func (s *Service) findWork(ctx context.Context, typed string) ([]api.Hit, error) {
	m, err := s.index(ctx)
	if err != nil {
		return nil, err
	}
	return allOf[api.Hit](index.Find(ctx, m, typed, hitsOfEachSort))
}

func (s *Service) findArchivedWork(ctx context.Context, typed string) ([]api.Hit, error) {
	return allOf[api.Hit](kv.Reveal(s.Jobs).FindArchived(ctx, typed, []string{typed, visitOf(ctx).own(typed)}, hitsOfEachSort))
}

func (s *Service) findLabelledEvents(ctx context.Context, typed string) (hits []api.Hit, _ error) {
	events, err := s.Hooks.FindLabelled(ctx, typed)
	for _, e := range events[:min(len(events), hitsOfEachSort)] {
		hits = append(hits, api.Hit{What: "event", Name: e.ID, Topic: e.Topic, Label: label.Of(e.Labels).Found(typed)})
	}
	return hits, err
}

// findWebhooks looks among the names of the last sample, and for one that is newer by its exact name.
func (s *Service) findWebhooks(ctx context.Context, typed string) (hits []api.Hit, _ error) {
	text := search.For(typed)
	var names []string
	if check.Name("", typed) == nil {
		names = append(names, typed)
	}
	for _, w := range s.recent.webhookStates() {
		if w.name != typed && (text.Is(w.name) || len(names) < hitsOfEachSort && text.Matches(w.name)) {
			names = append(names, w.name)
		}
	}
	for w, err := range views(s.Hooks.StatusesOf(ctx, names...), webhookOf) {
		if err != nil {
			return nil, err
		}
		hits = append(hits, api.Hit{What: "webhook", Name: w.Name, Topic: w.Topic, State: string(w.Status.State)})
	}
	return hits, nil
}

func (s *Service) findEvents(ctx context.Context, typed string) (hits []api.Hit, _ error) {
	events, err := s.Hooks.FindEvents(ctx, typed)
	if errors.Is(err, store.ErrInvalid) {
		return nil, nil // no event can have such an id
	}
	for _, e := range events {
		hits = append(hits, api.Hit{What: "event", Name: e.ID, Topic: e.Topic})
	}
	return hits, err
}

// findPlaces finds queues and topics.
func (s *Service) findPlaces(ctx context.Context, typed string) ([]api.Hit, error) {
	queues, err := s.Jobs.Queues(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := s.Hooks.Topics(ctx)
	return slices.Concat(byName("queue", queues, typed), byName("topic", topics, typed)), err
}

func byName[T interface{ Name() string }](what string, all []T, typed string) (hits []api.Hit) {
	text := search.For(typed)
	for _, one := range all {
		if name := one.Name(); text.Is(name) || len(hits) < hitsOfEachSort && text.Matches(name) {
			hits = append(hits, api.Hit{What: what, Name: name})
		}
	}
	return hits
}
