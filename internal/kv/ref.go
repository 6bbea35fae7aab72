package kv

// The trees under the prefix that hold what a record owns.
const (
	Records   = "records/"
	Statuses  = "status/"
	Elections = "elections/"
)

// Groups is the tree of the members of groups of elections.
const Groups = "groups/"

// A Member is the value of a key in [Groups].
type Member struct {
	Node   string   `json:"node"`
	Offers []string `json:"offers,omitempty"`
}

// A Ref names one incarnation of something that can own records and elections.
type Ref struct {
	DB          *DB
	Scope       string // its place in each tree; empty for the store itself
	Incarnation int64
	Alive       []Guard // hold while it and its own owners are alive
}

// Scope is the place, in each tree, of what the named member of a collection
// owns. No escaped name starts with "@", so it never meets a name.
func Scope(collection, name string) string {
	return "@" + Escape(collection) + "/" + Escape(name) + "/"
}

// DeleteScope removes everything in a scope: records, statuses, election keys.
func (r Root) DeleteScope(scope string) []Op {
	return []Op{
		DeleteSpan(Prefix(r.Key(Records + scope))),
		DeleteSpan(Prefix(r.Key(Statuses + scope))),
		DeleteSpan(Prefix(r.Key(Elections + scope))),
	}
}
