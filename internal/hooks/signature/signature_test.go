package signature

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Whatever becomes of one header, nothing is accepted that was not signed.
func FuzzVerify(f *testing.F) {
	names := []string{headerID, headerTimestamp, headerSignature, headerType, headerNumber, headerToken, headerWebhook, headerTopic, headerFacts}
	for i := range names {
		for _, value := range []string{"", "v1,", "v1a,AAAA v1,AAAA", "+1800000000", "9\n9"} {
			f.Add(uint8(i), value)
		}
	}
	secret, private := Generate(), GeneratePrivate()
	verifier, err := NewVerifier([]string{secret, PublicKey(private)})
	require.NoError(f, err)
	signed := Facts{ID: "id", Time: time.Unix(1_800_000_000, 0), Type: "x", Webhook: "a b", Topic: "t", Number: 1, Token: 2}
	f.Fuzz(func(t *testing.T, header uint8, value string) {
		for _, secret := range []string{secret, private} {
			key, _ := Parse(secret)
			h := http.Header{}
			Sign(h, signed, []byte("{}"), key)
			facts, err := verifier.Verify(h, []byte("{}"))
			require.NoError(t, err)
			require.Equal(t, signed, facts)
			h.Set(names[int(header)%len(names)], value)
			if facts, err := verifier.Verify(h, []byte("{}")); err == nil {
				require.Contains(t, []Facts{signed, {ID: signed.ID, Time: signed.Time}}, facts)
			}
		}
	})
}

func TestAPrivateKeySignsAsTheStandardSays(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	encode := base64.StdEncoding.EncodeToString
	for _, raw := range [][]byte{private, private.Seed()} {
		secret := "whsk_" + encode(raw)
		require.Equal(t, "whpk_"+encode(public), PublicKey(secret))
		key, err := Parse(secret)
		require.NoError(t, err)
		h := http.Header{}
		Sign(h, Facts{ID: "id", Time: time.Unix(7, 0)}, []byte("{}"), key)
		require.Equal(t, "v1a,"+encode(ed25519.Sign(private, []byte("id.7.{}"))), h.Get(headerSignature))

		// The signature of the headers is none of a payload with the same text.
		verifier, err := NewVerifier([]string{PublicKey(secret)})
		require.NoError(t, err)
		forged := http.Header{headerID: {"id"}, headerTimestamp: {"7"}, headerSignature: h[headerFacts]}
		_, err = verifier.Verify(forged, factsText(h))
		require.ErrorContains(t, err, "no signature matches")
	}
	for secret, why := range map[string]string{
		"whsk_" + encode(make([]byte, 64)): "not its public key",
		"whsk_" + encode(make([]byte, 31)): "31 bytes",
		"whpk_" + encode(public):           "must start with",
	} {
		_, err := Parse(secret)
		require.ErrorContains(t, err, why)
	}
	_, err = NewVerifier([]string{GeneratePrivate()})
	require.ErrorContains(t, err, "private key")
}

// What a secret or a private key signs, its receiver can verify.
func FuzzSecrets(f *testing.F) {
	private := GeneratePrivate()
	for _, seed := range []string{Generate(), private, private[:49], PublicKey(private), "whsk_", "whsec_AAAA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, secret string) {
		_, _ = NewVerifier([]string{secret})
		key, err := Parse(secret)
		if err != nil {
			return
		}
		verifier, err := NewVerifier([]string{cmp.Or(PublicKey(secret), secret)})
		require.NoError(t, err)
		header := http.Header{}
		Sign(header, Facts{ID: "id", Time: time.Unix(1_800_000_000, 0), Type: "x", Webhook: "w", Topic: "t", Number: 1, Token: 2}, []byte("{}"), key)
		_, err = verifier.Verify(header, []byte("{}"))
		require.NoError(t, err)
	})
}

func TestAnAlteredOrderingKeyIsNeverHandedOn(t *testing.T) {
	secret := Generate()
	key, err := Parse(secret)
	require.NoError(t, err)
	verifier, err := NewVerifier([]string{secret})
	require.NoError(t, err)
	h := http.Header{}
	Sign(h, Facts{ID: "e", Time: time.Now(), Type: "t", Webhook: "w", Topic: "t", OrderingKey: "a b"}, nil, key)
	facts, err := verifier.Verify(h, nil)
	require.NoError(t, err)
	require.Equal(t, "a b", facts.OrderingKey)

	h.Set("Tenure-Ordering-Key", "other")
	_, err = verifier.Verify(h, nil)
	require.ErrorContains(t, err, "ordering key")
	h.Del("Tenure-Ordering-Key-Signature")
	facts, err = verifier.Verify(h, nil)
	require.NoError(t, err)
	require.Empty(t, facts.OrderingKey)
}
