// Package signature signs and verifies deliveries, as Standard Webhooks lays down,
// and covers Tenure's own headers with a second signature.
package signature

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// The headers of a delivery.
const (
	headerID        = "Webhook-Id"
	headerTimestamp = "Webhook-Timestamp"
	headerSignature = "Webhook-Signature"

	headerType    = "Tenure-Event-Type"
	headerNumber  = "Tenure-Event-Number"
	headerToken   = "Tenure-Token"
	headerWebhook = "Tenure-Webhook"
	headerTopic   = "Tenure-Topic"
	headerFacts   = "Tenure-Signature"
)

const secretPrefix = "whsec_"

// Facts is what the headers say about a delivery.
type Facts struct {
	ID   string
	Time time.Time

	// The rest is zero unless the sender was Tenure.
	Type, Webhook, Topic string
	Number, Token        int64
}

// A Key signs with one secret.
type Key struct {
	body *standard.Webhook
	// facts has a key of its own, so that no payload's signature can pass for that
	// of a set of headers.
	facts *standard.Webhook
}

// Generate returns a new secret.
func Generate() string {
	secret := make([]byte, 32)
	rand.Read(secret)
	return secretPrefix + base64.StdEncoding.EncodeToString(secret)
}

// Parse returns the key of a secret. Its error does not quote the secret.
func Parse(secret string) (Key, error) {
	encoded, ok := strings.CutPrefix(secret, secretPrefix)
	if !ok {
		return Key{}, fmt.Errorf("the secret must start with %q", secretPrefix)
	}
	raw, err := decode(encoded)
	if err != nil {
		return Key{}, err
	}
	if len(raw) < 24 || len(raw) > 64 {
		return Key{}, fmt.Errorf("the secret holds %d bytes, and must hold 24 to 64", len(raw))
	}
	return newKey(raw), nil
}

func decode(encoded string) ([]byte, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) == 0 || strings.ContainsAny(encoded, "\r\n") {
		return nil, errors.New("the secret is not base64 after its prefix")
	}
	return raw, nil
}

func newKey(raw []byte) Key {
	derived := hmac.New(sha256.New, raw)
	derived.Write([]byte("tenure headers"))
	// These fail only for an empty key.
	body, _ := standard.NewWebhookRaw(raw)
	facts, _ := standard.NewWebhookRaw(derived.Sum(nil))
	return Key{body, facts}
}

// Sign sets a delivery's headers, with a signature by each key.
func Sign(h http.Header, f Facts, payload []byte, keys ...Key) {
	h.Set(headerID, f.ID)
	h.Set(headerTimestamp, strconv.FormatInt(f.Time.Unix(), 10))
	h.Set(headerType, f.Type)
	h.Set(headerNumber, strconv.FormatInt(f.Number, 10))
	h.Set(headerToken, strconv.FormatInt(f.Token, 10))
	h.Set(headerWebhook, url.PathEscape(f.Webhook))
	h.Set(headerTopic, url.PathEscape(f.Topic))
	body, facts := make([]string, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		// Signing cannot fail.
		body[i], _ = key.body.Sign(f.ID, f.Time, payload)
		facts[i], _ = key.facts.Sign(f.ID, f.Time, factsText(h))
	}
	h.Set(headerSignature, strings.Join(body, " "))
	h.Set(headerFacts, strings.Join(facts, " "))
}

func factsText(h http.Header) []byte {
	return []byte(strings.Join([]string{h.Get(headerType), h.Get(headerNumber), h.Get(headerToken), h.Get(headerWebhook), h.Get(headerTopic)}, "\n"))
}

// Reserved reports whether a header belongs to a delivery's own.
func Reserved(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "webhook-") || strings.HasPrefix(name, "tenure-")
}
