package testkit

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Keys returns the keys that contain part.
func (e *Etcd) Keys(part string) []string {
	e.t.Helper()
	var keys []string
	for _, kv := range Must(e.Client().Get(Context(e.t), "", clientv3.WithPrefix(), clientv3.WithKeysOnly()))(e.t).Kvs {
		if strings.Contains(string(kv.GetKey()), part) {
			keys = append(keys, string(kv.GetKey()))
		}
	}
	return keys
}

// Leased returns the keys that are on a lease, but for the stores' lanes.
func (e *Etcd) Leased() []string {
	e.t.Helper()
	var keys []string
	for _, kv := range Must(e.Client().Get(Context(e.t), "", clientv3.WithPrefix()))(e.t).Kvs {
		if kv.GetLease() != 0 && !strings.Contains(string(kv.GetKey()), "/lanes/") {
			keys = append(keys, string(kv.GetKey()))
		}
	}
	return keys
}

// Put writes a key behind the library's back, and returns the revision.
func (e *Etcd) Put(key, value string) int64 {
	e.t.Helper()
	return Must(e.Client().Put(Context(e.t), key, value))(e.t).Header.GetRevision()
}

// Value reads a key that exists.
func (e *Etcd) Value(key string) string {
	e.t.Helper()
	return string(Must(e.Client().Get(Context(e.t), key))(e.t).Kvs[0].GetValue())
}

// Delete removes the keys under prefix behind the library's back.
func (e *Etcd) Delete(prefix string) {
	e.t.Helper()
	Must(e.Client().Delete(Context(e.t), prefix, clientv3.WithPrefix()))(e.t)
}

// RevokeLeaseOf revokes, from outside, the lease that key is on.
func (e *Etcd) RevokeLeaseOf(key string) {
	e.t.Helper()
	id := Must(e.Client().Get(Context(e.t), key))(e.t).Kvs[0].GetLease()
	Must(e.Client().Revoke(Context(e.t), clientv3.LeaseID(id)))(e.t)
}

// Compact drops all history.
func (e *Etcd) Compact() {
	e.t.Helper()
	e.Put("/testkit", "")
	Must(e.Client().Compact(Context(e.t), e.Put("/testkit", ""), clientv3.WithCompactPhysical()))(e.t)
}

// Record watches everything from now on. The returned function gives the
// changes so far, in order, to keys that contain part.
func (e *Etcd) Record() func(part string) []*clientv3.Event {
	watch := e.Client().Watch(e.t.Context(), "", clientv3.WithPrefix(), clientv3.WithRev(e.Put("/testkit", "")+1))
	var all []*clientv3.Event
	return func(part string) (events []*clientv3.Event) {
		e.t.Helper()
		now := Must(e.Client().Put(context.Background(), "/testkit", ""))(e.t).Header.GetRevision()
		for len(all) == 0 || all[len(all)-1].GetKv().GetModRevision() < now {
			reply := Receive(e.t, watch)
			Must(0, reply.Err())(e.t)
			all = append(all, reply.Events...)
		}
		for _, event := range all {
			if strings.Contains(string(event.GetKv().GetKey()), part) {
				events = append(events, event)
			}
		}
		return events
	}
}

// Reclaim does what an operator does for an etcd that has reached its quota.
func (e *Etcd) Reclaim() {
	e.t.Helper()
	ctx := Context(e.t)
	client := e.Client()
	_, err := client.Compact(ctx, Must(client.Get(ctx, "/testkit"))(e.t).Header.GetRevision(), clientv3.WithCompactPhysical())
	if !errors.Is(err, rpctypes.ErrCompacted) { // by the server's own compactor
		Must(0, err)(e.t)
	}
	Must(client.Defragment(ctx, e.Endpoint()))(e.t)
	Must(client.AlarmDisarm(ctx, &clientv3.AlarmMember{}))(e.t)
}
