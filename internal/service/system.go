package service

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/backups"
	"github.com/tenure/tenure/internal/service/health"
)

func (s *Service) addSystem() {
	handle(s, api.About, func(ctx context.Context, _ api.Nothing) (api.Server, error) {
		v := visitOf(ctx)
		about := api.Server{Node: s.Store.Node(), Writes: !v.ReadOnly && v.Role != api.ViewerRole, Caller: v.Identity, SignedIn: v.SignedIn, Prefix: string(s.db.Root()), Format: kv.Format}
		for _, e := range s.endpoints {
			if v.mayUse(e) {
				about.Operations = append(about.Operations, e.Name)
			}
		}
		return about, nil
	})
	handle(s, api.Overview, s.overview)
	listAll(s, api.Doctor, s.doctor)
	list(s, api.Search, s.search)
	listAll(s, api.Nodes, s.nodes)
	listAll(s, api.Leaders, func(ctx context.Context, _ api.Paging) ([]api.Leader, error) { return s.leaders(ctx) })
	handle(s, api.RecoverSpace, func(ctx context.Context, _ api.Nothing) (api.Recovery, error) { return s.etcd().RecoverSpace(ctx) })
	listAll(s, api.ClusterStatus, func(ctx context.Context, _ api.Paging) ([]api.Member, error) { return s.etcd().Members(ctx) })
	listAll(s, api.ClusterBackups, func(ctx context.Context, _ api.Paging) ([]api.Backup, error) {
		return allOf[api.Backup](backups.List(ctx, s.db.Client()))
	})
	act(s, api.ClusterRemove, func(ctx context.Context, n api.Named) error { return s.etcd().RemoveMember(ctx, n.Name) })
	handle(s, api.Apply, s.apply)
	handle(s, api.Export, func(ctx context.Context, _ api.Nothing) (api.Exported, error) { return s.export(ctx, &exporter{}) })
	handle(s, api.ExportWhole, func(ctx context.Context, _ api.Nothing) (api.Exported, error) {
		return s.export(ctx, &exporter{wholeURLs: true})
	})
}

func (s *Service) etcd() health.Etcd {
	return health.Etcd{Client: s.db.Client(), Prefix: string(s.db.Root())}
}

// leaders lists the elections that have a holder.
func (s *Service) leaders(ctx context.Context) ([]api.Leader, error) {
	seats, err := election.Seats(ctx, s.Store)
	leaders := make([]api.Leader, len(seats))
	for i, seat := range seats {
		l := api.Leader{Kind: "election", Name: seat.Election, Owner: seat.Owner, Node: seat.Leader, Token: seat.Token, Waiting: seat.Waiting}
		for _, kind := range []string{"queue", "topic", "webhook"} {
			if escaped, ok := strings.CutPrefix(seat.Owner, "tenure."+kind+"s/"); ok {
				name, _ := url.PathUnescape(escaped)
				l.Kind = kind
				l.Name = cmp.Or(name, escaped)
				l.Owner = ""
			}
		}
		leaders[i] = l
	}
	slices.SortStableFunc(leaders, func(a, b api.Leader) int { return cmp.Compare(a.Kind, b.Kind) })
	return leaders, err
}

func (s *Service) nodes(ctx context.Context, _ api.Paging) ([]api.Node, error) {
	members, err := election.Members(ctx, s.Store)
	if err != nil {
		return nil, err
	}
	leaders, err := s.leaders(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := s.statuses(ctx)

	byName := map[string]*api.Node{}
	at := func(name string) *api.Node {
		if byName[name] == nil {
			byName[name] = &api.Node{Name: name, Groups: []string{}, Leads: []api.Leader{}, Works: []api.NodeWork{}}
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
			node := at(w.Node)
			node.Gateway = w.Gateway
			node.Works = append(node.Works, api.NodeWork{Queue: q.Info.Name, Kinds: w.Kinds, Capacity: w.Capacity, Tenant: w.Tenant})
		}
	}
	var nodes []api.Node
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		nodes = append(nodes, *byName[name])
	}
	return nodes, err
}
