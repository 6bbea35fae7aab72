package receive_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/hooks/signature"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

func TestMain(m *testing.M) { Main(m) }

var secret = signature.Generate()

func accept(context.Context, receive.Delivery) error { return nil }

func route(path string, handle func(context.Context, receive.Delivery) error) receive.Route {
	return receive.Route{Path: path, Secrets: []string{secret}, Handle: handle}
}

func handler(t *testing.T, cfg receive.Config, routes ...receive.Route) *receive.Handler {
	h := Must(receive.New(cfg))(t)
	for _, r := range routes {
		require.NoError(t, h.Add(r))
	}
	return h
}

func listen(t *testing.T, h *receive.Handler, cfg receive.ServerConfig) (s *receive.Server, addr string, stop func() error) {
	s = Must(receive.NewServer(h, cfg))(t)
	stop = Run(t, s.Run)
	return s, Must(s.Ready(Context(t)))(t).String(), stop
}

func post(t *testing.T, url, body string) *http.Request {
	return Must(http.NewRequestWithContext(Context(t), http.MethodPost, url, strings.NewReader(body)))(t)
}

// foreign is a delivery from a sender that is not Tenure.
func foreign(t *testing.T, url, secret, id, body string, at time.Time) *http.Request {
	req := post(t, url, body)
	req.Header.Set("webhook-id", id)
	req.Header.Set("webhook-timestamp", fmt.Sprint(at.Unix()))
	req.Header.Set("webhook-signature", "v2,other "+Must(Must(standard.NewWebhook(secret))(t).Sign(id, at, []byte(body)))(t))
	return req
}

func delivery(t *testing.T, url, id string, token int64) *http.Request {
	req := post(t, url, "{}")
	signature.Sign(req.Header, signature.Facts{ID: id, Time: time.Now(), Webhook: "crm", Token: token}, []byte("{}"), Must(signature.Parse(secret))(t))
	return req
}

func code(h http.Handler, req *http.Request) int {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w.Code
}

