package webhook

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/signature"
)

// httpHeaders frame a request, or say what its body is.
var httpHeaders = []string{
	"Connection", "Content-Encoding", "Content-Length", "Content-Type", "Expect", "Host", "Keep-Alive",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// canonical checks custom headers. Its errors quote no value.
func canonical(given http.Header) (http.Header, error) {
	if len(given) == 0 {
		return nil, nil
	}
	headers := http.Header{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := http.CanonicalHeaderKey(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			// The likely mistake is that it has its value in it.
			valid := strings.IndexFunc(name+" ", func(c rune) bool { return !httpguts.IsTokenRune(c) })
			return nil, fmt.Errorf("the header name that starts %.40q is not valid", name[:valid])
		case signature.Reserved(name), slices.Contains(httpHeaders, key):
			return nil, fmt.Errorf("header %.100q is reserved", key)
		}
		size += len(name)
		if headers[key] == nil {
			headers[key] = nil // a name without a value keeps what is stored
		}
		for _, value := range given[name] {
			if !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value) {
				return nil, fmt.Errorf("header %.100q has a line break, a control character or invalid UTF-8 in its value", key)
			}
			size += len(name) + len(value)
			if value != "" {
				headers.Add(key, value)
			}
		}
	}
	return headers, check.Size("Headers", size, 8<<10)
}
