package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/wire"
)

// A node is a process that leads or works something, or is ready to.
type node struct {
	Name   string        `json:"name"`
	Groups []string      `json:"groups"`
	Leads  []wire.Leader `json:"leads"`
	Works  []work        `json:"works"`
}

type work struct {
	Queue    string   `json:"queue"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
}

func (h *Handler) nodes(ctx context.Context) ([]*node, error) {
	members, err := election.Members(ctx, h.st)
	if err != nil {
		return nil, err
	}
	leaders, err := wire.Leaders(ctx, h.st)
	if err != nil {
		return nil, err
	}
	queues, err := h.queuesAnyhow(ctx)

	byName := map[string]*node{}
	at := func(name string) *node {
		if byName[name] == nil {
			byName[name] = &node{Name: name, Groups: []string{}, Leads: []wire.Leader{}, Works: []work{}}
		}
		return byName[name]
	}
	for _, m := range members {
		at(m.Node).Groups = append(at(m.Node).Groups, m.Group)
	}
	for _, l := range leaders {
		at(l.Node).Leads = append(at(l.Node).Leads, l)
	}
	for _, q := range queues {
		for _, w := range q.Info.Workers {
			at(w.Node).Works = append(at(w.Node).Works, work{Queue: q.Info.Name, Kinds: w.Kinds, Capacity: w.Capacity})
		}
	}
	nodes := slices.AppendSeq([]*node{}, maps.Values(byName))
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, err
}