// send returns zero if there was no answer.
func send(req *http.Request) int {
	req.Close = true
	resp, err := new(http.Transport).RoundTrip(req)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

func TestDeliveryFromTenureCarriesItsFacts(t *testing.T) {
	t.Parallel()
	got := make(chan receive.Delivery, 2)
	r := route("/in", func(_ context.Context, d receive.Delivery) error { got <- d; return nil })
	r.RefuseStale = true
	_, addr, _ := listen(t, handler(t, receive.Config{}, r), receive.ServerConfig{})
	hooks := Must(webhook.New(Start(t).Store("a"), webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	Run(t, hooks.Run)
	Must(hooks.Create(Context(t), webhook.Spec{Name: "crm é/1", Topic: "or\nders", URL: "http://" + addr + "/in", Secret: secret}))(t)
	Must(hooks.Webhook("crm é/1").Rotate(Context(t), "", time.Hour))(t)
	Must(hooks.Publish(Context(t), webhook.Event{Topic: "or\nders", Type: "paid", ID: "e-1", Payload: []byte("x")}))(t)

	d := Receive(t, got)
	token := Must(hooks.Webhook("crm é/1").Status(Context(t)))(t).Token
	require.Equal(t, receive.Delivery{
		ID: "e-1", Time: d.Time, Payload: []byte("x"), ContentType: "application/json", Header: d.Header, Type: "paid", Webhook: "crm é/1", Topic: "or\nders", Number: 1, Token: token,
	}, d)
	require.True(t, Must(hooks.Webhook("crm é/1").Test(Context(t)))(t).Succeeded(), "a test has no token, and is not stale")
}

func TestSignatureAndTimestampAreVerified(t *testing.T) {
	calls, now := 0, time.Now()
	h := handler(t, receive.Config{}, route("/in", func(_ context.Context, d receive.Delivery) error {
		calls++
		require.Zero(t, d.Token)
		return nil
	}))
	for name, change := range map[string]func(*http.Request){
		"body":         func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("[]")) },
		"id":           func(r *http.Request) { r.Header.Set("webhook-id", "b") },
		"timestamp":    func(r *http.Request) { r.Header.Set("webhook-timestamp", fmt.Sprint(now.Unix()-9)) },
		"no timestamp": func(r *http.Request) { r.Header.Del("webhook-timestamp") },
		"no signature": func(r *http.Request) { r.Header.Del("webhook-signature") },
		"token":        func(r *http.Request) { r.Header.Set("Tenure-Token", "9999") },
		"type":         func(r *http.Request) { r.Header.Set("Tenure-Event-Type", "other") },
	} {
		req := delivery(t, "/in", "a", 1)
		change(req)
		require.Equal(t, 401, code(h, req), name)
	}
	for _, at := range []time.Time{now.Add(-6 * time.Minute), now.Add(6 * time.Minute), time.Unix(1<<62, 0), time.Unix(-1<<62, 0)} {
		require.Equal(t, 401, code(h, foreign(t, "/in", secret, "a", "{}", at)))
	}
	require.Equal(t, 401, code(h, foreign(t, "/in", signature.Generate(), "a", "{}", now)))
	require.Equal(t, 404, code(h, foreign(t, "/out", secret, "a", "{}", now)))
	require.Equal(t, 405, code(h, httptest.NewRequestWithContext(Context(t), http.MethodGet, "/in", nil)))
	require.Zero(t, calls)

	unsigned := foreign(t, "/in", secret, "a.b", "", now)
	unsigned.Header.Set("Tenure-Token", "9999")
	require.Equal(t, 204, code(h, unsigned))
	require.Equal(t, 1, calls)
}

func TestOtherSendersSecretsAndKeys(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	h, now := handler(t, receive.Config{}, route("/in", accept)), time.Now()
	require.NoError(t, h.SetSecrets("/in", "c2hvcnQ=", "whpk_"+base64.StdEncoding.EncodeToString(public)))
	require.Equal(t, 204, code(h, foreign(t, "/in", "whsec_c2hvcnQ=", "a", "{}", now)))
	require.Equal(t, 401, code(h, foreign(t, "/in", secret, "a", "{}", now)))
	for signed, want := range map[string]int{"{}": 204, "[]": 401} {
		req := foreign(t, "/in", secret, "a", "{}", now)
		req.Header.Set("webhook-signature", "v1a,"+base64.StdEncoding.EncodeToString(ed25519.Sign(private, fmt.Appendf(nil, "a.%d.%s", now.Unix(), signed))))
		require.Equal(t, want, code(h, req))
	}
}

func TestRepeatsAreDroppedOnlyAfterASuccess(t *testing.T) {
	entered, results := make(chan struct{}), make(chan error)
	r := route("/in", func(context.Context, receive.Delivery) error {
		entered <- struct{}{}
		if err := <-results; !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		panic("boom")
	})
	r.Dedup = time.Hour
	h := handler(t, receive.Config{}, r)
	for i, result := range []error{io.EOF, errors.ErrUnsupported, nil} {
		first := Go(func() int { return code(h, delivery(t, "/in", "a", 1)) })
		Receive(t, entered)
		require.Equal(t, 409, code(h, delivery(t, "/in", "a", 1)))
		results <- result
		require.Equal(t, []int{500, 500, 204}[i], Receive(t, first))
	}
	require.NoError(t, h.SetSecrets("/in", secret))
	require.Equal(t, 204, code(h, delivery(t, "/in", "a", 1)), "and the handler, which would block, is not called")

	calls := 0
	brief := route("/brief", func(context.Context, receive.Delivery) error { calls++; return nil })
	brief.Dedup = time.Millisecond
	require.NoError(t, h.Add(brief))
	Until(t, "the id is forgotten", func() bool { return code(h, delivery(t, "/brief", "a", 1)) == 204 && calls == 2 })
}

func TestStaleTokenIsRefused(t *testing.T) {
	r := route("/in", accept)
	r.RefuseStale = true
	h := handler(t, receive.Config{}, r)
	for _, step := range [][2]int{{5, 204}, {7, 204}, {5, 409}, {7, 204}} {
		require.Equal(t, step[1], code(h, delivery(t, "/in", "a", int64(step[0]))))
	}
	stripped := delivery(t, "/in", "a", 5)
	stripped.Header.Del("Tenure-Signature")
	require.Equal(t, 401, code(h, stripped))
}

func TestBodiesAndSlowClientsAreBounded(t *testing.T) {
	t.Parallel()
	h := handler(t, receive.Config{MaxBody: 10, ReadTimeout: 500 * time.Millisecond}, route("/in", accept))
	require.Equal(t, 204, code(h, foreign(t, "/in", secret, "a", "0123456789", time.Now())))
	for _, length := range []int64{11, -1} {
		req := foreign(t, "/in", secret, "a", "0123456789+", time.Now())
		req.ContentLength = length
		require.Equal(t, 413, code(h, req))
	}

	_, addr, _ := listen(t, h, receive.ServerConfig{})
	for start, want := range map[string]string{
		"POST /in HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{":   "HTTP/1.1 408",
		"POST /none HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{": "HTTP/1.1 404",
		"POST /in HTTP/1.1\r\nHost: x\r\n":                             "",
	} {
		conn := Must(new(net.Dialer).DialContext(Context(t), "tcp", addr))(t)
		require.NoError(t, conn.SetDeadline(time.Now().Add(Patience)))
		Must(io.WriteString(conn, start))(t)
		require.Contains(t, string(Must(io.ReadAll(bufio.NewReader(conn)))(t)), want)
		require.NoError(t, conn.Close())
	}
}

func TestRoutesComeAndGoFromAnyGoroutine(t *testing.T) {
	t.Parallel()
	h := handler(t, receive.Config{})
	s := Must(receive.NewServer(h, receive.ServerConfig{}))(t)
	var adding sync.WaitGroup
	winners := make(chan error, 20)
	for i := range 20 {
		adding.Go(func() {
			path := fmt.Sprint("/", i)
			assert.NoError(t, h.Add(route(path, accept)))
			winners <- h.Add(route("/shared", accept))
			url := "http://" + Must(s.Ready(Context(t)))(t).String() + path
			assert.Equal(t, []int{204, 401}, []int{send(delivery(t, url, "a", 1)), send(post(t, url, "{}"))})
			h.Remove(path)
			assert.Equal(t, 404, send(delivery(t, url, "a", 1)))
		})
	}
	Run(t, s.Run)
	adding.Wait()
	refused := 0
	for range 20 {
		if err := <-winners; err != nil {
			require.ErrorContains(t, err, "already has a route")
			refused++
		}
	}
	require.Equal(t, 19, refused)
}

func TestStopDrains(t *testing.T) {
	t.Parallel()
	entered, finish := make(chan struct{}), make(chan struct{})
	h := handler(t, receive.Config{}, route("/in", func(ctx context.Context, _ receive.Delivery) error {
		close(entered)
		<-finish
		return ctx.Err()
	}))
	s, addr, stop := listen(t, h, receive.ServerConfig{Grace: Patience})
	ready := func() int {
		return send(Must(http.NewRequestWithContext(Context(t), http.MethodGet, "http://"+addr+"/readyz", nil))(t))
	}
	require.Equal(t, 200, ready())
	answer := Go(func() int { return send(delivery(t, "http://"+addr+"/in", "a", 1)) })
	Receive(t, entered)
	stopped := Go(stop)
	Until(t, "it is not ready", func() bool { _, err := s.Ready(Context(t)); return err != nil })
	require.Empty(t, stopped)
	close(finish)
	require.Equal(t, 204, Receive(t, answer))
	require.NoError(t, Receive(t, stopped))
	require.ErrorContains(t, s.Run(Context(t)), "already run")
}

func TestStopNamesAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	entered := make(chan context.Context)
	h := handler(t, receive.Config{}, route("/in", func(ctx context.Context, _ receive.Delivery) error {
		entered <- ctx
		<-t.Context().Done()
		return nil
	}))
	_, addr, stop := listen(t, h, receive.ServerConfig{Grace: time.Millisecond})
	answer := Go(func() int { return send(delivery(t, "http://"+addr+"/in", "deaf", 1)) })
	ctx := Receive(t, entered)
	err := stop()
	require.ErrorIs(t, err, receive.ErrStuck)
	require.ErrorContains(t, err, `"deaf"`)
	require.Error(t, ctx.Err())
	require.Zero(t, Receive(t, answer))
}

