package payload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tenure/tenure/internal/kv"
)

// An Opener reads stored content. What it cannot read it leaves out, and it remembers the first such error.
type Opener struct {
	// Err is a [*Lack], or [ErrLeftOut], or matches [kv.ErrCorrupt], or is etcd's.
	Err error
	// Caches is that of a [Sealer].
	Caches bool
	// Key is that of the content which it has last opened, or nil.
	Key *DataKey

	ctx    context.Context
	keeper *Keeper
	tenant *string // nil for any
}

// Opener returns one that refuses the content of any other tenant.
func (k *Keeper) Opener(ctx context.Context, tenant string) *Opener {
	return &Opener{ctx: ctx, keeper: k, tenant: &tenant}
}

// AnyOpener returns one for a place that does not say whose content it has.
func (k *Keeper) AnyOpener(ctx context.Context) *Opener { return &Opener{ctx: ctx, keeper: k} }

// ValueOf is [Opener.Value] for another tenant's.
func (o *Opener) ValueOf(tenant string, stored []byte) []byte {
	own := o.tenant
	defer func() { o.tenant = own }()
	o.tenant = &tenant
	return o.Value(stored)
}

// Value is the inverse of [Sealer.Value].
func (o *Opener) Value(stored []byte) []byte {
	o.Key = nil
	if !IsToken(stored) {
		return stored
	}
	content, err := o.open(stored)
	if o.Err == nil {
		o.Err = err
	}
	return content
}

// Text is the inverse of [Sealer.Text]. What it cannot read is [Hidden].
func (o *Opener) Text(stored string) string {
	if !IsToken([]byte(stored)) {
		return stored
	}
	if text := o.Value([]byte(stored)); text != nil {
		return string(text)
	}
	return Hidden
}

// Quotes opens what [DataKey.Quote] has made, anywhere in a text.
func (o *Opener) Quotes(text string) string { return replaceTokens(text, o.Text) }

func (o *Opener) open(stored []byte) (content []byte, err error) {
	t, err := parse(stored)
	if err != nil {
		return nil, err
	}
	if o.tenant != nil && t.owner != ownerOf(*o.tenant) {
		return nil, fmt.Errorf("a payload is %w: it is another tenant's", kv.ErrCorrupt)
	}
	if t.blob.Place != "" && !spend(o.ctx, t.size) {
		return nil, ErrLeftOut
	}
	if t.key != "" {
		if o.keeper.keys == nil {
			return nil, o.keeper.without(Key)
		}
		o.Key, err = o.keeper.keys.get(o.ctx, t.owner, t.key)
	}
	content = t.data
	if err == nil && t.blob.Place != "" {
		content, err = o.fetch(&t)
	}
	if err == nil && t.key != "" {
		content, err = o.Key.decrypt(content)
	}
	if err != nil {
		return nil, err
	}
	if t.blob.Place == "" {
		return content, nil
	}
	content, err = decoder().DecodeAll(content, make([]byte, 0, t.size))
	if err != nil {
		return nil, fmt.Errorf("a payload is %w: %w", kv.ErrCorrupt, err)
	}
	return content, nil
}

func (o *Opener) fetch(t *token) ([]byte, error) {
	k := o.keeper
	if data := k.cache.get(t.digest); data != nil {
		return data, nil
	}
	p := k.places[t.blob.Place]
	if p == nil {
		return nil, k.without(Blobs)
	}
	data, err := p.get(o.ctx, t)
	if err == nil && o.Caches {
		k.cache.add(t.digest, data)
	}
	return data, err
}

// ErrLeftOut is for a blob that is beyond the budget of a context.
var ErrLeftOut = errors.New("a large payload is left out here: read it by itself")

type budgetKey struct{}

// WithBudget returns a context under which blobs are opened for at most so many bytes of content in all.
func WithBudget(ctx context.Context, size int) context.Context {
	left := new(atomic.Int64)
	left.Store(int64(size))
	return context.WithValue(ctx, budgetKey{}, left)
}

// WithoutBlobs returns a context under which none is opened.
func WithoutBlobs(ctx context.Context) context.Context { return WithBudget(ctx, 0) }

// WithBudgetAtMost is [WithBudget], unless the context has one already.
func WithBudgetAtMost(ctx context.Context, size int) context.Context {
	if ctx.Value(budgetKey{}) != nil {
		return ctx
	}
	return WithBudget(ctx, size)
}

func spend(ctx context.Context, size int) bool {
	left, _ := ctx.Value(budgetKey{}).(*atomic.Int64)
	return left == nil || left.Add(-int64(size)) >= 0
}

// cacheBytes bounds a cache.
const cacheBytes = 128 << 20

// A cache has blobs as they are stored, so a key that is destroyed takes these with it too. It drops them at random: a run reads its
// steps in the same order each time, and to drop the oldest would then always drop the next.
type cache struct {
	mu       sync.Mutex
	byDigest map[string][]byte
	bytes    int
}

func (c *cache) get(digest string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byDigest[digest]
}

func (c *cache) add(digest string, data []byte) {
	data = bytes.Clone(data) // without the room that it was given
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byDigest == nil {
		c.byDigest = map[string][]byte{}
	}
	for other, old := range c.byDigest {
		if c.bytes+len(data) <= cacheBytes {
			break
		}
		c.bytes -= len(old)
		delete(c.byDigest, other)
	}
	c.bytes += len(data) - len(c.byDigest[digest])
	c.byDigest[digest] = data
}
