package payload

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// Store is store.Blobs.
type Store interface {
	Put(ctx context.Context, name string, data []byte) error
	Get(ctx context.Context, name string) ([]byte, error)
	Delete(ctx context.Context, name string) error
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
}

// A Place is where blobs are.
type Place string

// The places.
const (
	InArchive Place = "archive"
	InBlobs   Place = "blobs"
)

func (p Place) need() Needs {
	switch p {
	case InArchive:
		return Archive
	case InBlobs:
		return Blobs
	}
	return 0
}

// A place is one that this process may reach.
type place struct {
	*reach
	name  Place
	store Store
	// prefix starts the names in the store, so that many clusters can share one.
	prefix string
	// id is that which etcd had for the place when its mark was last found, and newID that which this process would give it.
	id    atomic.Pointer[string]
	newID string
}

func (k *Keeper) addPlace(name Place, store Store, probe func(context.Context) error) *place {
	p := &place{reach: k.newReach(name.need(), probe), name: name, store: store}
	k.places[name] = p
	k.reaches = append(k.reaches, p.reach)
	return p
}

func (k *Keeper) addOwnPlace(store Store) {
	p := k.addPlace(InBlobs, store, func(ctx context.Context) error { return k.places[InBlobs].findMark(ctx) })
	id, _ := k.db.Identity()
	p.prefix = id + "/"
	p.id.Store(new(""))
	p.newID = kv.Nonce()
	p.doubt()
}

// findMark fails unless the place is the one that the store's other processes use. The first to be used gets a mark, whose id etcd keeps.
func (p *place) findMark(ctx context.Context) error {
	k := p.keeper
	stored, _, err := k.db.Reader().Get(ctx, k.key(blobsKey))
	if err != nil {
		return err
	}
	id := string(stored.Value)
	if !stored.Exists() {
		return p.mark(ctx)
	}
	_, err = p.store.Get(ctx, p.prefix+"is-"+id)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf(`it lacks the file %q, so it is not where this store keeps its blobs: give every process the same place or, if that is lost for good, run "tenure payloads detach --store"`, p.prefix+"is-"+id)
	}
	if err == nil {
		p.id.Store(&id)
	}
	return err
}

func (p *place) mark(ctx context.Context) error {
	k := p.keeper
	id := p.newID
	if err := p.store.Put(ctx, p.prefix+"is-"+id, []byte("Tenure keeps large payloads here.\n")); err != nil {
		return err
	}
	key := k.key(blobsKey)
	err := k.commit(ctx, kv.Write{Verb: "note where blobs are", Guards: []kv.Guard{kv.Absent(key)}, Ops: []kv.Op{{Key: key, Value: []byte(id)}}})
	if err != nil && !errors.Is(err, kv.ErrExists) {
		return err
	}
	return p.findMark(ctx)
}

// A target is where a new blob goes.
type target struct {
	*place
	// fresh holds until the collector could have taken a blob that is written now.
	fresh kv.Guard
	// isFull says that the place takes only what finishes work.
	isFull bool
}

var errNoPlace = errors.New("the store has no place for blobs")

// findTarget fails with errNoPlace, or with a [*Lack] if the store has a place that this process does not.
func (k *Keeper) findTarget(ctx context.Context) (target, error) {
	found, _, err := k.db.Reader().GetAll(ctx, k.key(blobsKey), k.passesKey(InBlobs), history.StateKey(k.db.Root()), k.passesKey(InArchive))
	if err != nil {
		return target{}, err
	}
	if p := k.places[InBlobs]; p != nil {
		if *p.id.Load() != string(found[0].Value) {
			p.doubt()
		}
		return target{place: p, fresh: p.freshSince(found[1])}, nil
	}
	if found[0].Exists() {
		return target{}, k.without(Blobs)
	}
	archive, _ := history.DecodeState(found[2]) // a corrupt one has no id
	if archive.ID == "" || archive.Declines == history.OnOneMember {
		return target{}, errNoPlace
	}
	p := k.places[InArchive]
	return target{place: p, fresh: p.freshSince(found[3]), isFull: archive.Loose > archive.MaxBytes/2}, nil
}

// CheckSize fails if content is larger than can be stored. inline is the most that etcd takes of it.
func (k *Keeper) CheckSize(ctx context.Context, what string, size, inline int) error {
	if size <= inline || size > MaxSize || k.HasBlobs() {
		return check.Size(what, size, MaxSize)
	}
	if _, err := k.findTarget(ctx); errors.Is(err, errNoPlace) {
		return ErrWithoutBlobs(what, size, inline)
	}
	return nil
}

