package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/kv"
)

// A Sealer makes the stored form of the content of one write. It remembers its first error, and does nothing after that.
type Sealer struct {
	// Err is a [*Lack], or matches [check.ErrTooLarge], or is etcd's.
	Err error
	// Basis is the guards that the write must have.
	Basis []kv.Guard
	// Caches keeps its blobs in memory, for content that is soon read again.
	Caches bool

	ctx    context.Context
	keeper *Keeper
	keys   []*DataKey
	target *target
	isNew  bool // the content is new work, and not the outcome of work that was taken on
}

// Sealer returns one for what a handler leaves behind.
func (k *Keeper) Sealer(ctx context.Context) *Sealer { return &Sealer{ctx: ctx, keeper: k} }

// Keeper is the sealer's own.
func (s *Sealer) Keeper() *Keeper { return s.keeper }

// Opener returns one under the sealer's context.
func (s *Sealer) Opener(tenant string) *Opener { return s.keeper.Opener(s.ctx, tenant) }

// StoresAsIs reports whether content needs no [Sealer]. The write that has it must pass through [Keeper.InTheClear].
func (k *Keeper) StoresAsIs(content []byte) bool {
	return k.keys == nil && len(content) <= MaxOutput && !hasMarker(content)
}

// InTheClear adds the guard that the store takes new work without encryption.
func (k *Keeper) InTheClear(w kv.Write) kv.Write {
	w.Basis = k.onlyIfClear
	w.Err = cmp.Or(w.Err, k.refusalOfClear())
	return w
}

// refusalOfClear is nil unless the store is known to take nothing new in the clear.
func (k *Keeper) refusalOfClear() error {
	if !k.mustEncrypt.Load() {
		return nil
	}
	return fmt.Errorf("%w: %s", keyring.ErrNoKey, k.without(Key).cause)
}

// Draft returns a write of new work, which is made when it is committed. named is what is known of it by then.
func (k *Keeper) Draft(named kv.Write, write func(ctx context.Context, s *Sealer, commit []kv.Write) kv.Write) kv.Write {
	return named.Later(func(ctx context.Context, commit []kv.Write) kv.Write {
		s := k.newWork(ctx)
		return s.Guard(write(ctx, s, commit))
	})
}

// Commit commits a write of new work, unless the function that makes it finds that nothing would change.
func (k *Keeper) Commit(ctx context.Context, write func(*Sealer) (_ kv.Write, changes bool)) error {
	s := k.newWork(ctx)
	w, changes := write(s)
	if s.Err != nil || !changes {
		return s.Err
	}
	_, err := k.db.Committer().Commit(ctx, s.Guard(w))
	if errors.Is(err, kv.ErrOutdated) {
		return kv.ErrConflict // for its caller to read again
	}
	return err
}

func (k *Keeper) newWork(ctx context.Context) *Sealer {
	s := &Sealer{ctx: ctx, keeper: k, isNew: true}
	if k.keys == nil {
		s.Basis = slices.Clip(k.onlyIfClear)
		s.Err = k.refusalOfClear()
	}
	return s
}

// Guard returns the write of the content, with its basis or its error.
func (s *Sealer) Guard(w kv.Write) kv.Write {
	w.Basis = s.Basis
	if s.Err != nil {
		w.Err = s.Err
	}
	return w
}

// Fail gives the sealer an error, unless it has one.
func (s *Sealer) Fail(err error) {
	if s.Err == nil {
		s.Err = err
	}
}

// Needs is [Key] if the process encrypts, since only another that does may then add to the content.
func (s *Sealer) Needs() Needs {
	if s.keeper.keys == nil {
		return 0
	}
	return Key
}

// keyOf returns nil if the process does not encrypt, or the sealer has failed.
func (s *Sealer) keyOf(owner string) *DataKey {
	if s.keeper.keys == nil || s.Err != nil {
		return nil
	}
	if i := slices.IndexFunc(s.keys, func(d *DataKey) bool { return d.owner == owner }); i >= 0 {
		return s.keys[i]
	}
	d, err := s.keeper.keys.current(s.ctx, owner)
	if err != nil {
		s.Err = err
		return nil
	}
	s.keys = append(s.keys, d)
	s.Basis = append(s.Basis, d.exists)
	return d
}

// Value returns what to store for a tenant's JSON or bytes. inline is the most that etcd takes of them, and what names them in errors.
//
// With a place for blobs of its own, a store keeps no more than [MaxOutput] in etcd while that place answers. An archive gets only
// what could not be stored without it, so that no other work comes to depend on it.
func (s *Sealer) Value(tenant, what string, content []byte, inline int) []byte {
	fits := len(content) <= inline
	if len(content) == 0 || s.Err != nil || fits && s.keeper.StoresAsIs(content) {
		return content
	}
	if !fits || len(content) > MaxOutput && s.keeper.HasBlobs() {
		t, err := s.blob(tenant, what, content, inline)
		if _, isLack := errors.AsType[*Lack](err); !fits || !isLack {
			s.Fail(err)
			return []byte(`"` + t.String() + `"`)
		}
	}
	if s.keeper.keys == nil && !hasMarker(content) {
		return content
	}
	return []byte(`"` + s.inline(tenant, content) + `"`)
}

// Text is [Sealer.Value] for a text whose size its caller has bounded.
func (s *Sealer) Text(tenant, text string) string {
	if text == "" || s.keeper.keys == nil && !hasMarker([]byte(text)) {
		return text
	}
	return s.inline(tenant, []byte(text))
}

// Digest keys a digest of a tenant's content, if the process encrypts.
func (s *Sealer) Digest(tenant, digest string) string {
	if d := s.keyOf(ownerOf(tenant)); d != nil {
		return d.digest(digest)
	}
	return digest
}

func (s *Sealer) inline(tenant string, content []byte) string {
	t := token{owner: ownerOf(tenant)}
	t.data = s.encrypt(&t, content)
	return t.String()
}

// encrypt returns nothing once the sealer has failed.
func (s *Sealer) encrypt(t *token, plain []byte) []byte {
	d := s.keyOf(t.owner)
	switch {
	case s.Err != nil:
		return nil
	case d == nil:
		return plain
	}
	t.key = d.id
	return d.encrypt(plain)
}

func (s *Sealer) blob(tenant, what string, content []byte, inline int) (token, error) {
	t := token{owner: ownerOf(tenant), size: len(content)}
	if err := check.Size(what, len(content), MaxSize); err != nil {
		return t, err
	}
	if s.target == nil {
		found, err := s.keeper.findTarget(s.ctx)
		if errors.Is(err, errNoPlace) {
			return t, ErrWithoutBlobs(what, len(content), inline)
		}
		if err != nil {
			return t, err
		}
		s.target = &found
		s.Basis = append(s.Basis, found.fresh)
	}
	if s.target.isFull && s.isNew {
		return t, s.target.refusal("those of unfinished work take half of the archive's size: let that work drain, raise --archive-max-bytes, or use --blobs", time.Now())
	}

	data := s.encrypt(&t, encoder().EncodeAll(content, make([]byte, 0, len(content))))
	if s.Err != nil {
		return t, s.Err
	}
	err := s.target.put(s.ctx, &t, data)
	if err == nil && s.Caches {
		s.keeper.cache.add(t.digest, data)
	}
	return t, err
}
