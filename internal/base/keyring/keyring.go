// Package keyring encrypts small secrets with keys that can be rotated.
package keyring

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

// keySize is the length of a key, in bytes.
const keySize = 32

// ErrNoKey is exported and described by packages store and webhook.
var ErrNoKey = errors.New("this process lacks the key")

// A Box is something encrypted, and the id of the key that opens it.
type Box struct {
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

// A Ring encrypts secrets with AES-256-GCM. It seals with its first key, and opens with any.
// The zero value is empty.
type Ring struct {
	ids     []string
	ciphers []cipher.AEAD
}

// New returns a ring of the given keys.
func New(keys [][]byte) (ring Ring, err error) {
	for i, key := range keys {
		if len(key) != keySize {
			return Ring{}, fmt.Errorf("key %d of Keys has %d bytes, and must have %d", i+1, len(key), keySize)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return Ring{}, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return Ring{}, err
		}
		id := sha256.Sum256(append([]byte("tenure key id "), key...))
		ring.ids = append(ring.ids, hex.EncodeToString(id[:8]))
		ring.ciphers = append(ring.ciphers, aead)
	}
	return ring, nil
}

// IDs names the keys, and gives nothing of them away.
func (r Ring) IDs() []string { return r.ids }

// Seal encrypts plain so that it opens only under the same owner's name. An empty
// ring returns nil.
func (r Ring) Seal(owner string, plain []byte) *Box {
	if len(r.ids) == 0 {
		return nil
	}
	return &Box{Key: r.ids[0], Data: r.ciphers[0].Seal(nil, nil, plain, []byte(owner))}
}

// Open is the inverse of [Ring.Seal].
func (r Ring) Open(owner string, box *Box) ([]byte, error) {
	i := slices.Index(r.ids, box.Key)
	if i < 0 {
		return nil, fmt.Errorf("%w %.16q", ErrNoKey, box.Key)
	}
	return r.ciphers[i].Open(nil, nil, box.Data, []byte(owner))
}
