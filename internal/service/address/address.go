// Package address says where a client finds the service, and with which key.
package address

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/kv/trust"
)

const defaultServer = "http://127.0.0.1:8080"

// An Address is the servers of one store, and a key for them.
type Address struct {
	Servers []*url.URL
	Key     string
}

// Resolve reads URLs with commas between them. What is empty comes from the environment, and a key also from the profile that
// "tenure serve" has left.
func Resolve(servers, key string) (a Address, err error) {
	for text := range strings.SplitSeq(cmp.Or(servers, os.Getenv("TENURE_SERVER"), defaultServer), ",") {
		server, err := url.Parse(strings.TrimSpace(text))
		if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || server.User != nil || server.RawQuery != "" {
			return a, check.Refuse("the server's address must be a URL such as " + defaultServer + ", without a password or a query")
		}
		a.Servers = append(a.Servers, server)
	}
	a.Key = strings.TrimSpace(cmp.Or(key, os.Getenv("TENURE_API_KEY")))
	if profile := trust.KeyProfile.Find(a.Servers[0].Host); a.Key == "" && profile != "" && len(a.Servers) == 1 {
		a.Key, err = textfile.ReadSecret(profile)
	}
	return a, err
}
