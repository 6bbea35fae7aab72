package webhook_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

func TestAReceiverWithOnlyAPublicKeyFollowsRotations(t *testing.T) {
	t.Parallel()
	n := idle(t, Start(t).Store("a"), nil, webhook.Config{}).run()
	ctx := Context(t)
	requests := n.subscribe(spec{Signing: webhook.Ed25519})
	info := Must(n.crm.Get(ctx))(t)
	require.Regexp(t, "^whpk_", info.PublicKey)
	require.Equal(t, webhook.Ed25519, info.Signing)

	// verifiedBy returns those of some keys that accept the next call, with its token.
	verifiedBy := func(keys ...string) (accepted []string) {
		n.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
		n.publish(1)
		call := Receive(t, requests)
		call.reply(200)
		for _, key := range keys {
			target := receiver(t, receive.Config{}, receive.Route{Secrets: []string{key}, RefuseStale: true, Handle: func(context.Context, receive.Delivery) error { return nil }})
			req := Must(http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(call.body)))(t)
			req.Header, req.Close = call.Header, true
			resp, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			if resp.StatusCode == http.StatusNoContent {
				accepted = append(accepted, key)
			}
		}
		return accepted
	}
	first := info.PublicKey
	second := Must(n.crm.Rotate(ctx, "", time.Hour))(t)
	require.Equal(t, second, Must(n.crm.Get(ctx))(t).PublicKey)
	require.Equal(t, []string{first, second}, verifiedBy(first, second))
	shared := Must(n.crm.Rotate(ctx, Must(webhook.NewSecret(webhook.HMAC))(t), time.Hour))(t)
	require.Equal(t, []string{first, second, shared}, verifiedBy(first, second, shared), "each signs for as long as was promised")
	require.Empty(t, Must(n.crm.Get(ctx))(t).PublicKey)

	_, err := n.Put(ctx, spec{Name: "crm", Topic: "orders", URL: info.URL, Signing: webhook.Ed25519})
	require.ErrorContains(t, err, "rotate it")
	third := Must(n.crm.Rotate(ctx, Must(webhook.NewSecret(webhook.Ed25519))(t), 0))(t)
	require.Equal(t, []string{third}, verifiedBy(first, second, shared, third))
	require.Regexp(t, "^whpk_", n.create(spec{Name: "new", URL: info.URL, Signing: webhook.Ed25519}), "the private key is never shown")
}

const clientSecret = "s3cr3t&more"

func issue(t *testing.T, grants <-chan request, token string) {
	t.Helper()
	grant := Receive(t, grants)
	id, secret, _ := grant.BasicAuth()
	require.Equal(t, []string{"shop", url.QueryEscape(clientSecret)}, []string{id, secret})
	require.Equal(t, "audience=crm&grant_type=client_credentials&scope=a+b", string(grant.body))
	grant.answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, token)
	}
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	n := idle(t, etcd.Store("a"), nil, webhook.Config{Keys: [][]byte{make([]byte, 32)}}).run()
	tokenURL, grants := puppet(t)
	oauth := webhook.OAuth{TokenURL: tokenURL + "/token?code=SEKRET", ClientID: "shop", ClientSecret: clientSecret, Scopes: []string{"a", "b"}, Audience: "crm"}
	requests := n.subscribe(spec{OAuth: oauth, Parallel: 2, Backoff: time.Millisecond})
	n.publish(2)
	issue(t, grants, "TKN1")
	for range 2 {
		call := Receive(t, requests)
		require.Equal(t, "Bearer TKN1", call.Header.Get("Authorization"))
		call.say(200, "you are TKN1")
	}
	n.cursorAt(2)

	// A token that was revoked costs no attempt. The endpoint's own 410 is not the receiver's.
	n.publish(1)
	expect(t, requests, 401, 3)
	issue(t, grants, "TKN2")
	require.Equal(t, "Bearer TKN2", expect(t, requests, 200, 3).Header.Get("Authorization"))
	n.publish(1)
	expect(t, requests, 401, 4)
	Receive(t, grants).say(410, "who is "+clientSecret+" at SEKRET?")
	issue(t, grants, "TKN3")
	expect(t, requests, 200, 4)
	require.Empty(t, n.cursorAt(4).Info.Disabled)
	var answers []string
	for _, line := range n.log(webhook.LogFilter{}) {
		_, answer, _ := strings.Cut(line, " ")
		answers = append(answers, answer)
	}
	require.Equal(t, []string{"200 ", "0 no OAuth token: status 410: who is xxxxx at xxxxx?", "200 ", "200 you are xxxxx", "200 you are xxxxx"}, answers)
	for _, key := range etcd.Keys("/") {
		require.NotRegexp(t, "s3cr3t|TKN[1-4]", etcd.Value(key), key)
	}

	// The secret stays through an edit, and follows neither URL to another host.
	info := Must(n.crm.Get(Context(t)))(t)
	require.Empty(t, info.OAuth.ClientSecret)
	for _, move := range []func(*spec){func(s *spec) { s.URL = tokenURL }, func(s *spec) { s.OAuth.TokenURL = s.URL }} {
		moved := info
		move(&moved.Spec)
		require.ErrorContains(t, n.Update(Context(t), moved), "give it again")
	}
	n.edit(func(s *spec) { s.Parallel = 1 })
	n.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
	n.publish(1)
	issue(t, grants, "TKN4")
	expect(t, requests, 200, 5)
	n.edit(func(s *spec) { s.OAuth = webhook.OAuth{} })
	n.until("the edit is in effect", func(s webhook.Status) bool { return s.Fresh })
	n.publish(1)
	require.Empty(t, expect(t, requests, 200, 6).Header.Get("Authorization"))
}

