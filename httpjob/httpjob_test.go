package httpjob_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/httpjob"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// start returns a function that runs one attempt at a job, and returns the job after it.
func start(t *testing.T, cfg httpjob.Config) func(id, args string) scheduler.JobInfo {
	t.Parallel()
	ctx, s := Context(t), Must(scheduler.New(Start(t).Store("a"), scheduler.Config{}))(t)
	require.NoError(t, httpjob.Handle(s, cfg))
	Run(t, s.Run)
	return func(id, args string) (info scheduler.JobInfo) {
		job := Must(s.Enqueue(ctx, scheduler.Job{Kind: "tenure.http", Args: []byte(args), Options: scheduler.Options{ID: id, Backoff: 10 * time.Minute}}))(t)
		Until(t, "an attempt has ended", func() bool { info = Must(job.Get(ctx))(t); return info.State.Final() || info.Failures > 0 })
		return info
	}
}

// echo answers with the status in the path, and with what it was sent.
func echo(t *testing.T) (url string, calls *atomic.Int64) {
	calls = &atomic.Int64{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Location", "/200")
		w.Header().Set("Retry-After", r.URL.Query().Get("wait"))
		w.WriteHeader(Must(strconv.Atoi(r.URL.Path[1:]))(t))
		fmt.Fprint(w, r.Method, "|", r.Header.Get("Idempotency-Key"), "|", r.Header.Get("Content-Type"), "|", r.Header.Get("X-Key"), "|", string(body))
	}))
	t.Cleanup(server.Close)
	return server.URL, calls
}

func TestTheStatusDecides(t *testing.T) {
	url, calls := echo(t)
	run := start(t, httpjob.Config{AllowNets: loopback})
	require.JSONEq(t, `{"status":200,"body":"POST|j%201|application/json||[1]"}`, string(run("j 1", `{"url":"`+url+`/200","body":[1]}`).Result))
	require.JSONEq(t, `{"status":201,"body":"PUT|j2|text/csv|k|a,b"}`,
		string(run("j2", `{"url":"`+url+`/201","method":"put","body":"a,b","headers":{"content-type":"text/csv","x-key":"k"}}`).Result))
	for status, want := range map[string]scheduler.State{
		"302": scheduler.Failed, "400": scheduler.Failed, "404": scheduler.Failed,
		"408": scheduler.Scheduled, "429": scheduler.Scheduled, "500": scheduler.Scheduled,
	} {
		info := run("", `{"url":"`+url+`/`+status+`"}`)
		require.Equal(t, want, info.State, status)
		require.Contains(t, info.Errors[0].Text, "status "+status)
	}
	require.EqualValues(t, 8, calls.Load(), "a redirect was followed")
	info := run("", `{"url":"`+url+`/503?wait=1200"}`)
	require.Equal(t, 20*time.Minute, info.DueAt.Sub(info.Errors[0].At))
	info = run("", `{"url":"`+url+`/429?wait=1"}`)
	require.GreaterOrEqual(t, info.DueAt.Sub(info.Errors[0].At), 5*time.Minute, "the back-off is longer")

	closed := Proxy(t, "127.0.0.1:0")
	closed.Cut()
	require.Equal(t, scheduler.Scheduled, run("", `{"url":"http://`+closed.Addr()+`/"}`).State)
}

func TestWhatCanNeverWorkFailsForGoodWithoutACall(t *testing.T) {
	url, calls := echo(t)
	run := start(t, httpjob.Config{})
	for args, want := range map[string]string{
		`{"url":"` + url + `/200"}`:                         "address 127.0.0.1 is refused",
		`{"uri":"` + url + `/200"}`:                         `unknown field "uri"`,
		`{"url":"ftp://127.0.0.1/"}`:                        "must start with http",
		`{"url":"http://a:b@127.0.0.1/"}`:                   "give the nodes a credential",
		`{"url":"` + url + `","method":"a b"}`:              "method",
		`{"url":"` + url + `","headers":{"host":"other"}}`:  `header "host" cannot be set`,
		`{"url":"` + url + `","headers":{"A":"b\r\nC: d"}}`: "control character",
	} {
		info := run("", args)
		require.Equal(t, scheduler.Failed, info.State, args)
		require.Contains(t, info.Errors[0].Text, want)
	}
	require.Zero(t, calls.Load())
}

func TestACredentialGoesOnlyToItsOriginAndIsNeverStored(t *testing.T) {
	own, _ := echo(t)
	other, otherCalls := echo(t)
	key := httpjob.Credential{Name: "billing", Origin: own + "/", Headers: httpjob.Headers{"X-Key": "s3cret-key"}}
	run := start(t, httpjob.Config{AllowNets: loopback, Credentials: []httpjob.Credential{key}})
	require.Contains(t, string(run("a", `{"url":"`+own+`/200","credential":"billing","headers":{"X-Key":"mine"}}`).Result), "|[hidden]|")
	require.Contains(t, run("", `{"url":"`+own+`/401","credential":"billing"}`).Errors[0].Text, "|[hidden]|")
	require.Contains(t, string(run("b", `{"url":"`+own+`/200"}`).Result), "POST|b|||")

	stolen := run("", `{"url":"`+other+`/200","credential":"billing"}`)
	require.Equal(t, scheduler.Failed, stolen.State)
	require.Contains(t, stolen.Errors[0].Text, "is only for "+own)
	require.Zero(t, otherCalls.Load())
	require.Equal(t, scheduler.Scheduled, run("", `{"url":"`+own+`/200","credential":"not deployed yet"}`).State)

	err := httpjob.Handle(nil, httpjob.Config{Credentials: []httpjob.Credential{key, key, {Name: "x", Origin: "example.com"}}})
	require.ErrorIs(t, err, store.ErrInvalid)
	require.ErrorContains(t, err, "another has that name")
	require.NotContains(t, err.Error(), "s3cret")
}

func TestAReplyInGzipIsStoredAsText(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		text := gzip.NewWriter(w)
		fmt.Fprint(text, "you take ", r.Header.Get("Accept-Encoding"))
		_ = text.Close()
	}))
	t.Cleanup(server.Close)
	info := start(t, httpjob.Config{AllowNets: loopback})("j", `{"url":"`+server.URL+`","headers":{"Accept-Encoding":"br, gzip"}}`)
	require.JSONEq(t, `{"status":200,"body":"you take gzip"}`, string(info.Result))
}
