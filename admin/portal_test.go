package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
)

// portal is that of another node, which has no keys of its own, and allows no private address.
func (h *house) portal() client {
	return client{h.t, Must(admin.New(h.etcd.Store("portal"), admin.Config{Writes: true}))(h.t).Portal()}
}

func (c client) link(rest string) (code string) {
	var link api.PortalLink
	require.NoError(c.t, json.Unmarshal([]byte(c.want(200, "url", "portal/link", `{"tenant":"acme","topic":"acme"`+rest+"}")), &link))
	_, code, _ = strings.Cut(link.URL, "#link=")
	return code
}

func (c client) enter(code string) (token string) {
	var entered struct{ Token string }
	require.NoError(c.t, json.Unmarshal([]byte(c.as(code).want(200, "token", "enter", "{}")), &entered))
	return entered.Token
}

func houseOfTwoTopics(t *testing.T) *house {
	t.Parallel()
	h := emptyHouse(t)
	for _, tenant := range []string{"acme", "globex"} {
		require.NoError(t, h.hooks.Topic(tenant).Configure(Context(t), webhook.TopicConfig{Tenant: tenant}))
	}
	return h
}

func TestALinkToThePortalWorksOnceAndNowhereElse(t *testing.T) {
	h := houseOfTwoTopics(t)
	issuer := h.key("issuer", `"role":"customer","tenant":"acme"`)
	issuer.want(403, "outside the scope", "portal/link", `{"tenant":"globex","topic":"globex"}`)
	issuer.want(400, "does not belong", "portal/link", `{"tenant":"globex","topic":"acme"}`)
	h.root().want(400, "does not belong", "portal/link", `{"tenant":"acme","topic":"shared"}`)

	code, nodes := issuer.link(""), []client{h.portal(), h.portal()}
	nodes[0].as(code).want(401, "link", "home", "{}")
	var entered atomic.Int64
	var racing sync.WaitGroup
	for i := range 20 {
		racing.Go(func() {
			if nodes[i%2].as(code).do("/api/enter", "{}").Code == http.StatusOK {
				entered.Add(1)
			}
		})
	}
	racing.Wait()
	require.EqualValues(t, 1, entered.Load())

	code = issuer.link("")
	h.as(code).want(403, "only for", "webhooks/list", "")
	token := nodes[0].enter(code)
	nodes[1].as(token).want(200, `"endpoints":[]`, "home", "{}")
	nodes[1].as(token).want(401, "link", "enter", "{}")
	for _, e := range endpoints() {
		require.Equal(t, 403, h.as(nodes[0].enter(issuer.link(""))).try(e, about(e, "acme", "acme")).Code, e.Name)
	}

	brief, made := issuer.link(`,"expires":"1s"`), time.Now()
	Until(t, "its time is over", func() bool { return time.Since(made) > time.Second })
	nodes[0].as(brief).want(401, "run out", "enter", "{}")
	h.root().want(200, "{}", "keys/revoke", `{"name":"issuer"}`)
	Until(t, "the visit ends with the key", func() bool { return nodes[0].as(token).do("/api/home", "{}").Code == http.StatusUnauthorized })
}

func TestThePortalShowsNothingOfOthersOrOfTheInside(t *testing.T) {
	t.Parallel()
	h := fullHouse(t)
	portal := h.portal()
	c := portal.as(portal.enter(h.root().link("")))
	ask := func(route, whose string) string {
		body := fmt.Sprintf(`{"name":%q,"id":%[1]q,"webhook":%[1]q,"url":"http://10.0.0.1/","generation":1}`, whose)
		answer := c.do("/api/"+route, body).Body.String()
		require.NotRegexp(t, `(?i)globex|etcd|topic|tenant|webhook|leader|cursor|allow|127\.0\.0\.1 `, answer, route)
		return answer
	}
	before := h.etcd.Keys("globex")
	for route := range strings.FieldsSeq("home endpoint deliveries event secret create update rotate test resend resend-failed pause resume delete") {
		require.Equal(t, ask(route, "nobody"), ask(route, "globex"), route)
		answer := ask(route, "acme")
		want := map[string]string{"event": "hush", "deliveries": "502 hush", "secret": "whsec_", "create": "not a public one", "test": "not a public one"}[route]
		require.Contains(t, answer, want, route)
	}
	require.Equal(t, before, h.etcd.Keys("globex"))
	require.EqualValues(t, 1, Must(h.hooks.Webhook("globex").Get(Context(t)))(t).Generation)
	h.root().want(200, `"actor":"portal of acme"`, "audit/list?operation=portal/secret&outcome=succeeded", "")

	for _, path := range []string{"/app.js", "/requests.js", "/index.html", "/api/overview"} {
		require.Equal(t, 404, c.do(path, "").Code, path)
	}
}

