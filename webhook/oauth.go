package webhook

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// OAuth has each call carry a bearer token, which the webhook's leader gets by OAuth 2
// client credentials. It keeps a token until that expires or is answered with 401.
// The zero value is a webhook without OAuth.
type OAuth struct {
	// TokenURL passes the same address guard as the webhook's URL. If it is public, it must be https.
	TokenURL string
	ClientID string
	// ClientSecret is stored as the webhook's other secrets are, and never read back. In
	// an edit, empty means "as it is", unless either URL moves to another host.
	ClientSecret string
	Scopes       []string
	// Audience is sent as the parameter of that name, which some providers need.
	Audience string
}

func (o OAuth) isSet() bool {
	return o.TokenURL+o.ClientID+o.ClientSecret+o.Audience != "" || len(o.Scopes) > 0
}

// settings checks it, and leaves out the secret.
func (o OAuth) settings() (schema.OAuth, error) {
	if !o.isSet() {
		return schema.OAuth{}, nil
	}
	target, user, err := splitURL(o.TokenURL)
	if user != "" {
		err = errors.New("it cannot have user info: use OAuth.ClientID and OAuth.ClientSecret")
	}
	if err != nil {
		err = fmt.Errorf("OAuth.TokenURL: %w", err)
	}
	err = errors.Join(err,
		check.Name("OAuth.ClientID", o.ClientID),
		check.OptionalName("OAuth.Audience", o.Audience),
		check.Size("OAuth.ClientSecret", len(o.ClientSecret), 4<<10),
		check.Size("OAuth.Scopes", len(strings.Join(o.Scopes, " ")), 4<<10))
	if !utf8.ValidString(o.ClientSecret) {
		err = errors.Join(err, errors.New("OAuth.ClientSecret is not valid UTF-8"))
	}
	for i := 0; err == nil && i < len(o.Scopes); i++ {
		err = checkWord("a scope in OAuth.Scopes", o.Scopes[i], "")
	}
	return schema.OAuth{TokenURL: target, ClientID: o.ClientID, Scopes: append([]string(nil), o.Scopes...), Audience: o.Audience}, err
}

func newOAuth(o schema.OAuth) OAuth {
	return OAuth{TokenURL: o.TokenURL, ClientID: o.ClientID, Scopes: o.Scopes, Audience: o.Audience}
}

// checkTransport refuses to send the client's secret over the internet in the clear.
func (o OAuth) checkTransport() error {
	u, err := url.Parse(o.TokenURL)
	if err == nil && u.Scheme == "http" && egress.LooksPublic(u.Hostname()) {
		return check.Refuse("OAuth.TokenURL must start with https://, since the client's secret is sent there; http:// is only for a private address or name")
	}
	return nil
}
