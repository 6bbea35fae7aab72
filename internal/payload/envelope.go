package payload

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/kv"
)

// An envelope is content for a place outside the store, such as an outbox. It carries its own data key, wrapped. So it is made without
// etcd, and can still be opened after etcd has been restored.
//
// It is the length of the wrapped key as a varint, that key, and the ciphertext.

const (
	envelopeOwner = "envelope"
	// envelopeKeyLife is how long a data key is used, and so how soon envelopes have a master key that was rotated.
	envelopeKeyLife = 10 * time.Minute
	// failureLife is how long a key that has failed to unwrap is not tried again.
	failureLife = 2 * time.Second
)

// An Enveloper makes envelopes. The zero value is ready, and is safe for concurrent use.
type Enveloper struct{ current atomic.Pointer[envelopeKey] }

type envelopeKey struct {
	DataKey
	header []byte
}

// Seal returns the envelope of some content.
func (e *Enveloper) Seal(ctx context.Context, master MasterKey, content []byte) ([]byte, error) {
	key := e.current.Load()
	if key == nil || time.Since(key.read) > envelopeKeyLife {
		key = &envelopeKey{DataKey: DataKey{owner: envelopeOwner, secret: make([]byte, keySize), read: time.Now()}}
		rand.Read(key.secret)
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		wrapped, err := master.Wrap(ctx, key.secret, envelopeOwner)
		if err != nil {
			return nil, fmt.Errorf("the master key does not wrap a data key: %w", err)
		}
		key.header = append(binary.AppendUvarint(nil, uint64(len(wrapped))), wrapped...)
		e.current.Store(key)
	}
	return slices.Concat(key.header, key.encrypt(content)), nil
}

// An EnvelopeOpener opens them. It is not safe for concurrent use.
type EnvelopeOpener struct {
	keeper    *Keeper
	byWrapped map[string]unwrapped
}

type unwrapped struct {
	DataKey
	err error
}

// EnvelopeOpener returns one with the store's master key.
func (k *Keeper) EnvelopeOpener() *EnvelopeOpener {
	return &EnvelopeOpener{keeper: k, byWrapped: map[string]unwrapped{}}
}

// Open fails with a [*Lack], or with an error that matches [kv.ErrCorrupt].
func (o *EnvelopeOpener) Open(ctx context.Context, envelope []byte) ([]byte, error) {
	size, start := binary.Uvarint(envelope)
	if start <= 0 || size > uint64(len(envelope)-start) {
		return nil, fmt.Errorf("a payload is %w: its envelope is malformed", kv.ErrCorrupt)
	}
	if o.keeper.keys == nil {
		return nil, o.keeper.without(Key)
	}
	wrapped := envelope[start:][:size]
	key, isKnown := o.byWrapped[string(wrapped)]
	if !isKnown || key.err != nil && time.Since(key.read) > failureLife {
		if len(o.byWrapped) >= maxKeys {
			clear(o.byWrapped)
		}
		key = o.unwrap(ctx, wrapped)
		o.byWrapped[string(wrapped)] = key
	}
	if key.err != nil {
		return nil, key.err
	}
	return key.decrypt(envelope[start:][size:])
}

func (o *EnvelopeOpener) unwrap(ctx context.Context, wrapped []byte) unwrapped {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	secret, err := o.keeper.keys.master.Unwrap(ctx, wrapped, envelopeOwner)
	key := unwrapped{DataKey: DataKey{owner: envelopeOwner, secret: secret, read: time.Now()}}
	if err != nil {
		key.err = &Lack{Need: Key, keeper: o.keeper, cause: "it needs the master key that the row's writer had: " + err.Error()}
	}
	return key
}
