package history

import (
	"cmp"
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/telemetry"
)

// A Standing says what the leaders of queues and topics may remove from etcd.
type Standing struct {
	// Attached says that nothing is to go before it is archived. It is also set for as long as the standing is not known.
	Attached bool
	ID       string
	Position int64
	// TakesOwed says that dead letters and owed events may go too.
	TakesOwed bool
	// Short says that etcd nears its quota, so that what is not owed no longer waits for the archive.
	Short bool
	// Allowance is the value of [AllowanceKey], or zero.
	Allowance int64
}

const (
	spaceEvery = time.Second
	// stockQuota is assumed of an etcd that does not report its own.
	stockQuota = 2 << 30
)

// A Follower keeps the standing for the leaders in one process. It is safe for concurrent use.
type Follower struct {
	db *kv.DB

	mu       sync.Mutex
	standing Standing
	state    State
	// leaders says of each whether it waits for the position to move.
	leaders map[wake.Signal]bool
}

// NewFollower returns one that knows nothing until it runs.
func NewFollower(db *kv.DB) *Follower {
	return &Follower{db: db, standing: Standing{Attached: true}, leaders: map[wake.Signal]bool{}}
}

// Run fails only if the store is closed, or etcd denies it.
func (f *Follower) Run(ctx context.Context) error {
	defer f.db.Process().Telemetry.TrackArchive(f.levels)()
	both := kv.Span{Key: f.db.Root().Key(AllowanceKey), End: f.db.Root().Key(stateKey + "\x00")}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return f.db.Feeds().Mirror(both, f.apply).Run(ctx) })
	tasks.Go(func() error {
		for backoff.Sleep(ctx, spaceEvery) {
			f.checkSpace(ctx)
		}
		return nil
	})
	return tasks.Wait()
}

func (f *Follower) apply(changes []kv.Entry, _ int64) {
	f.edit(func(s *Standing) {
		for _, e := range changes {
			switch e.Key {
			case f.db.Root().Key(AllowanceKey):
				s.Allowance, _, _ = kv.Decode[int64](e) // a corrupt one is none
			case f.db.Root().Key(stateKey):
				f.state, _ = DecodeState(e) // a corrupt one has a revision, and nothing else
			}
		}
		s.Attached = f.state.Revision != 0 && f.state.Detached == ""
		s.ID = f.state.ID
		s.Position = f.state.Position
		s.TakesOwed = s.ID != "" && f.state.Declines == ""
	})
}

// checkSpace asks one member how full it is. One that does not say leaves the standing as it is.
func (f *Follower) checkSpace(ctx context.Context) {
	f.mu.Lock()
	matters := f.standing.Attached && len(f.leaders) > 0
	f.mu.Unlock()
	if !matters {
		return
	}
	status, err := rpc.Once(ctx, spaceEvery, func(ctx context.Context) (*pb.StatusResponse, error) {
		return pb.NewMaintenanceClient(f.db.Conn()).Status(ctx, &pb.StatusRequest{}, rpc.Options()...)
	})
	if err == nil {
		quota := cmp.Or(max(status.GetDbSizeQuota(), 0), stockQuota)
		f.edit(func(s *Standing) { s.Short = status.GetDbSizeInUse() > quota/3*2 })
	}
}

func (f *Follower) edit(change func(*Standing)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was := f.standing
	change(&f.standing)
	hasMoved := was.Position != f.standing.Position
	was.Position = f.standing.Position
	for leader, waits := range f.leaders {
		if was != f.standing || hasMoved && waits {
			f.leaders[leader] = false
			leader.Raise()
		}
	}
}

// Standing is the latest.
func (f *Follower) Standing() Standing {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.standing
}

// Follow raises changed at each change but one of the position, until stop is called.
func (f *Follower) Follow(changed wake.Signal) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaders[changed] = false
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.leaders, changed)
	}
}

// AwaitMove also raises a follower's signal, once, when the position is no longer the given one.
func (f *Follower) AwaitMove(changed wake.Signal, from int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaders[changed] = true
	if f.standing.Position != from {
		changed.Raise()
	}
}

func (f *Follower) levels() (telemetry.ArchiveLevels, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.state
	return telemetry.ArchiveLevels{Lag: s.Lag(stamp.Now()), Bytes: s.Bytes, Full: s.Declines == Full}, s.ID != ""
}
