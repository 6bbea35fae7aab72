package kv

import (
	"context"
	"sync/atomic"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/rpc"
)

const idKey = "id"

var errOtherCluster = check.Refuse("it was made for a store on another etcd cluster: commit it through a store on that cluster")

// An identity tells a store from one on another cluster. etcd's own cluster id is not
// enough, since two clusters that were started with the same flags have the same. The
// store's id is not enough, since a restored copy of a cluster has the same.
type identity struct {
	id      string        // empty if it could not be stored
	cluster atomic.Uint64 // as of the last reply
}

// identify takes the store's id from its key, which the first process creates. A process
// that may not write, or finds etcd full, goes without.
func (db *DB) identify(ctx context.Context, stored Entry) (err error) {
	if !stored.Exists() {
		stored, err = db.claim(ctx, Op{Key: db.Key(idKey), Value: []byte(Nonce())})
	}
	if err != nil && !rpc.Refused(err) {
		return err
	}
	db.identity.id = string(stored.Value)
	return nil
}

// localize returns w as it must be committed through db. A write of another store is
// fine if that is on the same cluster, which a guard on its id proves.
func (db *DB) localize(w Write) Write {
	origin := w.Origin
	if origin == nil || origin == db || w.Err != nil {
		return w
	}
	id := origin.identity.id
	if origin.identity.cluster.Load() != db.identity.cluster.Load() {
		w.Err = errOtherCluster
	} else if id != "" && id != db.identity.id {
		sameCluster := ValueIs(origin.Key(idKey), id)
		sameCluster.Explain = func(Entry) error { return errOtherCluster }
		sameCluster.origin = true
		w.Guards = append([]Guard{sameCluster}, w.Guards...)
	}
	return w
}
