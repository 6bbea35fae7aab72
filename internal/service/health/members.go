package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/store"
)

const statusTimeout = 2 * time.Second

// A reply is a member's status, or why it gave none.
type reply struct {
	endpoint string
	status   *clientv3.StatusResponse
	err      error
}

// ask asks all at once, so that those that are down cost one wait.
func (e Etcd) ask(ctx context.Context, endpoints []string) []reply {
	replies := make([]reply, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() {
			status, err := rpc.Once(ctx, statusTimeout, func(ctx context.Context) (*clientv3.StatusResponse, error) { return e.Client.Status(ctx, endpoint) })
			replies[i] = reply{endpoint: endpoint, status: status, err: err}
		})
	}
	asking.Wait()
	return replies
}

// address is the first of some URLs, without its scheme.
func address(urls []string) string {
	if len(urls) == 0 {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(urls[0], "https://"), "http://")
}

// Members needs no quorum, and no open store.
func (e Etcd) Members(ctx context.Context) ([]api.Member, error) {
	list, err := rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*clientv3.MemberListResponse, error) {
		return e.Client.MemberList(ctx, clientv3.WithSerializable())
	})
	if err != nil {
		return nil, fmt.Errorf("list etcd's members: %w", err)
	}

	// The addresses that were given come first: those that a member advertises may not work from here.
	replies := e.ask(ctx, e.Client.Endpoints())
	replyOf := func(id uint64, urls []string) int {
		answered := slices.IndexFunc(replies, func(r reply) bool {
			return r.err == nil && r.status.Header.GetMemberId() == id && r.status.Header.GetClusterId() == list.Header.GetClusterId()
		})
		if answered >= 0 {
			return answered
		}
		return slices.IndexFunc(replies, func(r reply) bool { return r.err != nil && address([]string{r.endpoint}) == address(urls) })
	}
	var others []string
	for _, listed := range list.Members {
		if replyOf(listed.GetID(), listed.GetClientURLs()) < 0 && !listed.GetIsLearner() {
			others = append(others, listed.GetClientURLs()...)
		}
	}
	replies = append(replies, e.ask(ctx, others)...)

	members := make([]api.Member, len(list.Members))
	for i, listed := range list.Members {
		m := api.Member{ID: strconv.FormatUint(listed.GetID(), 16), Peer: address(listed.GetPeerURLs()), Endpoint: address(listed.GetClientURLs()), Learner: listed.GetIsLearner()}
		m.Name = cmp.Or(listed.GetName(), m.Peer)
		m.Problem = "it does not answer"
		if at := replyOf(listed.GetID(), listed.GetClientURLs()); at >= 0 {
			if errors.Is(replies[at].err, rpctypes.ErrPermissionDenied) {
				return nil, replies[at].err
			}
			replies[at].describe(&m)
		}
		if m.Learner && !m.Healthy {
			m.Problem = "it has yet to catch up"
		}
		members[i] = m
	}
	slices.SortFunc(members, func(a, b api.Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, nil
}

func (r reply) describe(m *api.Member) {
	if r.err != nil {
		return
	}
	m.Endpoint = r.endpoint
	m.Healthy = r.status.Leader != 0
	m.Leader = r.status.Leader == r.status.Header.GetMemberId()
	m.Version = r.status.Version
	m.Bytes = r.status.DbSize
	m.Problem = strings.Join(r.status.Errors, "; ")
}

// RemoveMember refuses to take the vote that the quorum depends on.
func (e Etcd) RemoveMember(ctx context.Context, name string) error {
	members, err := e.Members(ctx)
	if err != nil {
		return err
	}
	var names []string
	var matches, rest []api.Member
	for _, m := range members {
		names = append(names, m.Name)
		if slices.Contains([]string{m.Name, m.Peer, m.ID}, name) {
			matches = append(matches, m)
		} else {
			rest = append(rest, m)
		}
	}
	switch {
	case len(matches) == 0:
		return fmt.Errorf("member %.100q is %w%s", name, store.ErrNotFound, search.Suggest(name, names))
	case len(matches) > 1:
		return &api.Error{Code: api.Invalid, Message: fmt.Sprintf("%d members are named %q: give the address for peers", len(matches), name)}
	case api.Spare(members) < 0:
		return &api.Error{Code: api.WrongState, Message: "the cluster has no quorum, and so cannot remove a member: " + NoQuorum}
	case api.Spare(rest) < 0:
		return &api.Error{Code: api.WrongState, Message: fmt.Sprintf("without %q the cluster would have no quorum: first start or remove the members that are away", name)}
	}

	id, _ := strconv.ParseUint(matches[0].ID, 16, 64) // as it was written above
	_, err = rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*clientv3.MemberRemoveResponse, error) {
		return e.Client.MemberRemove(ctx, id)
	})
	if errors.Is(err, rpctypes.ErrMemberNotFound) {
		return nil // the member that was asked has removed itself, and stopped before it could answer
	}
	return err
}

// NoQuorum is the remedy for a cluster that has lost most of its members.
const NoQuorum = `start the members that are away; if most are lost for good, see "tenure cluster recover --help"`

// Resilience says in a sentence how many more members can be lost.
func Resilience(members []api.Member) string {
	healthy := len(slices.DeleteFunc(slices.Clone(members), func(m api.Member) bool { return !m.Healthy }))
	count := fmt.Sprintf("%d of %d members are healthy", healthy, len(members))
	if spare := api.Spare(members); spare >= 0 {
		return fmt.Sprintf("%s, and %d more can be lost", count, spare)
	}
	return count + ", which is no quorum"
}

// examineCluster says nothing to a user who may not ask.
func (e Etcd) examineCluster(ctx context.Context) []api.Finding {
	const subject = "etcd members"
	members, err := e.Members(ctx)
	if err != nil {
		return nil
	}
	var away []string
	for _, m := range members {
		if !m.Healthy {
			away = append(away, m.Name)
		}
	}
	text := Resilience(members)
	switch {
	case api.Spare(members) < 0:
		return []api.Finding{finding(api.Problem, subject, text, NoQuorum)}
	case len(away) > 0:
		return []api.Finding{finding(api.Warning, subject, text, "start "+strings.Join(away, " and ")+` again, or use "tenure cluster remove"`)}
	case len(members)%2 == 0:
		return []api.Finding{finding(api.Warning, subject, text, "add a member: an even number can lose no more than one fewer can")}
	}
	return []api.Finding{finding(api.Fine, subject, text, "")}
}
