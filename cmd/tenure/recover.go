package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/store"
)

// reclaimTimeout bounds one member's compaction, and its defragmentation.
const reclaimTimeout = 15 * time.Minute

// A member is one etcd server, and what the recovery did to it.
type member struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	Before   int64  `json:"bytes_before"`
	After    int64  `json:"bytes_after"`

	leads bool
}

func (a *app) recoverSpaceCommand() *cobra.Command {
	cmd := offline("recover-space", "Make an etcd that has reached its quota take writes again", func(ctx context.Context, _ string) error {
		a.trapSignals(ctx)
		if err := a.dial(); err != nil {
			return err
		}
		err := a.recoverSpace(ctx)
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			return fmt.Errorf("%w\nthis needs a --user with etcd's root role", err)
		}
		return err
	})
	cmd.Long = cmd.Short + `.

It discards all of the cluster's history, defragments one member at a time, and lifts
the alarm. It deletes no job, event or record. A member answers nothing while it is
defragmented. It finds the members that --endpoints leaves out.`
	return cmd
}

func (a *app) recoverSpace(ctx context.Context) error {
	members, unreached, revision, err := a.findMembers(ctx)
	if err != nil {
		return err
	}
	for _, m := range members {
		if err := a.reclaim(ctx, m, revision); err != nil {
			return fmt.Errorf("member %q at %s: %w", m.Name, m.Endpoint, err)
		}
	}
	if err := a.disarm(ctx); err != nil {
		return fmt.Errorf("lift the alarm: %w", err)
	}
	err = table(a.printer, members, "MEMBER\tENDPOINT\tMiB BEFORE\tMiB AFTER", func(m *member) []string {
		return []string{m.Name, m.Endpoint, number(m.Before >> 20), number(m.After >> 20)}
	})
	return errors.Join(err, unreached, a.checkRoom(ctx, members))
}

// findMembers returns those that answer, with etcd's leader last, since its pause may cost an
// election. unreached names the others.
func (a *app) findMembers(ctx context.Context) (members []*member, unreached error, revision int64, err error) {
	// A linearizable read, unlike a member's status, has the cluster's current revision.
	now, err := rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*clientv3.GetResponse, error) { return a.client.Get(ctx, a.prefix+"format") })
	if err != nil {
		return nil, nil, 0, err
	}
	list, err := rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return a.client.MemberList(ctx) })
	if err != nil {
		return nil, nil, 0, fmt.Errorf("list etcd's members: %w", err)
	}
	// The addresses that were given come first: those that a member advertises may not work from here.
	found := map[uint64]*member{}
	var denied error
	ask := func(endpoint string) {
		status, err := a.status(ctx, endpoint)
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			denied = err
		}
		if err == nil && status.Header.GetClusterId() == now.Header.GetClusterId() {
			id := status.Header.GetMemberId()
			found[id] = &member{Endpoint: endpoint, Before: status.DbSize, leads: status.Leader == id}
		}
	}
	for _, endpoint := range a.etcdEndpoints() {
		ask(endpoint)
	}
	for _, listed := range list.Members {
		for _, url := range listed.GetClientURLs() {
			if found[listed.GetID()] == nil && denied == nil {
				ask(url)
			}
		}
		m := found[listed.GetID()]
		if m == nil {
			unreached = errors.Join(
				unreached,
				fmt.Errorf("member %q does not answer at %q, and may raise the alarm again: run this again when it is up, with its address in --endpoints",
					listed.GetName(), listed.GetClientURLs()))
			continue
		}
		m.Name = listed.GetName()
		members = append(members, m)
	}
	if i := slices.IndexFunc(members, func(m *member) bool { return m.leads }); i >= 0 {
		leader := members[i]
		members = append(slices.Delete(members, i, i+1), leader)
	}
	return members, unreached, now.Header.GetRevision(), denied
}

func (a *app) status(ctx context.Context, endpoint string) (*clientv3.StatusResponse, error) {
	return rpc.Once(ctx, requestTimeout, func(ctx context.Context) (*clientv3.StatusResponse, error) { return a.client.Status(ctx, endpoint) })
}

// reclaim compacts through the member itself. A physical compaction waits only for the member
// that was asked, even if it is refused as done already; and a defragmentation that starts
// sooner copies the history.
func (a *app) reclaim(ctx context.Context, m *member, revision int64) error {
	conn, err := a.client.Dial(m.Endpoint)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // its calls are over
	_, err = rpc.Once(ctx, reclaimTimeout, func(ctx context.Context) (*pb.CompactionResponse, error) {
		return pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true}, rpc.Options()...)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compact: %w", err)
	}
	_, err = rpc.Once(ctx, reclaimTimeout, func(ctx context.Context) (*clientv3.DefragmentResponse, error) {
		return a.client.Defragment(ctx, m.Endpoint)
	})
	if err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	status, err := a.status(ctx, m.Endpoint)
	if err == nil {
		m.After = status.DbSize
	}
	return err
}

// disarm lifts only the alarms about space.
func (a *app) disarm(ctx context.Context) error {
	_, err := rpc.Do(ctx, 5*requestTimeout, func(ctx context.Context) (*clientv3.AlarmResponse, error) {
		list, err := a.client.AlarmList(ctx)
		if err != nil {
			return nil, err
		}
		for _, alarm := range list.Alarms {
			if alarm.GetAlarm() != pb.AlarmType_NOSPACE {
				continue
			}
			if _, err := a.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return nil, err
			}
		}
		return list, nil
	})
	return err
}

// checkRoom asks each member, since each compares its own file with its own quota.
func (a *app) checkRoom(ctx context.Context, members []*member) error {
	for _, m := range members {
		conn, err := a.client.Dial(m.Endpoint)
		if err != nil {
			return err
		}
		_, err = rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*pb.TxnResponse, error) {
			return pb.NewKVClient(conn).Txn(ctx, kv.SpaceProbe(a.prefix+"id"), rpc.Options()...)
		})
		_ = conn.Close() // its calls are over
		if errors.Is(err, store.ErrNoSpace) {
			return fmt.Errorf("member %q is still full, with %d MiB of live data: purge jobs, or delete webhooks and topics, or raise etcd's quota; then run this again", m.Name, m.After>>20)
		} else if err != nil {
			return err
		}
	}
	return nil
}
