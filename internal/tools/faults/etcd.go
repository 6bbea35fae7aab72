//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

const quota = 48 << 20

// outsideFaults is what a careless tool might do to the nodes' keys.
var outsideFaults = []fault{
	{
		name: "delete-key",
		inject: func(i *injector) error {
			return i.withKey("elections/", func(ctx context.Context, kv *mvccpb.KeyValue) error {
				_, err := i.etcd.Client.Delete(ctx, string(kv.GetKey()))
				return err
			})
		},
	},
	{name: "delete-election", inject: func(i *injector) error { return i.deleteAll("elections/alone/") }},
	{
		name: "revoke",
		inject: func(i *injector) error {
			return i.withKey([]string{"elections/", "lanes/", "groups/", "queues/east/workers/"}[i.random.IntN(4)], func(ctx context.Context, kv *mvccpb.KeyValue) error {
				if _, err := i.etcd.Client.Revoke(ctx, clientv3.LeaseID(kv.GetLease())); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
					return err
				}
				return nil
			})
		},
	},
	// A new leader's watch has yet to show what was saved before its term.
	{
		name: "stale-cursors",
		inject: func(i *injector) error {
			i.orderAll("hold-webhooks")
			defer i.orderAll("release-webhooks")
			i.wait(1, 1.5)
			defer i.wait(1.5, 2)
			return i.deleteAll("elections/@tenure.webhooks/")
		},
	},
	// One member's watches fall behind the others', and leaders change meanwhile.
	{
		name: "lag",
		inject: func(i *injector) error {
			member := i.random.IntN(len(i.etcd.Members))
			for _, n := range i.nodes {
				n.links[member].Block(proxy.Replies)
				defer n.links[member].Mend()
			}
			i.wait(0.5, 1)
			defer i.wait(2, 3)
			return i.deleteAll("elections/@tenure.webhooks/")
		},
	},
}

var killLeader = fault{name: "kill-etcd-leader", inject: func(i *injector) error {
	leader, err := i.etcd.Leader(i.ctx)
	if err != nil {
		return err
	}
	return i.restart(leader)
}}

var restartAll = fault{name: "restart-etcd", inject: func(i *injector) error { return i.restart(i.etcd.Members...) }}

var etcdFaults = []fault{
	killLeader,
	restartAll,
	{name: "compact", inject: (*injector).compact},
	{name: "quota", inject: (*injector).fill},
	// Not a fault, but it needs the others to stand still.
	{name: "quiet-restart", inject: func(i *injector) error {
		i.disturbing.RUnlock()
		defer i.disturbing.RLock()
		i.disturbing.Lock()
		defer i.disturbing.Unlock()
		i.wait(4, 4) // for leases that were lost to expire, and connections to return
		n := i.nodes[1+i.random.IntN(len(i.nodes)-1)]
		n.stop(true)
		return n.start()
	}},
}

func (i *injector) orderAll(order string) {
	for _, n := range i.nodes {
		n.order(order)
	}
}

func (i *injector) insist(call func(context.Context) error) error {
	_, err := cluster.Insist(i.ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

func (i *injector) withKey(prefix string, do func(context.Context, *mvccpb.KeyValue) error) error {
	choice := i.random.Int()
	return i.insist(func(ctx context.Context) error {
		found, err := i.etcd.Client.Get(ctx, check.Prefix+prefix, clientv3.WithPrefix())
		if err != nil || len(found.Kvs) == 0 {
			return err
		}
		return do(ctx, found.Kvs[choice%len(found.Kvs)])
	})
}

func (i *injector) deleteAll(prefixes ...string) (err error) {
	for _, prefix := range prefixes {
		err = errors.Join(
			err,
			i.insist(func(ctx context.Context) error {
				_, err := i.etcd.Client.Delete(ctx, check.Prefix+prefix, clientv3.WithPrefix())
				return err
			}))
	}
	return err
}

func (i *injector) restart(members ...*cluster.Member) (err error) {
	for _, m := range members {
		m.Kill()
	}
	i.wait(0.5, 4)
	for _, m := range members {
		err = errors.Join(err, m.Start())
	}
	_, unanswered := i.etcd.Revision(i.ctx)
	return errors.Join(err, unanswered)
}

// compact goes as far as it can, under whichever watchers are behind. It first clears
// out what only the history needs.
func (i *injector) compact() error {
	if err := i.deleteAll("records/ledger/", "records/marks/", "records/beats/", "records/effects/", "records/signals/"); err != nil {
		return err
	}
	return i.insist(func(ctx context.Context) error {
		if _, err := i.etcd.Client.Compact(ctx, i.journal.Revision(), clientv3.WithCompactPhysical()); !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
		return nil
	})
}

// fill reaches the quota, stays there a while, and then does what an operator would.
func (i *injector) fill() error {
	client := i.etcd.Client
	ballast := strings.Repeat("b", 1<<20)
	n := 0
	err := i.insist(func(ctx context.Context) (err error) {
		for err == nil {
			_, err = client.Put(ctx, fmt.Sprint("/ballast/", n), ballast)
			n++
		}
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	i.wait(1, 4)
	return i.insist(func(context.Context) error {
		ctx, cancel := context.WithTimeout(i.ctx, time.Minute)
		defer cancel()
		return i.reclaim(ctx)
	})
}

func (i *injector) reclaim(ctx context.Context) error {
	client := i.etcd.Client
	deleted, err := client.Delete(ctx, "/ballast/", clientv3.WithPrefix())
	if err != nil {
		return err
	}
	if i.journal.Revision() < deleted.Header.GetRevision() && deleted.Deleted > 0 {
		return errors.New("the journal has not seen the delete yet")
	}
	if err := i.compact(); err != nil {
		return err
	}
	for _, m := range i.etcd.Members {
		if _, err := client.Defragment(ctx, m.Endpoint); err != nil {
			return err
		}
	}
	if _, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{}); err != nil {
		return err
	}
	_, err = client.Put(ctx, check.Prefix+"mark", "")
	return err
}
