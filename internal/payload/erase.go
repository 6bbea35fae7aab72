package payload

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/kv"
)

// DestroyKey deletes a tenant's data key, and reports whether there was one. No write with content under that key applies afterwards.
func (k *Keeper) DestroyKey(ctx context.Context, tenant string) (existed bool, _ error) {
	owner := ownerOf(tenant)
	span := k.keysSpan(owner)
	page, err := k.db.Reader().Page(ctx, span, 1, 0)
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}
	err = k.commit(ctx, kv.Write{Verb: "destroy a data key", Ops: []kv.Op{kv.DeleteSpan(span)}})
	if k.keys != nil {
		k.keys.slot(owner).key.Store(nil)
	}
	return true, err
}

// CheckBlobs fails if the store has a place for blobs which this process does not have.
func (k *Keeper) CheckBlobs(ctx context.Context) error {
	own, _, err := k.db.Reader().Get(ctx, k.key(blobsKey))
	if err == nil && own.Exists() && !k.HasBlobs() {
		return k.without(Blobs)
	}
	return err
}

// EraseBlobs deletes a tenant's blobs now, but for those that something still names.
func (k *Keeper) EraseBlobs(ctx context.Context, tenant string) (deleted, named int, _ error) {
	for _, p := range k.places {
		blobs, err := p.list(ctx, ownerOf(tenant)+"/")
		listed := len(blobs)
		if err == nil && listed > 0 {
			err = cmp.Or(p.fenceWriters(ctx), p.dropNamed(ctx, blobs))
		}
		if err == nil {
			err = p.removeAll(ctx, slices.Collect(maps.Keys(blobs)))
		}
		if err != nil {
			return deleted, named, err
		}
		deleted += len(blobs)
		named += listed - len(blobs)
	}
	return deleted, named, nil
}

// fenceWriters counts two passes, so that no blob which has been written by now gets its first name later.
func (p *place) fenceWriters(ctx context.Context) error {
	count := func() error {
		passes, _, err := p.keeper.db.Reader().Get(ctx, p.keeper.passesKey(p.name))
		if err != nil {
			return err
		}
		last, _, _ := kv.Decode[beginning](passes)
		return p.beginPass(ctx, passes, last)
	}
	return errors.Join(kv.RetryOnConflict(ctx, count), kv.RetryOnConflict(ctx, count))
}

// DetachBlobs has the store go on without its own place for blobs.
func (k *Keeper) DetachBlobs(ctx context.Context) error {
	return k.commit(ctx, kv.Write{Verb: "detach the blobs", Ops: []kv.Op{kv.Delete(k.key(blobsKey)), kv.Delete(k.key(talliesDir + string(InBlobs)))}})
}

// DestroyAllKeys is [Keeper.DestroyKey] for every tenant. The store then takes work in the clear again.
func (k *Keeper) DestroyAllKeys(ctx context.Context) error {
	return k.commit(ctx, kv.Write{Verb: "destroy all data keys", Ops: []kv.Op{kv.DeleteSpan(kv.Prefix(k.key(keysDir))), kv.Delete(k.key(requiredKey))}})
}
