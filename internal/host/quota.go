package host

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

const (
	lookEvery = 250 * time.Millisecond
	// A compaction walks every key.
	reclaimPatience = 5 * time.Minute
	// headroom is about what the work in flight can add before any of it is trimmed: a hundred
	// of the largest jobs, each with an event as large, twice over.
	headroom = 256 << 20
	// Defragmenting a database of up to this size is quick, so it is done for the memory too.
	smallDatabase = 128 << 20
)

// marks are the sizes of the database at which something is done.
type marks struct {
	quota       int64
	reclaim     int64 // history is compacted; what is then still above it is trimmed
	slowNewWork int64
	short       int64 // all large writes are slowed, and a file that is larger is defragmented
}

func marksFor(quota int64) marks {
	percent := quota / 100
	leaveHeadroom := func(least, most int64) int64 { return min(max(quota-headroom, least*percent), most*percent) }
	return marks{quota: quota, reclaim: leaveHeadroom(25, 50), slowNewWork: leaveHeadroom(35, 80), short: 80 * percent}
}

// KeepWithinQuota is that of package embedded, where it is described. In a cluster it is the duty of etcd's leader, which needs no
// write to be elected. The client must be one of this member.
func (s *Server) KeepWithinQuota(ctx context.Context, st *store.Store, client *clientv3.Client, quota int64) error {
	db := (*kv.DB)(st)
	if err := errors.Join(db.Err(), check.Between("the quota", quota, 0, s.quota)); err != nil {
		return err
	}
	r := &reclaimer{
		server: s,
		client: client,
		marks:  marksFor(cmp.Or(quota, s.quota)),
		limit:  s.quota,
		hurry:  wake.New(),
		looked: make(chan struct{}),
	}
	if !s.reclaimer.CompareAndSwap(nil, r) {
		return check.Refuse("KeepWithinQuota is already running")
	}
	defer s.reclaimer.Store(nil)
	allowance := &allowance{db: db, client: client, marks: r.marks}
	defer allowance.withdraw()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-r.hurry:
		case <-db.Process().Context().Done():
			return db.Err()
		case <-ctx.Done():
			return nil
		}
		began := time.Now()
		if !s.Leads() {
			r.admitted.Store(0)
			r.announce()
			allowance.withdraw()
			timer.Reset(lookEvery)
			continue
		}
		inUse, err := r.look(ctx)
		if err == nil {
			err = allowance.adjust(ctx, inUse)
		}
		if err != nil && ctx.Err() == nil {
			db.Process().Log.Debug("space was not freed", zap.Error(err))
		}
		timer.Reset(max(lookEvery, 4*time.Since(began)))
	}
}

// A reclaimer frees the space that history and free pages take.
type reclaimer struct {
	server     *Server
	client     *clientv3.Client
	marks      marks
	limit      int64        // etcd's own quota
	hurry      wake.Signal  // a write is waiting
	admitted   atomic.Int64 // bytes of large writes that the server's figures may not show yet
	previous   int64        // the revision at the last look
	compacted  int64
	askedPeers time.Time

	mu     sync.Mutex
	looked chan struct{} // closed after each look
}

// look frees space if it is short, and returns the bytes that are then in use.
func (r *reclaimer) look(ctx context.Context) (inUse int64, err error) {
	defer r.announce()
	ctx, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	backend := r.server.Backend()
	alarms := r.spaceAlarms()
	urgent := r.isShort() || len(alarms) > 0
	r.admitted.Store(0)

	// Unless it is urgent, a moment of history is left, so that watches need not list again.
	upTo := r.previous
	now := r.server.KV().Rev()
	isIdle := now == r.previous
	r.previous = now
	if urgent || upTo == 0 {
		upTo = now
	}
	if urgent || backend.SizeInUse() > r.marks.reclaim {
		if err := r.compact(ctx, upTo); err != nil {
			return 0, err
		}
	}
	disarmBelow := r.limit / 100 * 95
	largest, err := r.defragment(ctx, urgent, func(d disk) bool {
		wouldDisarm := len(alarms) > 0 && d.inUse < disarmBelow-r.limit/100 && d.size > disarmBelow
		return d.isFragmented(r.marks) || wouldDisarm || d.isMostlyFree() && isIdle
	})
	if err != nil || largest > disarmBelow {
		return backend.SizeInUse(), err
	}
	for _, alarm := range alarms {
		disarm := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.GetMemberID(), Alarm: alarm.GetAlarm()}
		if _, err := r.server.Alarm(ctx, disarm); err != nil {
			return 0, err
		}
	}
	return backend.SizeInUse(), nil
}

func (r *reclaimer) compact(ctx context.Context, upTo int64) error {
	if upTo <= r.compacted {
		return nil
	}
	_, err := r.server.Compact(ctx, &pb.CompactionRequest{Revision: upTo, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return err
	}
	r.compacted = upTo
	// Pages count as free only two commits after their last use.
	r.server.Backend().ForceCommit()
	r.server.Backend().ForceCommit()
	return nil
}

func (r *reclaimer) spaceAlarms() (alarms []*pb.AlarmMember) {
	for _, alarm := range r.server.Alarms() {
		if alarm.GetAlarm() == pb.AlarmType_NOSPACE {
			alarms = append(alarms, alarm)
		}
	}
	return alarms
}

func (r *reclaimer) inUse() int64 { return r.server.Backend().SizeInUse() + r.admitted.Load() }

func (r *reclaimer) isShort() bool {
	return r.inUse() > r.marks.short || r.ownDisk().isFragmented(r.marks)
}

func (r *reclaimer) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.looked)
	r.looked = make(chan struct{})
}

func (r *reclaimer) nextLook() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.looked
}
