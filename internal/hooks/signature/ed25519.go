package signature

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	privatePrefix = "whsk_"
	publicPrefix  = "whpk_"
	// headersContext starts what is signed for Tenure's headers. No id has a line break, so no
	// payload's signature can pass for that one.
	headersContext = "tenure headers\n"
)

// GeneratePrivate returns a new ed25519 key, as a secret.
func GeneratePrivate() string {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return privatePrefix + base64.StdEncoding.EncodeToString(ed25519.NewKeyFromSeed(seed))
}

// PublicKey returns what verifies the signatures of a private key. For any other secret it is empty.
func PublicKey(secret string) string {
	encoded, ok := strings.CutPrefix(secret, privatePrefix)
	private, err := parsePrivate(encoded)
	if !ok || err != nil {
		return ""
	}
	return publicPrefix + base64.StdEncoding.EncodeToString(private[ed25519.SeedSize:])
}

// parsePrivate takes a seed, or a seed and then its public key. Libraries write both forms.
func parsePrivate(encoded string) (ed25519.PrivateKey, error) {
	raw, err := decode(encoded)
	if err != nil {
		return nil, err
	}
	if len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("the private key holds %d bytes, and must hold %d or %d", len(raw), ed25519.SeedSize, ed25519.PrivateKeySize)
	}
	private := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if len(raw) == ed25519.PrivateKeySize && !private.Equal(ed25519.PrivateKey(raw)) {
		return nil, errors.New("the second half of the private key is not its public key")
	}
	return private, nil
}

// A privateSigner makes Standard Webhooks' v1a signatures.
type privateSigner struct {
	key     ed25519.PrivateKey
	context string
}

func (s privateSigner) sign(list, head, payload []byte) []byte {
	return appendSignature(list, "v1a,", ed25519.Sign(s.key, slices.Concat([]byte(s.context), head, payload)))
}

// A publicKey verifies them.
type publicKey ed25519.PublicKey

func parsePublic(encoded string) (publicKey, error) {
	raw, err := decode(encoded)
	if err == nil && len(raw) != ed25519.PublicKeySize {
		err = fmt.Errorf("the public key holds %d bytes, and must hold %d", len(raw), ed25519.PublicKeySize)
	}
	return raw, err
}

func (k publicKey) signedBody(m message) bool { return k.signed("", m) }

func (k publicKey) signedFacts(m message) bool { return k.signed(headersContext, m) }

func (k publicKey) signed(context string, m message) bool {
	text := append([]byte(context+m.id+"."+m.timestamp+"."), m.payload...)
	for _, field := range strings.SplitN(m.signatures, " ", maxSignatures) {
		encoded, ok := strings.CutPrefix(field, "v1a,")
		if raw, err := decode(encoded); ok && err == nil && ed25519.Verify(ed25519.PublicKey(k), text, raw) {
			return true
		}
	}
	return false
}
