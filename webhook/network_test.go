package webhook_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/tenure/tenure/internal/egress"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// resolver asks a server on loopback, which knows every name as 127.0.0.1 once it
// is up.
func resolver(t *testing.T, up *atomic.Bool) *net.Resolver {
	server := Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = server.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			size, from, err := server.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:size]) != nil {
				return
			}
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			if q := m.Questions[0]; !up.Load() {
				m.RCode = dnsmessage.RCodeNameError
			} else if q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
			}
			reply, _ := m.Pack()
			_, _ = server.WriteTo(reply, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", server.LocalAddr().String())
	}}
}

func named(url string) string { return strings.Replace(url, "127.0.0.1", "receiver.test.", 1) }

func TestNameThatFailsToResolveOnceIsDeliveredOnTheSecondAttempt(t *testing.T) {
	_, n := single(t)
	var up atomic.Bool
	require.NoError(t, n.stop())
	n.SetClient(Must(egress.New(egress.Config{Allow: loopback, Resolver: resolver(t, &up)}))(t))
	n.run().create(spec{URL: named(newSink(t).url)})
	n.publish(1)
	n.backingOff()
	up.Store(true)
	n.retry()
	attempts := n.cursorAt(1).Attempts
	require.Len(t, attempts, 2)
	require.Contains(t, attempts[0].Excerpt, "no such host")
}

func TestLoopbackIsRefusedWhenDialledUnlessAllowed(t *testing.T) {
	receiver, proxy := newSink(t), newSink(t)
	t.Setenv("HTTP_PROXY", proxy.url)
	var up atomic.Bool
	up.Store(true)
	r := Must(webhook.New(Start(t).Store("a"), webhook.Config{}))(t)
	test := func(url string) webhook.Attempt {
		Must(r.Put(Context(t), spec{Name: "crm", Topic: "orders", URL: url}))(t)
		return Must(r.Webhook("crm").Test(Context(t)))(t)
	}
	require.Contains(t, test(receiver.url).Excerpt, "127.0.0.1 is refused: it is not public, and AllowNets (or --allow-net) does not cover it")
	r.SetClient(Must(egress.New(egress.Config{Resolver: resolver(t, &up)}))(t))
	require.Contains(t, test(named(receiver.url)).Excerpt, "AllowNets")
	require.Empty(t, receiver.seen())
	require.Empty(t, proxy.seen())
}

func TestExplicitProxyCarriesTheCall(t *testing.T) {
	t.Parallel()
	proxy := newSink(t)
	r := Must(webhook.New(Start(t).Store("a"), webhook.Config{Proxy: Must(url.Parse(proxy.url))(t)}))(t)
	Must(r.Put(Context(t), spec{Name: "crm", Topic: "orders", URL: "http://receiver.test/in"}))(t)
	require.True(t, Must(r.Webhook("crm").Test(Context(t)))(t).Succeeded())
	require.Equal(t, "http://receiver.test/in", proxy.seen()[0].RequestURI)

	Must(r.Put(Context(t), spec{Name: "crm", Topic: "orders", URL: proxy.url}))(t)
	require.Contains(t, Must(r.Webhook("crm").Test(Context(t)))(t).Excerpt, "AllowNets")
	require.Len(t, proxy.seen(), 1)
}

func TestOwnCAAndClientCertificate(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS, server.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, true
	server.Config.ErrorLog = zap.NewStdLog(zap.NewNop())
	server.StartTLS()
	defer server.Close()
	roots, st := x509.NewCertPool(), Start(t).Store("a")
	roots.AddCert(server.Certificate())
	idle(t, st, nil, webhook.Config{}).create(spec{URL: server.URL})

	test := func(cfg *tls.Config) webhook.Attempt {
		return Must(idle(t, st, nil, webhook.Config{TLS: cfg}).crm.Test(Context(t)))(t)
	}
	require.Contains(t, test(nil).Excerpt, "unknown authority")
	require.False(t, test(&tls.Config{RootCAs: roots}).Succeeded())
	require.True(t, test(&tls.Config{RootCAs: roots, Certificates: server.TLS.Certificates}).Succeeded())
}

func TestTokensInTheURLReachNoLogErrorOrRecord(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	core, logs := observer.New(zap.DebugLevel)
	n := idle(t, Open(t, etcd.Client(), store.Config{Logger: zap.New(core)}), schedulertest.NewClock(time.Now()), webhook.Config{}).run()
	base, requests := puppet(t)
	tokens := strings.Replace(base, "//", "//me:TOKEN1@", 1) + "/hooks/TOKEN2?key=TOKEN3"
	n.create(spec{URL: tokens, Headers: http.Header{"X-Key": {"Bearer TOKEN4"}}, MaxAttempts: 1, AlertTopic: "alerts"})
	n.publish(2)
	Receive(t, requests).answer <- func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "Cannot POST "+r.RequestURI+" as "+password+" with "+r.Header.Get("X-Key")[7:]+" or "+r.URL.Query().Get("key"), http.StatusNotFound)
	}
	Receive(t, requests).answer <- func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	require.Equal(t, "Cannot POST xxxxx?xxxxx as xxxxx with xxxxx or xxxxx", n.cursorAt(2).Attempts[0].Excerpt)

	for _, key := range append(etcd.Keys("/deliveries/"), etcd.Keys("/alerts/payloads/")...) {
		require.NotContains(t, etcd.Value(key), "TOKEN")
	}
	require.Equal(t, 2, logs.FilterMessage("call failed").Len())
	for _, entry := range logs.All() {
		for _, value := range entry.ContextMap() {
			text, _ := value.(string)
			require.NotContains(t, text, "TOKEN")
		}
	}
	for _, bad := range []string{tokens + "\n", "ftp" + tokens[4:], "http://me:TOKEN1/x@host", "TOKEN:x"} {
		_, err := n.Create(Context(t), spec{Name: "bad", Topic: "orders", URL: bad})
		require.ErrorContains(t, err, "the URL")
		require.NotContains(t, strings.ToUpper(err.Error()), "TOKEN")
	}
}
