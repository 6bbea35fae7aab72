package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/store"
)

// reclaimTimeout bounds one member's compaction, and its defragmentation.
const reclaimTimeout = 15 * time.Minute

// A member is one etcd server, and what the recovery did to it.
type member struct {
	api.RecoveredMember
	leads bool
}

// RecoverSpace discards the history, defragments one member at a time, and lifts the alarm. It needs no open store.
func (e Etcd) RecoverSpace(ctx context.Context) (recovery api.Recovery, err error) {
	defer func() {
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			err = &api.Error{Code: api.Forbidden, Message: err.Error() + "\nthis needs a --user with etcd's root role"}
		}
	}()
	members, unreached, revision, err := e.findMembers(ctx)
	if err != nil {
		return recovery, err
	}
	for _, m := range members {
		if err := e.reclaim(ctx, m, revision); err != nil {
			return recovery, fmt.Errorf("member %q at %s: %w", m.Name, m.Endpoint, err)
		}
		recovery.Members = append(recovery.Members, m.RecoveredMember)
	}
	if err := e.disarm(ctx); err != nil {
		return recovery, fmt.Errorf("lift the alarm: %w", err)
	}
	if problem := errors.Join(unreached, e.checkRoom(ctx, members)); problem != nil {
		recovery.Problem = problem.Error()
	}
	return recovery, nil
}

// findMembers returns those that answer, with etcd's leader last, since its pause may cost an
// election. unreached names the others.
func (e Etcd) findMembers(ctx context.Context) (members []*member, unreached error, revision int64, err error) {
	// A linearizable read, unlike a member's status, has the cluster's current revision.
	now, err := rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*clientv3.GetResponse, error) { return e.Client.Get(ctx, e.Prefix+"format") })
	if err != nil {
		return nil, nil, 0, err
	}
	listed, err := e.Members(ctx)
	for _, m := range listed {
		if m.Version == "" {
			unreached = errors.Join(unreached, fmt.Errorf("member %q does not answer at %q, and may raise the alarm again: run this again when it is up, with its address in --endpoints", m.Name, m.Endpoint))
			continue
		}
		members = append(members, &member{RecoveredMember: api.RecoveredMember{Name: m.Name, Endpoint: m.Endpoint, Before: m.Bytes}, leads: m.Leader})
	}
	if i := slices.IndexFunc(members, func(m *member) bool { return m.leads }); i >= 0 {
		leader := members[i]
		members = append(slices.Delete(members, i, i+1), leader)
	}
	return members, unreached, now.Header.GetRevision(), err
}

func (e Etcd) status(ctx context.Context, endpoint string) (*clientv3.StatusResponse, error) {
	return rpc.Once(ctx, requestTimeout, func(ctx context.Context) (*clientv3.StatusResponse, error) { return e.Client.Status(ctx, endpoint) })
}

// reclaim compacts through the member itself. A physical compaction waits only for the member
// that was asked, even if it is refused as done already; and a defragmentation that starts
// sooner copies the history.
func (e Etcd) reclaim(ctx context.Context, m *member, revision int64) error {
	conn, err := e.Client.Dial(m.Endpoint)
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
		return e.Client.Defragment(ctx, m.Endpoint)
	})
	if err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	status, err := e.status(ctx, m.Endpoint)
	if err == nil {
		m.After = status.DbSize
	}
	return err
}

// disarm lifts only the alarms about space.
func (e Etcd) disarm(ctx context.Context) error {
	_, err := rpc.Do(ctx, 5*requestTimeout, func(ctx context.Context) (*clientv3.AlarmResponse, error) {
		list, err := e.Client.AlarmList(ctx)
		if err != nil {
			return nil, err
		}
		for _, alarm := range list.Alarms {
			if alarm.GetAlarm() != pb.AlarmType_NOSPACE {
				continue
			}
			if _, err := e.Client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return nil, err
			}
		}
		return list, nil
	})
	return err
}

// checkRoom asks each member, since each compares its own file with its own quota.
func (e Etcd) checkRoom(ctx context.Context, members []*member) error {
	for _, m := range members {
		conn, err := e.Client.Dial(m.Endpoint)
		if err != nil {
			return err
		}
		_, err = rpc.Do(ctx, requestTimeout, func(ctx context.Context) (*pb.TxnResponse, error) {
			return pb.NewKVClient(conn).Txn(ctx, kv.SpaceProbe(e.Prefix+"id"), rpc.Options()...)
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
