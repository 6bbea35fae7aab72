package payloads

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// Keys returns a master key that is held in memory. Each key is 32 random bytes. The first wraps, and any of them unwraps.
//
// To rotate, give every process the new key as its second, and then as its first. Then call [Rewrap], and drop the old one.
func Keys(keys ...[]byte) (store.MasterKey, error) {
	ring, err := keyring.New(keys)
	if len(keys) == 0 {
		err = check.Refuse("there is no key")
	}
	if err != nil {
		return nil, fmt.Errorf("the master key: %w", check.Invalid(err))
	}
	return masterKey{ring: ring}, nil
}

type masterKey struct{ ring keyring.Ring }

func (m masterKey) Wrap(_ context.Context, dataKey []byte, owner string) ([]byte, error) {
	return json.Marshal(m.ring.Seal(owner, dataKey))
}

func (m masterKey) Unwrap(_ context.Context, wrapped []byte, owner string) ([]byte, error) {
	var box keyring.Box
	if err := json.Unmarshal(wrapped, &box); err != nil {
		return nil, err
	}
	return m.ring.Open(owner, &box)
}

func keeperOf(st *store.Store) *payload.Keeper { return payload.Of((*kv.DB)(st)) }

// Rewrap wraps every data key with the current master key, and returns how many there are. It rewrites no content. Earlier master keys
// are then needed only for the backups from before. If it fails part-way, call it again.
func Rewrap(ctx context.Context, st *store.Store) (int, error) {
	count, err := keeperOf(st).Rewrap(ctx)
	if err != nil {
		return count, fmt.Errorf("rewrap the data keys: %w", err)
	}
	return count, nil
}
