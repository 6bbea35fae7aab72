package httpapi

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
)

// CheckHost refuses a request for any host but loopback, the address that it came in on, and those given. That keeps a hostile page from
// reaching a server by pointing its own name at it.
func CheckHost(r *http.Request, allowed []string) error {
	host := Hostname(r.Host)
	if addr, err := netip.ParseAddr(host); err == nil {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if addr.IsLoopback() || local != nil && local.AddrPort().Addr().Unmap() == addr {
			return nil
		}
	}
	if host == "localhost" || slices.ContainsFunc(allowed, func(name string) bool { return strings.EqualFold(name, host) }) {
		return nil
	}
	return &api.Error{Code: api.Forbidden, Message: fmt.Sprintf("host %.100q is not allowed: add it to Hosts, or with the command to --allow-host", host)}
}

// Hostname is a host without its port, in lower case.
func Hostname(hostport string) string {
	if host, _, err := net.SplitHostPort(hostport); err == nil {
		hostport = host
	}
	return strings.ToLower(strings.Trim(hostport, "[]"))
}

// QueryToken returns the token in the query of a route that streams, since a browser's EventSource can send no header. It then alone says who is asking.
func QueryToken(r *http.Request, route api.Route) string {
	if !route.Streams {
		return ""
	}
	return r.URL.Query().Get("token")
}

// Token returns a request's bearer token, or else the password of any user.
func Token(r *http.Request) string {
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(bearer)
	}
	_, password, _ := r.BasicAuth()
	return password
}
