package payload

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/kv"
)

// MasterKey is store.MasterKey.
type MasterKey interface {
	Wrap(ctx context.Context, dataKey []byte, owner string) ([]byte, error)
	Unwrap(ctx context.Context, wrapped []byte, owner string) ([]byte, error)
}

const (
	keySize  = 32
	saltSize = 16
	// A data key stays in memory for this long, before a read shows whether it has been destroyed.
	keyLife = time.Minute
	// maxKeys is how many stay there.
	maxKeys = 10_000
)

// A DataKey encrypts the content of one tenant.
type DataKey struct {
	owner, id string
	secret    []byte
	// exists is the guard of a write with such content.
	exists kv.Guard
	read   time.Time
}

// cipherFor derives a key for one message. With random nonces, one key of AES-GCM is good for four billion, which a busy store writes in days.
func (d *DataKey) cipherFor(salt []byte) cipher.AEAD {
	// None of these can fail with such sizes.
	key, _ := hkdf.Expand(sha256.New, d.secret, "tenure payload "+string(salt), keySize)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (d *DataKey) encrypt(plain []byte) []byte {
	const overhead = 28
	salt := make([]byte, saltSize, saltSize+len(plain)+overhead)
	rand.Read(salt)
	return d.cipherFor(salt).Seal(salt, nil, plain, []byte(d.owner))
}

func (d *DataKey) decrypt(sealed []byte) ([]byte, error) {
	if len(sealed) >= saltSize {
		if plain, err := d.cipherFor(sealed[:saltSize]).Open(nil, nil, sealed[saltSize:], []byte(d.owner)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("a payload is %w: it does not decrypt", kv.ErrCorrupt)
}

// digest has only letters. Nobody without the key can test a guess against it.
func (d *DataKey) digest(text string) string {
	mac := hmac.New(sha256.New, d.secret)
	mac.Write([]byte("tenure digest " + text))
	var letters []byte
	for _, b := range mac.Sum(nil)[:16] {
		letters = append(letters, 'a'+b>>4, 'a'+b&15)
	}
	return string(letters)
}

// Quote returns a text that answers some content, such as a receiver's reply, as it is stored beside that. d is the content's
// key, or nil. See [Opener.Quotes].
func (d *DataKey) Quote(text string) string {
	if d == nil || text == "" {
		return strings.ReplaceAll(text, marker, "tenure payload:")
	}
	t := token{owner: d.owner, key: d.id, data: d.encrypt([]byte(text))}
	return t.String()
}

// A storedKey is the value of a data key's key.
type storedKey struct {
	Wrapped []byte `json:"wrapped"`
}

// keys is the data keys that a process has unwrapped.
type keys struct {
	keeper *Keeper
	master MasterKey
	reach  *reach
	// own is the key of what has no tenant. It also shows that the master key is the right one, and keys the digests of causes.
	own *DataKey

	mu      sync.Mutex
	byOwner map[string]*keySlot
}

type keySlot struct {
	key  atomic.Pointer[DataKey]
	turn chan struct{} // holds a value while the key is read
}

func newKeys(k *Keeper, master MasterKey) *keys {
	ks := &keys{keeper: k, master: master, byOwner: map[string]*keySlot{}}
	ks.reach = k.newReach(Key, ks.probe)
	return ks
}

func (ks *keys) loadOwn(ctx context.Context) (err error) {
	ks.own, err = ks.current(ctx, ownerOf(""))
	return err
}

// probe unwraps the store's own key as it is stored now.
func (ks *keys) probe(ctx context.Context) error {
	owner := ownerOf("")
	e, err := ks.read(ctx, owner)
	if err != nil || !e.Exists() {
		return err
	}
	_, err = ks.unwrap(ctx, e, owner)
	return err
}

func (ks *keys) slot(owner string) *keySlot {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if slot := ks.byOwner[owner]; slot != nil {
		return slot
	}
	for other := range ks.byOwner {
		if len(ks.byOwner) < maxKeys {
			break
		}
		delete(ks.byOwner, other)
	}
	ks.byOwner[owner] = &keySlot{turn: make(chan struct{}, 1)}
	return ks.byOwner[owner]
}

// current returns the key for an owner's new content, and makes one if need be.
func (ks *keys) current(ctx context.Context, owner string) (*DataKey, error) {
	return ks.get(ctx, owner, "")
}

// get returns the key with an id, or fails with [ErrErased]. For no id it is [keys.current].
func (ks *keys) get(ctx context.Context, owner, id string) (*DataKey, error) {
	slot := ks.slot(owner)
	willDo := func(d *DataKey) bool { return d != nil && (id == "" || id == d.id) && time.Since(d.read) < keyLife }
	if d := slot.key.Load(); willDo(d) {
		return d, nil
	}
	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if d := slot.key.Load(); willDo(d) {
		return d, nil
	}

	e, err := ks.read(ctx, owner)
	if err == nil && !e.Exists() && id == "" {
		e, err = ks.create(ctx, owner)
	}
	if err != nil {
		return nil, err
	}
	d, err := ks.take(ctx, e, owner, slot)
	slot.key.Store(d)
	if err == nil && !willDo(d) {
		return nil, ErrErased
	}
	return d, err
}

func (k *Keeper) keysSpan(owner string) kv.Span { return kv.Prefix(k.key(keysDir + owner + "/")) }

func (ks *keys) read(ctx context.Context, owner string) (kv.Entry, error) {
	page, err := ks.keeper.db.Reader().Page(ctx, ks.keeper.keysSpan(owner), 1, 0)
	return page.First(), err
}

// take returns the key that an entry holds, or nil if that is absent. It asks the master key only for one that the slot does not have.
func (ks *keys) take(ctx context.Context, e kv.Entry, owner string, slot *keySlot) (*DataKey, error) {
	if !e.Exists() {
		return nil, nil
	}
	d := &DataKey{owner: owner, id: e.Key[len(ks.keeper.keysSpan(owner).Key):], read: time.Now()}
	d.exists = kv.Present(e.Key).OrRemake(func() { slot.key.Store(nil) })
	if known := slot.key.Load(); known != nil && known.id == d.id {
		d.secret = known.secret
		return d, nil
	}
	err := ks.reach.use(ctx, 0, func(ctx context.Context) (err error) {
		d.secret, err = ks.unwrap(ctx, e, owner)
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (ks *keys) unwrap(ctx context.Context, e kv.Entry, owner string) ([]byte, error) {
	stored, _, err := kv.Decode[storedKey](e)
	if err != nil {
		return nil, err
	}
	secret, err := ks.master.Unwrap(ctx, stored.Wrapped, owner)
	switch {
	case errors.Is(err, keyring.ErrNoKey):
		return nil, errors.New("its master key is not the one that has wrapped the store's data keys; after a rotation, it needs both until they are rewrapped")
	case err != nil:
		return nil, fmt.Errorf("the master key does not unwrap a data key: %s", err.Error())
	case len(secret) != keySize:
		return nil, fmt.Errorf("the master key has unwrapped %d bytes, and a data key has %d", len(secret), keySize)
	}
	return secret, nil
}

// create returns the owner's key, which another process may have been quicker to make.
func (ks *keys) create(ctx context.Context, owner string) (kv.Entry, error) {
	secret := make([]byte, keySize)
	rand.Read(secret)
	span := ks.keeper.keysSpan(owner)
	put, err := ks.wrap(ctx, span.Key+kv.Nonce()[:8], secret, owner)
	if err == nil {
		err = ks.keeper.commit(ctx, kv.Write{Verb: "store a data key", Guards: []kv.Guard{kv.Empty(span)}, Ops: []kv.Op{put}})
	}
	if err != nil && !errors.Is(err, kv.ErrExists) {
		return kv.Entry{}, err
	}
	return ks.read(ctx, owner)
}

func (ks *keys) wrap(ctx context.Context, key string, secret []byte, owner string) (kv.Op, error) {
	var stored storedKey
	err := ks.reach.use(ctx, 0, func(ctx context.Context) (err error) {
		stored.Wrapped, err = ks.master.Wrap(ctx, secret, owner)
		return err
	})
	return kv.Encode(key, stored, nil), err
}

// Rewrap wraps each data key anew, and returns how many it has.
func (k *Keeper) Rewrap(ctx context.Context) (count int, _ error) {
	if k.keys == nil {
		return 0, k.without(Key)
	}
	span := kv.Prefix(k.key(keysDir))
	for e, err := range k.db.Reader().Scan(ctx, span) {
		if err == nil {
			owner, _, _ := strings.Cut(e.Key[len(span.Key):], "/")
			err = k.keys.rewrap(ctx, e, owner)
		}
		if err != nil && !errors.Is(err, kv.ErrNotFound) { // or it has just been destroyed
			return count, err
		}
		count++
	}
	return count, nil
}

func (ks *keys) rewrap(ctx context.Context, e kv.Entry, owner string) error {
	d, err := ks.take(ctx, e, owner, &keySlot{})
	if err != nil {
		return err
	}
	put, err := ks.wrap(ctx, e.Key, d.secret, owner)
	if err != nil {
		return err
	}
	return ks.keeper.commit(ctx, kv.Write{Verb: "rewrap a data key", Guards: []kv.Guard{kv.Present(e.Key)}, Ops: []kv.Op{put}})
}

// Digest is a name for a text that is the same for all tenants. It is empty if the process does not encrypt.
func (k *Keeper) Digest(text string) string {
	if k.keys == nil {
		return ""
	}
	return k.keys.own.digest(text)
}
