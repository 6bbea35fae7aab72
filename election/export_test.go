package election

import "github.com/tenure/tenure/internal/kv"

// Preferred is the node on which a group of the given nodes places an election.
func Preferred(prefix string, nodes []string) string {
	members := map[string]member{}
	for _, node := range nodes {
		members[node] = member{Member: kv.Member{Node: node}, hash: hash(node)}
	}
	return prefer(members, hash(prefix), nil)
}

// Size is how many members the group has seen.
func (g *Group) Size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.members)
}
