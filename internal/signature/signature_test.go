package signature

import (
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
	secret := Generate()
	key, _ := Parse(secret)
	verifier, err := NewVerifier([]string{secret, "whpk_" + Generate()[len(secretPrefix):]})
	require.NoError(f, err)
	signed := Facts{ID: "id", Time: time.Unix(1_800_000_000, 0), Type: "x", Webhook: "a b", Topic: "t", Number: 1, Token: 2}
	f.Fuzz(func(t *testing.T, header uint8, value string) {
		h := http.Header{}
		Sign(h, signed, []byte("{}"), key)
		h.Set(names[int(header)%len(names)], value)
		if facts, err := verifier.Verify(h, []byte("{}")); err == nil {
			require.Contains(t, []Facts{signed, {ID: signed.ID, Time: signed.Time}}, facts)
		}
	})
}