// ErrWithoutBlobs is the error for content that only a store with a place for large payloads would take.
func ErrWithoutBlobs(what string, size, inline int) error {
	return fmt.Errorf("%w; for up to %d MiB, give the store an archive that all its members share, or a place for blobs, as with --blobs", check.Size(what, size, inline), MaxSize>>20)
}

// Their options are valid, so neither can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*MaxSize))
		return d
	})
)

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return encoding.EncodeToString(sum[:])
}

// put stores a new blob, and names it in t.
func (p *place) put(ctx context.Context, t *token, data []byte) error {
	t.blob = Blob{Place: p.name, Name: t.owner + "/" + strings.ToLower(rand.Text()), Bytes: len(data)}
	t.digest = digestOf(data)
	err := p.use(ctx, len(data), func(ctx context.Context) error { return p.store.Put(ctx, p.prefix+t.blob.Name, data) })
	p.keeper.db.Process().Telemetry.BlobCall(ctx, "put", len(data), err)
	if _, down := p.state(); err != nil && down == nil && ctx.Err() == nil && !kv.Transient(err) {
		return p.refusal(strings.TrimPrefix(err.Error(), ErrNoBlobs.Error()+": "), time.Now())
	}
	return err
}

func (p *place) refusal(cause string, since time.Time) *Lack {
	return &Lack{Need: p.need, keeper: p.keeper, cause: cause, since: since, refused: true}
}

// get returns a blob as it is stored, if that has the token's digest.
func (p *place) get(ctx context.Context, t *token) (data []byte, _ error) {
	name := p.prefix + t.blob.Name
	err := p.use(ctx, t.blob.Bytes, func(ctx context.Context) (err error) {
		data, err = p.store.Get(ctx, name)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("a payload is %w: its blob, %q, is missing from %s; put that back from a backup", kv.ErrCorrupt, name, p.need)
	case err == nil && digestOf(data) != t.digest:
		err = fmt.Errorf("a payload is %w: its blob, %q, has been altered in %s; put that back from a backup", kv.ErrCorrupt, name, p.need)
	}
	p.keeper.db.Process().Telemetry.BlobCall(ctx, "get", len(data), err)
	return data, err
}

func (p *place) remove(ctx context.Context, name string) error {
	err := p.use(ctx, 0, func(ctx context.Context) error { return p.store.Delete(ctx, p.prefix+name) })
	p.keeper.db.Process().Telemetry.BlobCall(ctx, "delete", 0, err)
	return err
}

// list returns the names of the blobs that start with a prefix.
func (p *place) list(ctx context.Context, prefix string) (map[string]bool, error) {
	if err := p.check(ctx); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for name, err := range p.store.List(ctx, p.prefix+prefix) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", p.need, err)
		}
		if name, isOurs := strings.CutPrefix(name, p.prefix); isOurs && strings.Contains(name, "/") {
			names[name] = true
		}
	}
	return names, nil
}

// An archiveStore is the archive's table of blobs, wherever that is reached.
type archiveStore struct{ db *kv.DB }

func (a archiveStore) ask(ctx context.Context, q history.BlobQuery) (history.Answer, error) {
	archive, err := history.Find(ctx, a.db)
	if err != nil {
		return history.Answer{}, err
	}
	if archive == nil {
		return history.Answer{}, fmt.Errorf("the archive has been detached: %w", fs.ErrNotExist)
	}
	return archive.Ask(ctx, history.Question{Blobs: &q})
}

func (a archiveStore) Put(ctx context.Context, name string, data []byte) error {
	_, err := a.ask(ctx, history.BlobQuery{Do: history.PutBlob, Name: name, Data: data})
	return err
}

func (a archiveStore) Get(ctx context.Context, name string) ([]byte, error) {
	answer, err := a.ask(ctx, history.BlobQuery{Do: history.GetBlob, Name: name})
	if err == nil && len(answer.Names) == 0 {
		err = fs.ErrNotExist
	}
	return answer.Data, err
}

func (a archiveStore) Delete(ctx context.Context, name string) error {
	_, err := a.ask(ctx, history.BlobQuery{Do: history.DeleteBlob, Name: name})
	return err
}

func (a archiveStore) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return a.names(ctx, history.ListBlobs, prefix)
}

// names yields nothing if there is no archive.
func (a archiveStore) names(ctx context.Context, list history.BlobAct, prefix string) iter.Seq2[string, error] {
	archive, err := history.Find(ctx, a.db)
	if archive == nil {
		return seq.Of[string](nil, err)
	}
	return archive.BlobNames(ctx, list, prefix)
}

// probeArchive also succeeds if there is none, so that the jobs which need it fail, and do not wait for ever.
func (k *Keeper) probeArchive(ctx context.Context) error {
	_, err := archiveStore{db: k.db}.Get(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
