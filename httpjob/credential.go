package httpjob

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
)

// A Credential is secret headers that a node holds, and that a job asks for by name.
type Credential struct {
	Name string
	// Origin is the only scheme, host and port to which it is sent, such as "https://api.example.com".
	Origin  string
	Headers Headers
}

// originOf spells an origin in one way.
func originOf(target *url.URL) string {
	port := target.Port()
	switch {
	case port != "":
	case target.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return target.Scheme + "://" + net.JoinHostPort(strings.ToLower(target.Hostname()), port)
}

// Validate returns what is wrong with the credential. Its error has no header's value.
func (c Credential) Validate() error {
	origin, err := parseURL("its origin", c.Origin)
	if err == nil && (strings.Trim(origin.Path, "/") != "" || origin.RawQuery != "") {
		err = check.Refuse("its origin has a path or a query, and must end with the host or the port")
	}
	if len(c.Headers) == 0 {
		err = errors.Join(err, check.Refuse("it has no header"))
	}
	return errors.Join(check.Name("its name", c.Name), err, c.Headers.addTo(http.Header{}))
}

// addTo signs a request, if that is to the credential's origin.
func (c Credential) addTo(req *http.Request) error {
	origin, _ := url.Parse(c.Origin) // it has been validated
	if originOf(origin) != originOf(req.URL) {
		return fmt.Errorf("credential %q is only for %s, and the url is of %s", c.Name, originOf(origin), originOf(req.URL))
	}
	if req.Method == http.MethodTrace {
		return errors.New("a credential is not sent with TRACE, which would echo it")
	}
	return c.Headers.addTo(req.Header)
}
