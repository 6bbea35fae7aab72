package signature

import (
	"crypto/ed25519"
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

// A Verifier accepts what any of its keys signed.
type Verifier struct {
	secret []Key
	public []ed25519.PublicKey
}

// NewVerifier takes secrets as other senders give them too: of any length, with or
// without their prefix, or as a "whpk_" public key.
func NewVerifier(secrets []string) (v Verifier, err error) {
	for _, secret := range secrets {
		encoded, public := strings.CutPrefix(secret, "whpk_")
		raw, err := decode(strings.TrimPrefix(encoded, secretPrefix))
		switch {
		case err != nil:
			return Verifier{}, err
		case !public:
			v.secret = append(v.secret, newKey(raw))
		case len(raw) == ed25519.PublicKeySize:
			v.public = append(v.public, raw)
		default:
			return Verifier{}, fmt.Errorf("the public key holds %d bytes, and must hold %d", len(raw), ed25519.PublicKeySize)
		}
	}
	return v, nil
}

// Verify returns the facts that are signed. It leaves their time to the caller.
func (v Verifier) Verify(h http.Header, payload []byte) (Facts, error) {
	seconds, err := strconv.ParseInt(h.Get(headerTimestamp), 10, 64)
	f := Facts{ID: h.Get(headerID), Time: time.Unix(seconds, 0)}
	if err != nil || f.ID == "" {
		return Facts{}, errors.New("webhook-id or webhook-timestamp is missing or malformed")
	}
	i := slices.IndexFunc(v.secret, func(key Key) bool { return key.body.VerifyIgnoringTimestamp(payload, h) == nil })
	switch {
	case i < 0 && !v.signedAsymmetrically(h, payload):
		return Facts{}, errors.New("no signature matches")
	case i < 0 || h.Get(headerFacts) == "":
		return f, nil
	}
	signed := http.Header{headerID: {f.ID}, headerTimestamp: {h.Get(headerTimestamp)}, headerSignature: {h.Get(headerFacts)}}
	if v.secret[i].facts.VerifyIgnoringTimestamp(factsText(h), signed) != nil {
		return Facts{}, errors.New("the Tenure headers do not match their signature")
	}
	// The sender signed these, so they are well formed.
	f.Type = h.Get(headerType)
	f.Webhook, _ = url.PathUnescape(h.Get(headerWebhook))
	f.Topic, _ = url.PathUnescape(h.Get(headerTopic))
	f.Number, _ = strconv.ParseInt(h.Get(headerNumber), 10, 64)
	f.Token, _ = strconv.ParseInt(h.Get(headerToken), 10, 64)
	return f, nil
}

func (v Verifier) signedAsymmetrically(h http.Header, payload []byte) bool {
	for _, key := range v.public {
		message := append([]byte(h.Get(headerID)+"."+h.Get(headerTimestamp)+"."), payload...)
		for _, field := range strings.SplitN(h.Get(headerSignature), " ", maxSignatures) {
			encoded, ok := strings.CutPrefix(field, "v1a,")
			if raw, err := decode(encoded); ok && err == nil && ed25519.Verify(key, message, raw) {
				return true
			}
		}
	}
	return false
}
