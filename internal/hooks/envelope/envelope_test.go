package envelope

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestTheEnvelopeIsAsDocumented(t *testing.T) {
	body := Encode([]Event{
		{Head{ID: "a", Type: "order.paid", Number: 1, OrderingKey: "o-1", ContentType: "application/json"}, []byte(`{"b": 1.0, "a": "<"}`)},
		{Head{ID: "b", Type: "note", Number: 2, ContentType: "text/plain"}, []byte(`12`)},
	})
	require.Equal(t, `{"events":[`+
		`{"id":"a","type":"order.paid","number":1,"ordering_key":"o-1","content_type":"application/json","data":{"b": 1.0, "a": "<"}},`+
		`{"id":"b","type":"note","number":2,"content_type":"text/plain","data_base64":"MTI="}]}`, string(body))
}

func TestOnlyTheSameEventsHaveTheSameID(t *testing.T) {
	a, b := Event{Head: Head{ID: "a", Number: 1}}, Event{Head: Head{ID: "b", Number: 2}}
	ids := map[string]bool{}
	for _, id := range []string{ID("t", []Event{a, b}), ID("t", []Event{a, b}), ID("t", []Event{a}), ID("u", []Event{a}), ID("t", []Event{b})} {
		ids[id] = true
	}
	require.Len(t, ids, 4)
}

// No payload or key breaks the envelope, adds an event to it, or makes it larger than was foreseen.
func FuzzEnvelope(f *testing.F) {
	for _, payload := range []string{"", "null", " 1\n", `1},{"id":"forged"`, "\"\xff\"", strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)} {
		f.Add("k\x01\"\u2028<\b", []byte(payload))
	}
	f.Fuzz(func(t *testing.T, key string, payload []byte) {
		_, _ = Decode(payload)
		if !utf8.ValidString(key) {
			return // it cannot be published
		}
		e := Event{Head{ID: "a", Type: "t", Number: 1 << 62, OrderingKey: key, ContentType: "application/json", Traceparent: "p"}, payload}
		body := Encode([]Event{e, e})
		require.LessOrEqual(t, len(body), Overhead+2*e.Size(len(payload)))
		got, err := Decode(body)
		require.NoError(t, err)
		require.Len(t, got, 2)
		require.Equal(t, e.Head, got[1].Head)
		require.Equal(t, string(bytes.TrimSpace(payload)), string(bytes.TrimSpace(got[1].Payload)))
	})
}
