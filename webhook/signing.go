package webhook

import (
	"cmp"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/signature"
)

// Signing is a way to sign calls, as Standard Webhooks lays down.
type Signing string

const (
	// HMAC signs with a secret, "whsec_…", that the receiver holds too.
	HMAC Signing = "hmac"
	// Ed25519 signs with a private key, "whsk_…". The receiver holds only the public key,
	// "whpk_…", with which nobody can sign.
	Ed25519 Signing = "ed25519"
)

// NewSecret returns a random secret for a way of signing, or for [HMAC] if that is empty. Pass it to
// [Ref.Rotate] to change how a webhook signs.
func NewSecret(signing Signing) (string, error) {
	if err := signing.check(); err != nil {
		return "", err
	}
	if signing == Ed25519 {
		return signature.GeneratePrivate(), nil
	}
	return signature.Generate(), nil
}

func (s Signing) check() error {
	if s != "" && s != HMAC && s != Ed25519 {
		return check.Invalid(fmt.Errorf("Signing is %.40q, and must be %s or %s", s, HMAC, Ed25519))
	}
	return nil
}

func signingOf(h *schema.Hook) Signing {
	if h.PublicKey != "" {
		return Ed25519
	}
	return HMAC
}

// checkSigning refuses a spec whose Signing is not that of its Secret.
func (s Spec) checkSigning() error {
	isPrivate := signature.PublicKey(s.Secret) != ""
	if s.Signing != "" && s.Secret != "" && isPrivate != (s.Signing == Ed25519) {
		return fmt.Errorf(`Signing is %.40s, and the secret is not of that kind: one for %s starts with "whsec_", and one for %s with "whsk_"`, s.Signing, HMAC, Ed25519)
	}
	return s.Signing.check()
}

// forReceiver is what verifies a secret's signatures.
func forReceiver(secret string) string { return cmp.Or(signature.PublicKey(secret), secret) }