func TestTheTokenURLPassesTheGuardAndIsNotRedirected(t *testing.T) {
	t.Parallel()
	st := Start(t).Store("a")
	strict := Must(webhook.New(st, webhook.Config{}))(t)
	elsewhere, hook := newSink(t), newSink(t)
	tokenURL := serve(t, func(w http.ResponseWriter, r request) {
		http.Redirect(w, r.Request, elsewhere.url, http.StatusTemporaryRedirect)
	})
	s := spec{Name: "crm", Topic: "orders", URL: hook.url, OAuth: webhook.OAuth{TokenURL: tokenURL, ClientID: "id", ClientSecret: "secret"}}
	Must(strict.Create(Context(t), s))(t)
	require.Regexp(t, "^no OAuth token: .*AllowNets", Must(strict.Webhook("crm").Test(Context(t)))(t).Excerpt)
	require.Contains(t, Must(idle(t, st, nil, webhook.Config{}).crm.Test(Context(t)))(t).Excerpt, "no OAuth token: status 307")
	require.Empty(t, append(elsewhere.seen(), hook.seen()...))
	s.URL = "https://crm.example/" // Validate resolves no name
	require.ErrorContains(t, strict.Validate(s), "AllowNets")
}

func TestNewSettingsAreChecked(t *testing.T) {
	t.Parallel()
	oauth := webhook.OAuth{TokenURL: "https://id.example/", ClientID: "id", ClientSecret: "secret"}
	for why, s := range map[string]spec{
		"CallEvents":         {CallEvents: 1001},
		"more than 1":        {CallWait: time.Second},
		"CallBytes":          {CallEvents: 2, CallBytes: 5 << 20},
		"LogCount":           {LogCount: -1},
		"LogBytes":           {LogBytes: 100},
		"must be hmac or":    {Signing: "rsa"},
		"not of that kind":   {Signing: webhook.Ed25519, Secret: Must(webhook.NewSecret(""))(t)},
		"OAuth.TokenURL":     {OAuth: webhook.OAuth{ClientID: "id"}},
		"OAuth.ClientID":     {OAuth: webhook.OAuth{TokenURL: oauth.TokenURL}},
		"cannot have user":   {OAuth: webhook.OAuth{TokenURL: "https://a:b@id.example/", ClientID: "id"}},
		"sets the Authoriza": {OAuth: oauth, Headers: http.Header{"Authorization": {"x"}}},
	} {
		s.Name, s.Topic, s.URL = "crm", "orders", "https://crm.example/"
		require.ErrorIs(t, s.Validate(), store.ErrInvalid, why)
		require.ErrorContains(t, s.Validate(), why)
	}
	require.ErrorContains(t, event{Topic: "t", Type: "t", OrderingKey: strings.Repeat("k", 257)}.Validate(), "OrderingKey")
}

func TestTheTokenEndpointIsTreatedAsRFC6749Says(t *testing.T) {
	_, n := single(t)
	tokenURL, grants := puppet(t)
	oauth := webhook.OAuth{TokenURL: tokenURL, ClientID: "shop", ClientSecret: clientSecret}
	requests := n.subscribe(spec{OAuth: oauth})
	n.publish(1)
	Receive(t, grants).answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	require.InDelta(t, 600, n.backingOff().Seconds(), 1)
	require.Empty(t, grants)

	n.retry()
	Receive(t, grants).reply(http.StatusUnauthorized)
	inBody := Receive(t, grants)
	require.Contains(t, string(inBody.body), "client_id=shop")
	inBody.answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"TKN","token_type":"DPoP"}`)
	}
	n.until("it says why", func(s webhook.Status) bool { return strings.Contains(s.Failing, `token_type is "DPoP"`) })
	require.Empty(t, requests)

	for host, refused := range map[string]bool{"auth.example.com": true, "8.8.8.8": true, "127.0.0.1": false, "keycloak": false, "auth.internal": false} {
		oauth.TokenURL = "http://" + host + "/token"
		err := n.Validate(spec{Name: "w", Topic: "t", URL: "https://crm.example/", OAuth: oauth}) // which dials nothing
		require.Equal(t, refused, err != nil, "%s: %v", host, err)
	}
}
