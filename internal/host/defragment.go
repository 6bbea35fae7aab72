package host

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/tenure/tenure/internal/kv/rpc"
)

const (
	askPeersEvery = 5 * time.Second
	askPatience   = time.Second
)

// A disk is the size of one member's file, and of the data in it.
type disk struct{ size, inUse int64 }

// isFragmented reports whether the file nears the quota, and defragmenting would help.
func (d disk) isFragmented(m marks) bool { return d.size > m.short && d.size-d.inUse > m.quota/8 }

// isMostlyFree reports whether the file is far larger than its data. It is mapped into
// memory, free pages and all.
func (d disk) isMostlyFree() bool {
	return d.inUse < smallDatabase && d.size-d.inUse > max(d.inUse, smallDatabase/4)
}

func (r *reclaimer) ownDisk() disk {
	return disk{size: r.server.Backend().Size(), inUse: r.server.Backend().SizeInUse()}
}

// defragment does so for the members that need it, one at a time, and returns the size of the largest file that it knows of.
//
// A member answers nothing meanwhile. So the leader hands its role over in place of taking its own turn, and its successor
// defragments it. Unless space is short, nobody is defragmented while a member is away.
func (r *reclaimer) defragment(ctx context.Context, urgent bool, needs func(disk) bool) (largest int64, _ error) {
	peers := slices.DeleteFunc(r.server.Cluster().Members(), func(m *membership.Member) bool {
		return m.ID == r.server.MemberID() || m.IsLearner || len(m.ClientURLs) == 0
	})
	if len(peers) > 0 && !urgent && time.Since(r.askedPeers) < askPeersEvery {
		return r.ownDisk().size, nil
	}
	r.askedPeers = time.Now()

	disks := map[*membership.Member]disk{}
	for _, peer := range peers {
		status, err := rpc.Once(ctx, askPatience, func(ctx context.Context) (*clientv3.StatusResponse, error) {
			return r.client.Status(ctx, peer.ClientURLs[0])
		})
		if err == nil {
			disks[peer] = disk{size: status.DbSize, inUse: status.DbSizeInUse}
		} else if !urgent {
			return r.ownDisk().size, nil
		}
	}

	var successor *membership.Member
	for peer, d := range disks {
		if needs(d) {
			if _, err := r.client.Defragment(ctx, peer.ClientURLs[0]); err != nil {
				return 0, err
			}
			d.size = d.inUse
		}
		largest = max(largest, d.size)
		successor = peer
	}

	var err error
	switch {
	case !needs(r.ownDisk()):
	case successor == nil:
		err = r.server.Defragment()
	default:
		handing, cancel := context.WithTimeout(ctx, 5*askPatience)
		defer cancel()
		err = r.server.MoveLeader(handing, uint64(r.server.MemberID()), uint64(successor.ID))
	}
	return max(largest, r.ownDisk().size), err
}