func TestTheCapOnEndpointsHoldsInARace(t *testing.T) {
	h := houseOfTwoTopics(t)
	h.root().want(200, "{}", "portal/put", `{"max_endpoints":3}`)
	portal := h.portal()
	c := portal.as(portal.enter(h.root().link("")))
	var made atomic.Int64
	var racing sync.WaitGroup
	for i := range 12 {
		racing.Go(func() {
			if c.do("/api/create", fmt.Sprintf(`{"name":"e%d","url":"https://example.com/"}`, i)).Code == http.StatusOK {
				made.Add(1)
			}
		})
	}
	racing.Wait()
	require.EqualValues(t, 3, made.Load())
	require.Equal(t, 3, strings.Count(c.want(200, "", "home", "{}"), `"label"`))
	h.key("k", `"role":"customer","tenant":"acme"`).want(403, "which is 3", "webhooks/put", `{"name":"more","topic":"acme","url":"https://example.com/"}`)
	h.key("other", `"role":"customer","tenant":"globex"`).want(200, "whsec_", "webhooks/put", `{"name":"more","topic":"globex","url":"https://example.com/"}`)
}

func TestThePortalsSettings(t *testing.T) {
	h := houseOfTwoTopics(t)
	root := h.root()
	for _, bad := range []string{`{"origins":["https://a.example; script-src *"]}`, `{"origins":["*"]}`, `{"colour":"red"}`, `{"url":"javascript:1"}`, `{"event_types":[{"type":"a"},{"type":"a"}]}`} {
		root.want(400, "invalid", "portal/put", bad)
	}
	file := "portal:\n  product: Shop\n  url: https://shop.example/hooks\n  origins: [https://app.example]\n  event_types:\n    - {type: paid, example: {cents: 5}}\n"
	apply := func(text, effect string) {
		root.want(200, `"action":"`+effect, "apply", string(Must(json.Marshal(api.Manifest{Text: text, Owner: "me", Prune: true}))(t)))
	}
	apply(file, "update")
	apply(file, "unchanged")
	var exported api.Exported
	require.NoError(t, json.Unmarshal([]byte(root.want(200, "cents", "export", "")), &exported))
	require.NotContains(t, root.want(200, "portal", "apply", string(Must(json.Marshal(api.Manifest{Text: exported.Text}))(t))), "update")

	root.want(200, `"url":"https://shop.example/hooks/#link=`, "portal/link", `{"tenant":"acme","topic":"acme"}`)
	require.Regexp(t, "frame-ancestors 'self' https://app.example$", h.portal().do("/", "").Header().Get("Content-Security-Policy"))
	require.Regexp(t, "frame-ancestors 'self'$", root.do("/", "").Header().Get("Content-Security-Policy"))
}

func TestAnEditNeverPutsTheMaskInPlaceOfAToken(t *testing.T) {
	h := houseOfTwoTopics(t)
	portal := h.portal()
	c := portal.as(portal.enter(h.root().link("")))
	c.want(200, "acme/e", "create", `{"name":"e","url":"https://example.com/in?token=abc"}`)
	c.want(200, "in?token=abc", "endpoint", `{"name":"e"}`)
	for _, url := range []string{"https://example.com/in?xxxxx&v=2", "https://example.com/xxxxx/v2"} {
		h.root().want(400, "with something added", "webhooks/put", `{"name":"acme/e","topic":"acme","url":"`+url+`"}`)
	}
}

func TestAVisitEndsWithItsTopic(t *testing.T) {
	h := houseOfTwoTopics(t)
	portal := h.portal()
	c := portal.as(portal.enter(h.root().link("")))
	h.root().want(200, "{}", "topics/delete", `{"name":"acme"}`)
	c.want(401, "run out", "home", "{}")
	h.root().want(200, "{}", "topics/put", `{"name":"acme","tenant":"acme"}`)
	c.want(401, "run out", "home", "{}")
}
