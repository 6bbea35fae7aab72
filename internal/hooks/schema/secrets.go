package schema

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/kv"
)

// Hidden stands in for a secret: in a URL's user info, and in what a receiver echoes.
const Hidden = mask.Hidden

// Secrets is the part of a webhook that a spec leaves out when it is read.
type Secrets struct {
	Secret string `json:"secret"`
	// Previous signs too, until a rotation's overlap ends.
	Previous      string     `json:"previous,omitempty"`
	PreviousUntil stamp.Time `json:"previous_until,omitempty"`
	// Earlier is the secrets before that one, whose overlaps had not ended when it was rotated out.
	Earlier      []Retired   `json:"earlier,omitempty"`
	User         string      `json:"user,omitempty"` // "name:password"
	Headers      http.Header `json:"headers,omitempty"`
	ClientSecret string      `json:"client_secret,omitempty"` // for OAuth
}

// A Retired is a secret that signs until a rotation's overlap ends.
type Retired struct {
	Secret string     `json:"secret"`
	Until  stamp.Time `json:"until"`
}

// Retired returns those secrets, the latest first.
func (s *Secrets) Retired() []Retired {
	if s.Previous == "" {
		return nil
	}
	return append([]Retired{{Secret: s.Previous, Until: s.PreviousUntil}}, s.Earlier...)
}

// maxRetired keeps a call's signatures within what receivers check.
const maxRetired = 4

// Rotate puts a new secret in force. An overlap of zero ends all earlier overlaps too.
func (s *Secrets) Rotate(secret string, overlap time.Duration, now stamp.Time) error {
	signing := slices.DeleteFunc(s.Retired(), func(r Retired) bool { return r.Until <= now || r.Secret == secret })
	switch {
	case overlap == 0:
		s.Previous = ""
		s.PreviousUntil = 0
		s.Earlier = nil
	case len(signing) >= maxRetired:
		return check.Invalid(fmt.Errorf("%d earlier secrets still sign: wait for an overlap to end, or end them all with an overlap of 0s", len(signing)))
	default:
		s.Previous = s.Secret
		s.PreviousUntil = now.Add(overlap)
		s.Earlier = signing
	}
	s.Secret = secret
	return nil
}

// A Ring encrypts webhooks' secrets.
type Ring struct{ keyring.Ring }

// Secrets returns a webhook's secrets, and the fields of them that this release does not know.
// It fails with [keyring.ErrNoKey] or [kv.ErrCorrupt].
func (r Ring) Secrets(h *Hook) (Secrets, lossless.Unknown, error) {
	if h.Sealed == nil {
		return h.Secrets, nil, nil
	}
	plain, err := r.Open(h.Name, h.Sealed)
	if errors.Is(err, keyring.ErrNoKey) {
		return Secrets{}, nil, fmt.Errorf("%w, which encrypts the secrets", err)
	}
	secrets, unknown, malformed := lossless.Decode[Secrets](plain)
	if err != nil || malformed != nil {
		return Secrets{}, nil, fmt.Errorf("its secrets are %w: they do not decrypt", kv.ErrCorrupt)
	}
	return secrets, unknown, nil
}

// SetSecrets puts secrets in a record, encrypted if the ring has a key.
func (r Ring) SetSecrets(h *Hook, s Secrets, unknown lossless.Unknown) {
	h.Sealed = r.Seal(h.Name, kv.Encode("", s, unknown).Value)
	h.Secrets = s
	h.PublicKey = signature.PublicKey(s.Secret)
	if h.Sealed != nil {
		h.Secrets = Secrets{}
	}
}