func TestCertificateIsReloaded(t *testing.T) {
	t.Parallel()
	certFile, keyFile, roots := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key"), x509.NewCertPool()
	issue := func(serial int64) (writeKey func()) {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
		cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)})
		roots.AppendCertsFromPEM(bytes.Clone(cert))
		require.NoError(t, os.WriteFile(certFile, cert, 0o600))
		return func() {
			key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(private))(t)})
			require.NoError(t, os.WriteFile(keyFile, key, 0o600))
		}
	}
	issue(1)()
	_, addr, _ := listen(t, handler(t, receive.Config{}), receive.ServerConfig{CertFile: certFile, KeyFile: keyFile})
	served := func() int64 {
		conn := Must((&tls.Dialer{Config: &tls.Config{RootCAs: roots}}).DialContext(Context(t), "tcp", addr))(t).(*tls.Conn)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	require.EqualValues(t, 1, served())
	writeKey := issue(2)
	require.EqualValues(t, 1, served(), "half of a new pair is not used")
	writeKey()
	require.EqualValues(t, 2, served())
}

func TestBadInput(t *testing.T) {
	h := handler(t, receive.Config{})
	for cause, r := range map[string]receive.Route{
		`must start with "/"`: route("in", accept),
		"Handle is nil":       route("/in", nil),
		"has no secret":       {Path: "/in", Handle: accept},
		"not base64":          {Path: "/in", Handle: accept, Secrets: []string{"whsec_!"}},
		"public key holds 3":  {Path: "/in", Handle: accept, Secrets: []string{"whpk_YWJj"}},
	} {
		require.ErrorContains(t, h.Add(r), cause)
	}
	require.ErrorContains(t, h.SetSecrets("/in", secret), "has no route")
	_, err := receive.New(receive.Config{MaxBody: -1})
	require.ErrorContains(t, err, "MaxBody")
	_, err = receive.NewServer(nil, receive.ServerConfig{})
	require.ErrorContains(t, err, "the handler is nil")
	_, err = receive.NewServer(h, receive.ServerConfig{CertFile: filepath.Join(t.TempDir(), "none")})
	require.ErrorIs(t, err, os.ErrNotExist)

	_, addr, _ := listen(t, h, receive.ServerConfig{})
	second := Must(receive.NewServer(h, receive.ServerConfig{Listen: addr}))(t)
	err = second.Run(Context(t))
	require.ErrorContains(t, err, addr)
	_, unready := second.Ready(Context(t))
	require.Equal(t, err, unready)
}

func TestIDsAreRememberedByTopic(t *testing.T) {
	calls := 0
	r := route("/in", func(context.Context, receive.Delivery) error { calls++; return nil })
	r.Dedup = time.Hour
	h := handler(t, receive.Config{}, r)
	for _, topic := range []string{"orders", "refunds", "orders", "stripped"} {
		req := post(t, "/in", "")
		signature.Sign(req.Header, signature.Facts{ID: "o-1", Time: time.Now(), Topic: topic}, nil, Must(signature.Parse(secret))(t))
		if topic == "stripped" {
			req.Header.Del("Tenure-Signature")
		}
		require.Equal(t, 204, code(h, req))
	}
	require.Equal(t, 2, calls)
}
