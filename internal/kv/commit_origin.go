package kv

import (
	"github.com/tenure/tenure/internal/base/check"
)

var errOtherCluster = check.Refuse("it was made for a store on another etcd cluster: commit it through a store on that cluster")

// localize returns w as it must be committed through c. A write of another store is
// fine if that is on the same cluster, which a guard on its id proves.
func (c *Committer) localize(w Write) Write {
	origin := w.Origin
	if origin == nil || origin == c.conn.origin || w.Err != nil {
		return w
	}
	id := origin.id
	if origin.cluster.Load() != c.conn.origin.cluster.Load() {
		w.Err = errOtherCluster
	} else if id != "" && id != c.conn.origin.id {
		sameCluster := ValueIs(origin.idKey, id)
		sameCluster.Explain = func(Entry) error { return errOtherCluster }
		sameCluster.origin = true
		w.Guards = append([]Guard{sameCluster}, w.Guards...)
	}
	return w
}
