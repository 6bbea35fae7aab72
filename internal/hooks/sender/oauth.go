package sender

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// A tokenSource gets a webhook's bearer token by OAuth 2 client credentials, and keeps it until it
// expires or is refused. It is safe for concurrent use.
type tokenSource struct {
	config *clientcredentials.Config
	client *egress.Client

	// current holds the token, or nil, while nobody has taken it out. Taking it is the lock, which a call
	// that has been cut off can stop waiting for.
	current chan *oauth2.Token
	style   oauth2.AuthStyle // the one that has worked; under the same lock
}

func newTokenSource(o schema.OAuth, secret string, client *egress.Client) *tokenSource {
	config := &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: secret, Scopes: o.Scopes}
	if o.Audience != "" {
		config.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	s := &tokenSource{config: config, client: client, current: make(chan *oauth2.Token, 1)}
	s.current <- nil
	return s
}

// secrets is the client's secret, in each form in which it is sent, and the parts of the token URL that may be one.
func (s *tokenSource) secrets() []string {
	escaped := url.QueryEscape(s.config.ClientSecret)
	basic := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(s.config.ClientID) + ":" + escaped))
	target := (&schema.Settings{URL: s.config.TokenURL}).ParsedURL()
	return append(urlSecrets(target), s.config.ClientSecret, escaped, basic)
}

// get returns a token other than refused, which may be nil. It also reports whether the token was just issued.
func (s *tokenSource) get(ctx context.Context, refused *oauth2.Token) (token *oauth2.Token, isNew bool, err error) {
	select {
	case token = <-s.current:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	defer func() { s.current <- token }()
	if token.Valid() && token != refused {
		return token, false, nil
	}
	token, err = s.request(context.WithValue(ctx, oauth2.HTTPClient, s.client.Standard()))
	if err == nil && token.Type() != "Bearer" {
		err = fmt.Errorf("its token_type is %.20q, and only Bearer can be used", token.TokenType)
		token = nil
	}
	return token, true, err
}

// request sends the client's secret in a header, as RFC 6749 prefers. Only if that is not understood does it try the body,
// where the library would do so after any failure.
func (s *tokenSource) request(ctx context.Context) (*oauth2.Token, error) {
	config := *s.config
	config.AuthStyle = cmp.Or(s.style, oauth2.AuthStyleInHeader)
	token, err := config.Token(ctx)
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if refused && s.style == oauth2.AuthStyleAutoDetect && mayWantSecretInBody(refusal.Response) {
		config.AuthStyle = oauth2.AuthStyleInParams
		token, err = config.Token(ctx)
	}
	if err == nil {
		s.style = config.AuthStyle
	}
	return token, err
}

func mayWantSecretInBody(resp *http.Response) bool {
	const lastOfThose = http.StatusForbidden // some providers refuse with a 200
	return resp.StatusCode <= lastOfThose && resp.Header.Get("Retry-After") == ""
}

// A tokenError says why no token could be had. Its status is the token endpoint's, and so says nothing of the events.
type tokenError struct {
	cause  error
	header http.Header // of the endpoint's answer, if there was one
}

func newTokenError(err error) *tokenError {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return &tokenError{cause: fmt.Errorf("status %d: %s", refusal.Response.StatusCode, refusal.Body), header: refusal.Response.Header}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // which does not quote the URL
	}
	return &tokenError{cause: err}
}

func (e *tokenError) Error() string { return e.cause.Error() }

func (e *tokenError) Unwrap() error { return e.cause }
