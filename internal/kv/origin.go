package kv

import (
	"context"
	"sync/atomic"

	"github.com/tenure/tenure/internal/kv/rpc"
)

const idKey = "id"

// An Origin tells a store from one on another cluster. etcd's own cluster id is not
// enough, since two clusters that were started with the same flags have the same. The
// store's id is not enough, since a restored copy of a cluster has the same.
type Origin struct {
	idKey   string
	id      string        // empty if it could not be stored
	cluster atomic.Uint64 // as of the last reply
}

// identify takes the store's id from its key, which the first process creates. A process
// that may not write, or finds etcd full, goes without.
func (c *conn) identify(ctx context.Context, stored Entry) (err error) {
	if !stored.Exists() {
		stored, err = c.createIfAbsent(ctx, Op{Key: c.root.Key(idKey), Value: []byte(Nonce())})
	}
	if err != nil && !rpc.Refused(err) {
		return err
	}
	c.origin.id = string(stored.Value)
	return nil
}
