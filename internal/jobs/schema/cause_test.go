package schema

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheJobsOfOneOutageShareACause(t *testing.T) {
	for text, want := range map[string]Cause{
		"dial tcp 10.0.0.5:43122: connect: connection refused": "dial tcp …: connect: connection refused",
		`user "Bob Smith" (id 7f3a-9) not found`:               `user "…" (id …) not found`,
		"order 500: status 503 Service Unavailable":            "order …: status 503 Service Unavailable",
		"exit status 1: no\nsecond line 7":                     "exit status 1: no",
		"Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    d[k]\n    ~^^^\nKeyError: 'sku'\n":                                                                                                                        "KeyError: 'sku'",
		"exit status 1: warning\nTraceback (most recent call last):\n  File \"a.py\", line 2\nOSError: first\n\nDuring handling:\n\nTraceback (most recent call last):\n  File \"a.py\", line 4, in f\n    g()\nshop.Declined: no funds\nat all": "shop.Declined: no funds",
		"exit status 1: /app/a.js:3\n  throw new RangeError(x);\n  ^\n\nRangeError: too wide\n    at f (/app/a.js:3:9)\n":                                                                                                                        "RangeError: too wide",
		"error 1234567890": "error …",
		`a 5" nail`:        `a …" nail`,
		" \n":              NoCause,
	} {
		require.Equal(t, want, CauseOf(text))
		require.Equal(t, want, CauseOf(string(want)), "a cause selects its own jobs")
	}
}

func FuzzCause(f *testing.F) {
	f.Add(`user "Bob" (id 7f3a-9): status 503`)
	f.Fuzz(func(t *testing.T, text string) {
		cause := CauseOf(text)
		require.Equal(t, cause, CauseOf(string(cause)), "a cause selects its own jobs")
	})
}
