// Package trust is how the members and clients of a cluster know each other: by mutual TLS, under a certificate authority that
// is derived from their shared secret. Each holder of the secret signs its own certificate. No clock is trusted, since a
// holder could sign any dates.
package trust

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
)

const (
	leastBytes = 32
	// leastVariety is a number of different bytes that 32 random ones all but always reach.
	leastVariety = 16

	advice = `make one with "openssl rand -base64 32"`
)

// Secrets is those of one cluster. The first signs, and any is trusted.
type Secrets [][]byte

// NewSecret returns the text of a file with one new secret.
func NewSecret() []byte {
	secret := make([]byte, leastBytes)
	_, _ = rand.Read(secret) // it does not fail
	return Secrets{secret}.text()
}

func (s Secrets) text() (text []byte) {
	for _, secret := range s {
		text = append(hex.AppendEncode(text, secret), '\n')
	}
	return text
}

// ReadSecrets reads a file with a secret on each line, in base64 or hex.
func ReadSecrets(path string) (secrets Secrets, _ error) {
	text, err := textfile.Read(path, 64<<10)
	if err != nil {
		return nil, fmt.Errorf("the cluster's secret: %w", err)
	}
	for number, line := range textfile.Lines(text) {
		secret, err := hex.DecodeString(line)
		if err != nil {
			secret, err = base64.StdEncoding.DecodeString(line)
		}
		variety := len(slices.Compact(slices.Sorted(slices.Values(secret))))
		if err != nil || len(secret) < leastBytes || variety < leastVariety {
			return nil, check.Invalid(fmt.Errorf("%s:%d: a cluster's secret is at least %d random bytes in base64 or hex, on one line: %s", path, number, leastBytes, advice))
		}
		secrets = append(secrets, secret)
	}
	if len(secrets) == 0 {
		return nil, check.Invalid(fmt.Errorf("%s holds no secret: %s", path, advice))
	}
	return secrets, nil
}
