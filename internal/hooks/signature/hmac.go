package signature

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"net/http"
	"sync/atomic"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const secretPrefix = "whsec_"

// Generate returns a new secret, which sender and receiver share.
func Generate() string {
	secret := make([]byte, 32)
	rand.Read(secret)
	return secretPrefix + base64.StdEncoding.EncodeToString(secret)
}

// A sharedKey signs and verifies with one secret.
type sharedKey struct {
	body *hmacSigner
	// facts has a key of its own, so that no payload's signature can pass for that
	// of a set of headers.
	facts *hmacSigner
}

func newSharedKey(raw []byte) sharedKey {
	derived := hmac.New(sha256.New, raw)
	derived.Write([]byte("tenure headers"))
	return sharedKey{body: newHMACSigner(raw), facts: newHMACSigner(derived.Sum(nil))}
}

func (k sharedKey) signedBody(m message) bool { return k.body.signed(m) }

func (k sharedKey) signedFacts(m message) bool { return k.facts.signed(m) }

// An hmacSigner verifies with the standard's own library. It signs by itself, five times as
// fast, by keeping its last hash for the next call.
type hmacSigner struct {
	verifier *standard.Webhook
	raw      []byte
	spare    atomic.Pointer[hash.Hash]
}

func newHMACSigner(raw []byte) *hmacSigner {
	verifier, _ := standard.NewWebhookRaw(raw) // fails only for an empty key
	return &hmacSigner{verifier: verifier, raw: raw}
}

func (s *hmacSigner) sign(list, head, payload []byte) []byte {
	mac := s.spare.Swap(nil)
	if mac == nil {
		mac = new(hmac.New(sha256.New, s.raw))
	}
	(*mac).Write(head)
	(*mac).Write(payload)
	list = appendSignature(list, "v1,", (*mac).Sum(nil))
	(*mac).Reset()
	s.spare.Store(mac)
	return list
}

func (s *hmacSigner) signed(m message) bool {
	headers := http.Header{headerID: {m.id}, headerTimestamp: {m.timestamp}, headerSignature: {m.signatures}}
	return s.verifier.VerifyIgnoringTimestamp(m.payload, headers) == nil
}
