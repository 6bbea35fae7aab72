package admin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	neturl "net/url"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	. "github.com/tenure/tenure/internal/testkit"
)

// A browser has cookies, and follows redirects.
type browser struct {
	t    *testing.T
	base string
	*http.Client
}

func newBrowser(t *testing.T, base string) browser {
	return browser{t, base, &http.Client{Jar: Must(cookiejar.New(nil))(t), Transport: &http.Transport{DisableKeepAlives: true}}}
}

// visit returns the status, where it has ended up, and the body.
func (b browser) visit(method, path string, headers ...string) string {
	req := Must(http.NewRequestWithContext(Context(b.t), method, b.base+path, strings.NewReader("{}")))(b.t)
	if len(headers) > 0 {
		req.Header.Set(headers[0], headers[1])
	}
	resp, err := b.Do(req)
	require.NoError(b.t, err)
	defer resp.Body.Close()
	return fmt.Sprint(resp.StatusCode, " ", resp.Request.URL, " ", string(Must(io.ReadAll(resp.Body))(b.t)))
}

func mounted(t *testing.T, cfg func(url string) admin.Config) (handler *admin.Handler, url string) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	url = server.URL + "/ops/"
	handler = Must(admin.New(Start(t).Store("a"), cfg(url)))(t)
	mux.Handle("/ops/", http.StripPrefix("/ops", handler))
	return handler, url
}

func TestSigningInByKeyAndByLinkAndOut(t *testing.T) {
	t.Parallel()
	handler, url := mounted(t, func(string) admin.Config {
		return admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "root", Secret: rootKey}}}
	})
	root := client{t, handler}.as(rootKey)
	var issued api.IssuedKey
	require.NoError(t, json.Unmarshal([]byte(root.want(200, "key", "keys/create", `{"name":"ann","role":"operator"}`)), &issued))

	b := newBrowser(t, url)
	require.Regexp(t, `(?s)^401 .*<title>Tenure`, b.visit("GET", ""))
	require.Regexp(t, "^401", b.visit("POST", "sign-in/key", "Authorization", "Bearer wrong"))
	require.Regexp(t, "^200", b.visit("POST", "sign-in/key", "Authorization", "Bearer "+issued.Token))
	require.Contains(t, b.visit("GET", "api/about"), `"caller":{"name":"ann","role":"operator"},"signed_in":true`)
	require.Contains(t, b.visit("POST", "api/queues/pause", "Origin", "http://localhost:9"), "another origin")

	// A cookie that was copied ends with the session.
	thief := newBrowser(t, url)
	at := Must(neturl.Parse(url))(t)
	thief.Jar.SetCookies(at, b.Jar.Cookies(at))
	require.Regexp(t, "^200", thief.visit("GET", "api/about"))
	require.Regexp(t, "^200", b.visit("POST", "sign-out"))
	require.Regexp(t, "^401", thief.visit("GET", "api/about"))

	link := handler.SignInLink(issued.Token)
	require.NotContains(t, link, issued.Token)
	require.Regexp(t, `^200 \S+/ops/ `, b.visit("GET", link))
	require.Regexp(t, `^\d+ \S+/ops/#sign-in\?failed=unauthenticated `, thief.visit("GET", link))
	root.want(200, "{}", "keys/revoke", `{"name":"ann"}`)
	require.Regexp(t, "^401", b.visit("GET", "api/about"))
	require.Equal(t, 2, strings.Count(root.want(200, "items", "audit/list?operation=sign-in&actor=ann", ""), "succeeded"))
	require.Equal(t, 2, strings.Count(root.want(200, "items", "audit/list?operation=sign-in", ""), "refused"))
}

func TestSigningInByOpenIDConnect(t *testing.T) {
	t.Parallel()
	provider := Must(mockoidc.Run())(t)
	t.Cleanup(func() { require.NoError(t, provider.Shutdown()) })
	_, url := mounted(t, func(url string) admin.Config {
		return admin.Config{Keys: true, OIDC: &admin.OIDC{
			Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret, URL: url,
			Groups: []admin.Group{{Name: "staff", Role: api.ViewerRole}, {Name: "on-call", Role: api.OperatorRole}},
		}}
	})
	signIn := func(groups ...string) (browser, string) {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "ann@example.com", EmailVerified: true, Groups: groups})
		b := newBrowser(t, url)
		return b, b.visit("GET", "sign-in/oidc")
	}
	b, _ := signIn("staff", "on-call")
	require.Contains(t, b.visit("GET", "api/about"), `"caller":{"name":"ann@example.com","role":"operator"}`)
	b, page := signIn("sales")
	require.Contains(t, page, "failed=forbidden")
	require.Regexp(t, "^401", b.visit("GET", "api/about"))

	// Someone else's code signs nobody in.
	var callback string
	attacker := newBrowser(t, url)
	attacker.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
		if _, rest, isBack := strings.Cut(req.URL.String(), "/ops/"); isBack {
			callback = rest
			return http.ErrUseLastResponse
		}
		return nil
	}
	provider.QueueUser(&mockoidc.MockUser{Subject: "2", Groups: []string{"staff"}})
	attacker.visit("GET", "sign-in/oidc")
	require.Contains(t, newBrowser(t, url).visit("GET", callback), "failed=unauthenticated")
}
