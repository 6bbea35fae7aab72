package election

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/store"
)

// A Member is a process that runs a [Group].
type Member struct{ Group, Node string }

// Members returns the members of all the store's groups.
func Members(ctx context.Context, st *store.Store) (members []Member, err error) {
	db := (*kv.DB)(st)
	for e, err := range db.Reader().Scan(ctx, kv.Prefix(db.Root().Key(kv.Groups))) {
		if err != nil {
			return nil, fmt.Errorf("list the members of groups: %w", err)
		}
		m, _, _ := kv.Decode[kv.Member](e) // a corrupt one is no member
		if group, ok := kv.Name(e.Key[:strings.LastIndexByte(e.Key, '/')], db.Root().Key(kv.Groups)); ok && m.Node != "" {
			members = append(members, Member{Group: group, Node: m.Node})
		}
	}
	return members, nil
}

// A member is a process that runs a group, as its leased key describes it.
type member struct {
	kv.Member
	hash uint64
}

func (m member) meets(needs []string) bool {
	return !slices.ContainsFunc(needs, func(need string) bool { return !slices.Contains(m.Offers, need) })
}

// prefer picks a node by rendezvous hashing: each scores the election, and the
// highest wins. A node that comes or goes then moves only its own share. The
// hash is part of the stored format, since members must agree on it.
func prefer(members map[string]member, election uint64, needs []string) (node string) {
	var best uint64
	for _, m := range members {
		if score := mix(m.hash ^ election); m.meets(needs) && (node == "" || score > best) {
			node = m.Node
			best = score
		}
	}
	return node
}

func hash(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // never fails
	return mix(h.Sum64())
}

// mix is the finalizer of SplitMix64. FNV alone scores similar names alike.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (g *Group) applyMembers(changes []kv.Entry, _ int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range changes {
		stored, _, err := kv.Decode[kv.Member](e)
		if err != nil {
			g.log.Error("corrupt member", zap.Error(err))
		}
		m := member{Member: stored, hash: hash(stored.Node)}
		if m.Node == "" {
			delete(g.members, e.Key)
		} else {
			g.members[e.Key] = m
		}
	}
	g.markAll()
	g.membersChanged.Raise()
}

// stayMember keeps this process's key in the group until ctx ends.
func (g *Group) stayMember(ctx context.Context, members *kv.Feed) error {
	var pace backoff.Loop
	for {
		err := g.joinOnce(ctx, members, &pace)
		if ctx.Err() == nil && rpc.Refused(err) && !recoverable(err) {
			return err
		}
		if !pace.Wait(ctx) {
			return nil
		}
		g.log.Debug("joining the group again", zap.Error(err))
	}
}

func (g *Group) joinOnce(ctx context.Context, members *kv.Feed, pace *backoff.Loop) error {
	own, err := g.db.Process().Leases.Grant(ctx)
	if err != nil {
		g.db.Process().NoteIfFull(err)
		return err
	}
	defer func() { _ = own.Revoke() }() // failing that, it expires
	put := kv.Encode(fmt.Sprintf("%s%x", g.prefix, own.ID()), g.self.Member, nil)
	put.Lease = own.ID()
	revision, err := g.db.Committer().Commit(ctx, kv.Write{Verb: "join group", Name: g.name, Ops: []kv.Op{put}})
	if err == nil {
		err = members.Wait(ctx, revision)
	}
	for err == nil && g.hasMember(put.Key) {
		select {
		case <-g.membersChanged:
		case <-own.Context().Done():
			return context.Cause(own.Context())
		case <-ctx.Done():
			return nil
		}
		pace.Reset()
	}
	return err
}

func (g *Group) hasMember(key string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, ok := g.members[key]
	return ok
}
