package schema

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tenure/tenure/internal/signature"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// Hidden stands in for a secret: in a URL's user info, and in what a receiver echoes.
const Hidden = "xxxxx"

// Secrets is the part of a webhook that is never read back.
type Secrets struct {
	Secret string `json:"secret"`
	// Previous signs too, until a rotation's overlap ends.
	Previous      string      `json:"previous,omitempty"`
	PreviousUntil stamp.Time  `json:"previous_until,omitempty"`
	User          string      `json:"user,omitempty"` // "name:password"
	Headers       http.Header `json:"headers,omitempty"`
	ClientSecret  string      `json:"client_secret,omitempty"` // for OAuth
}

// Secrets returns a webhook's secrets, and the fields of them that this release does not know.
// It fails with [ErrNoKey] or [kv.ErrCorrupt].
func (r Ring) Secrets(h *Hook) (Secrets, lossless.Unknown, error) {
	if h.Sealed == nil {
		return h.Secrets, nil, nil
	}
	plain, err := r.open(h.Name, h.Sealed)
	if errors.Is(err, ErrNoKey) {
		return Secrets{}, nil, err
	}
	secrets, unknown, malformed := lossless.Decode[Secrets](plain)
	if err != nil || malformed != nil {
		return Secrets{}, nil, fmt.Errorf("its secrets are %w: they do not decrypt", kv.ErrCorrupt)
	}
	return secrets, unknown, nil
}

// SetSecrets puts secrets in a record, encrypted if the ring has a key.
func (r Ring) SetSecrets(h *Hook, s Secrets, unknown lossless.Unknown) {
	h.Sealed = r.seal(h.Name, kv.Encode("", s, unknown).Value)
	h.Secrets = s
	h.PublicKey = signature.PublicKey(s.Secret)
	if h.Sealed != nil {
		h.Secrets = Secrets{}
	}
}
