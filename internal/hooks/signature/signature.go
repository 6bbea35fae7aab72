// Package signature signs and verifies deliveries, as Standard Webhooks lays down,
// and covers Tenure's own headers with a second signature.
package signature

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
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

	// The ordering key has a signature of its own, so that receivers which know only the one above go on working.
	headerKey          = "Tenure-Ordering-Key"
	headerKeySignature = "Tenure-Ordering-Key-Signature"
)

// Facts is what the headers say about a delivery.
type Facts struct {
	ID   string
	Time time.Time

	// The rest is zero unless the sender was Tenure.
	Type, Webhook, Topic string
	OrderingKey          string
	Number, Token        int64
}

// A Key signs with one secret.
type Key struct{ body, facts signer }

type signer interface {
	// sign appends the signature of head and payload to a list of them.
	sign(list, head, payload []byte) []byte
}

func appendSignature(list []byte, version string, signature []byte) []byte {
	if len(list) > 0 {
		list = append(list, ' ')
	}
	return base64.StdEncoding.AppendEncode(append(list, version...), signature)
}

// Parse returns the key of a shared secret, or of a private key. Its error does not quote the secret.
func Parse(secret string) (Key, error) {
	if encoded, ok := strings.CutPrefix(secret, privatePrefix); ok {
		private, err := parsePrivate(encoded)
		return Key{body: privateSigner{key: private}, facts: privateSigner{key: private, context: headersContext}}, err
	}
	encoded, ok := strings.CutPrefix(secret, secretPrefix)
	if !ok {
		return Key{}, fmt.Errorf("the secret must start with %q, or with %q if it is an ed25519 private key", secretPrefix, privatePrefix)
	}
	raw, err := decode(encoded)
	if err != nil {
		return Key{}, err
	}
	if len(raw) < 24 || len(raw) > 64 {
		return Key{}, fmt.Errorf("the secret holds %d bytes, and must hold 24 to 64", len(raw))
	}
	shared := newSharedKey(raw)
	return Key{body: shared.body, facts: shared.facts}, nil
}

func decode(encoded string) ([]byte, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) == 0 || strings.ContainsAny(encoded, "\r\n") {
		return nil, errors.New("the secret is not base64 after its prefix")
	}
	return raw, nil
}

// Sign sets a delivery's headers, with a signature by each key.
func Sign(h http.Header, f Facts, payload []byte, keys ...Key) {
	values := []string{
		f.ID, strconv.FormatInt(f.Time.Unix(), 10), f.Type, strconv.FormatInt(f.Number, 10), strconv.FormatInt(f.Token, 10),
		url.PathEscape(f.Webhook), url.PathEscape(f.Topic), "", "",
	}
	for i, name := range [...]string{
		headerID, headerTimestamp, headerType, headerNumber, headerToken, headerWebhook, headerTopic, headerSignature, headerFacts,
	} {
		h[name] = values[i : i+1 : i+1]
	}
	body := make([]byte, 0, 96)
	facts := make([]byte, 0, 96)
	head := []byte(f.ID + "." + h[headerTimestamp][0] + ".")
	text := factsText(h)
	for _, key := range keys {
		body = key.body.sign(body, head, payload)
		facts = key.facts.sign(facts, head, text)
	}
	h[headerSignature][0] = string(body)
	h[headerFacts][0] = string(facts)
	if f.OrderingKey == "" {
		return
	}
	h.Set(headerKey, url.PathEscape(f.OrderingKey))
	var signatures []byte
	for _, key := range keys {
		signatures = key.facts.sign(signatures, head, keyText(h))
	}
	h.Set(headerKeySignature, string(signatures))
}

// keyText has one line more than [factsText], so neither's signature can pass for the other's.
func keyText(h http.Header) []byte { return append(factsText(h), "\n"+h.Get(headerKey)...) }

// SignBody sets only the headers that Standard Webhooks lays down.
func SignBody(h http.Header, id string, at time.Time, payload []byte, key Key) {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	h.Set(headerID, id)
	h.Set(headerTimestamp, timestamp)
	h.Set(headerSignature, string(key.body.sign(nil, []byte(id+"."+timestamp+"."), payload)))
}

func factsText(h http.Header) []byte {
	return []byte(strings.Join([]string{h.Get(headerType), h.Get(headerNumber), h.Get(headerToken), h.Get(headerWebhook), h.Get(headerTopic)}, "\n"))
}

// Reserved reports whether a header belongs to a delivery's own.
func Reserved(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "webhook-") || strings.HasPrefix(name, "tenure-")
}
