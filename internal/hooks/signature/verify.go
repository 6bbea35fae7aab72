package signature

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxSignatures bounds the work that one request can ask for.
const maxSignatures = 8

// A message is what one header's signatures are of.
type message struct {
	id, timestamp, signatures string
	payload                   []byte
}

// A verifyingKey is a shared secret or a public key.
type verifyingKey interface {
	signedBody(message) bool
	signedFacts(message) bool
}

// A Verifier accepts what any of its keys signed.
type Verifier struct{ keys []verifyingKey }

// NewVerifier takes secrets as other senders give them too: of any length, with or
// without their prefix, or as a "whpk_" public key.
func NewVerifier(secrets []string) (v Verifier, err error) {
	for _, secret := range secrets {
		key, err := parseVerifying(secret)
		if err != nil {
			return Verifier{}, err
		}
		v.keys = append(v.keys, key)
	}
	return v, nil
}

func parseVerifying(secret string) (verifyingKey, error) {
	if strings.HasPrefix(secret, privatePrefix) {
		return nil, fmt.Errorf("the secret is the sender's private key: a receiver takes the public one, which starts with %q", publicPrefix)
	}
	if encoded, ok := strings.CutPrefix(secret, publicPrefix); ok {
		return parsePublic(encoded)
	}
	raw, err := decode(strings.TrimPrefix(secret, secretPrefix))
	if err != nil {
		return nil, err
	}
	return newSharedKey(raw), nil
}

// Verify returns the facts that are signed. It leaves their time to the caller.
func (v Verifier) Verify(h http.Header, payload []byte) (Facts, error) {
	seconds, err := strconv.ParseInt(h.Get(headerTimestamp), 10, 64)
	f := Facts{ID: h.Get(headerID), Time: time.Unix(seconds, 0)}
	if err != nil || f.ID == "" {
		return Facts{}, errors.New("webhook-id or webhook-timestamp is missing or malformed")
	}
	body := message{id: f.ID, timestamp: h.Get(headerTimestamp), signatures: h.Get(headerSignature), payload: payload}
	i := slices.IndexFunc(v.keys, func(key verifyingKey) bool { return key.signedBody(body) })
	switch {
	case i < 0:
		return Facts{}, errors.New("no signature matches")
	case h.Get(headerFacts) == "":
		return f, nil
	}
	facts := message{id: body.id, timestamp: body.timestamp, signatures: h.Get(headerFacts), payload: factsText(h)}
	if !v.keys[i].signedFacts(facts) {
		return Facts{}, errors.New("the Tenure headers do not match their signature")
	}
	if signatures := h.Get(headerKeySignature); signatures != "" { // without one, the key is left out
		if !v.keys[i].signedFacts(message{id: body.id, timestamp: body.timestamp, signatures: signatures, payload: keyText(h)}) {
			return Facts{}, errors.New("the ordering key does not match its signature")
		}
		f.OrderingKey, _ = url.PathUnescape(h.Get(headerKey))
	}
	// The sender signed these, so they are well formed.
	f.Type = h.Get(headerType)
	f.Webhook, _ = url.PathUnescape(h.Get(headerWebhook))
	f.Topic, _ = url.PathUnescape(h.Get(headerTopic))
	f.Number, _ = strconv.ParseInt(h.Get(headerNumber), 10, 64)
	f.Token, _ = strconv.ParseInt(h.Get(headerToken), 10, 64)
	return f, nil
}
