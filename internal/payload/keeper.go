package payload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// The limits on content, in bytes.
const (
	// MaxSize is that on any.
	MaxSize = 16 << 20
	// MaxInput is the most that etcd takes of arguments or an event, and MaxOutput of anything else.
	MaxInput  = 512 << 10
	MaxOutput = 64 << 10
)

// The keys of this package.
const (
	dir         = "payloads/"
	requiredKey = dir + "required" // while it exists, nothing new is taken in the clear
	blobsKey    = dir + "blobs"    // the id of the store's own place for blobs, if it has one
	keepKey     = dir + "keep"
	keysDir     = dir + "keys/"   // <owner>/<id>
	passesDir   = dir + "passes/" // <place>
	talliesDir  = dir + "tallies/"
)

// Config is store.PayloadConfig, where its fields are described.
type Config struct {
	Blobs      Store
	KeepBlobs  time.Duration
	MasterKey  MasterKey
	AllowClear bool
}

// A Keeper is one process's access to the content of a store. It is safe for concurrent use.
type Keeper struct {
	db          *kv.DB
	once        sync.Once
	onlyIfClear []kv.Guard
	// mustEncrypt is set once a process without the key knows that. It then sends no more content, since etcd logs even a write that it refuses.
	mustEncrypt atomic.Bool

	// These are set as the store opens.
	keys    *keys // nil without a master key
	places  map[Place]*place
	reaches []*reach

	cache   cache
	running chan struct{} // holds a value while some part of the process is in Run
	changed wake.Signal

	mu        sync.Mutex
	followers map[wake.Signal]bool
}

// Of returns that of a store.
func Of(db *kv.DB) *Keeper {
	k := process.Local[Keeper](db.Process())
	k.once.Do(func() {
		k.db = db
		k.onlyIfClear = []kv.Guard{kv.Absent(k.key(requiredKey)).OrExplain(func(kv.Entry) error {
			k.mustEncrypt.Store(true)
			return k.refusalOfClear()
		})}
		k.places = map[Place]*place{}
		k.addPlace(InArchive, archiveStore{db: db}, k.probeArchive)
		k.running = make(chan struct{}, 1)
		k.changed = wake.New()
		k.followers = map[wake.Signal]bool{}
	})
	return k
}

func (k *Keeper) key(path string) string { return k.db.Root().Key(path) }

func (k *Keeper) log() *zap.Logger { return k.db.Process().Log }

// SetUp gives a store that has just been opened its settings. It does not contact the blobs.
func (k *Keeper) SetUp(ctx context.Context, cfg Config) error {
	if cfg.KeepBlobs != 0 {
		if err := k.setKeep(ctx, cfg.KeepBlobs); err != nil {
			return err
		}
	}
	if cfg.Blobs != nil {
		k.addOwnPlace(cfg.Blobs)
	}
	if cfg.MasterKey == nil {
		isRequired, err := k.IsRequired(ctx)
		k.mustEncrypt.Store(isRequired)
		return err
	}
	k.keys = newKeys(k, cfg.MasterKey)
	k.reaches = append(k.reaches, k.keys.reach)
	if err := k.keys.loadOwn(ctx); err != nil || cfg.AllowClear {
		return err
	}
	return k.putUnlessSame(ctx, requiredKey, nil)
}

func (k *Keeper) setKeep(ctx context.Context, keep time.Duration) error {
	if err := check.AtLeast("KeepBlobs", keep, time.Second); err != nil {
		return err
	}
	return k.putUnlessSame(ctx, keepKey, kv.Encode("", keep, nil).Value)
}

// putUnlessSame reads first, so that a full etcd can still be opened.
func (k *Keeper) putUnlessSame(ctx context.Context, path string, value []byte) error {
	stored, _, err := k.db.Reader().Get(ctx, k.key(path))
	if err != nil || stored.Exists() && string(stored.Value) == string(value) {
		return err
	}
	return k.commit(ctx, kv.Write{Verb: "store the settings for payloads", Ops: []kv.Op{{Key: k.key(path), Value: value}}})
}

// commit is for this package's own writes. Whether one has applied says nothing of the write for which it was made.
func (k *Keeper) commit(ctx context.Context, writes ...kv.Write) error {
	_, err := k.db.Committer().Commit(ctx, writes...)
	if errors.Is(err, kv.ErrUnknown) {
		return fmt.Errorf("%s: %w", writes[0], rpc.ErrUnavailable)
	}
	return err
}

// Encrypts reports whether the process has a master key.
func (k *Keeper) Encrypts() bool { return k.keys != nil }

// IsRequired reports whether the store takes nothing new in the clear.
func (k *Keeper) IsRequired(ctx context.Context) (bool, error) {
	required, _, err := k.db.Reader().Get(ctx, k.key(requiredKey))
	return required.Exists(), err
}

// HasBlobs reports whether it has been given a place for blobs.
func (k *Keeper) HasBlobs() bool { return k.places[InBlobs] != nil }

// Has is what the process can read now. It is taken to reach the archive until it finds that it cannot.
func (k *Keeper) Has() (has Needs) {
	for _, r := range k.reaches {
		if _, down := r.state(); down == nil {
			has |= r.need
		}
	}
	return has
}

// Reach is a word that is the same for the processes that have the same key and blobs. One whose place does not answer now, and so may
// be the wrong one, has another word than the rest.
func (k *Keeper) Reach(ctx context.Context) (word string) {
	if k.keys != nil {
		word = "+key"
	}
	switch p := k.places[InBlobs]; {
	case p == nil:
		return word
	case p.check(ctx) != nil:
		return word + "+other-blobs"
	}
	return word + "+blobs"
}

// Follow raises changed whenever [Keeper.Has] changes, until stop is called.
func (k *Keeper) Follow(changed wake.Signal) (stop func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.followers[changed] = true
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.followers, changed)
	}
}

func (k *Keeper) reachChanged() {
	k.changed.Raise()
	k.mu.Lock()
	defer k.mu.Unlock()
	for changed := range k.followers {
		changed.Raise()
	}
}

// Run probes what is down, and collects blobs, until ctx ends. Any number of parts of a process can call it, and one does the work.
func (k *Keeper) Run(ctx context.Context) error {
	select {
	case k.running <- struct{}{}:
		defer func() { <-k.running }()
	case <-ctx.Done():
		return nil
	}
	defer k.db.Process().Telemetry.TrackUnreachable(k.unreachable)()
	var tasks errgroup.Group
	for _, p := range k.places {
		tasks.Go(func() error { return p.keepCollected(ctx) })
	}
	tasks.Go(func() error { return k.keepProbing(ctx) })
	return tasks.Wait()
}

func (k *Keeper) keepProbing(ctx context.Context) error {
	for ctx.Err() == nil {
		allAreUp := true
		for _, r := range k.reaches {
			allAreUp = r.check(ctx) == nil && allAreUp
		}
		if !allAreUp {
			backoff.Sleep(ctx, 250*time.Millisecond) // each has a back-off of its own
			continue
		}
		select {
		case <-k.changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// unreachable says of each thing that the process has whether it is down, by its name in metrics.
func (k *Keeper) unreachable() map[string]bool {
	names := map[Needs]string{Key: "key", Archive: "archive", Blobs: "blobs"}
	all := map[string]bool{}
	for _, r := range k.reaches {
		_, down := r.state()
		all[names[r.need]] = down != nil
	}
	return all
}
