package sdk

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/internal/telemetry"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
)

// The node encrypts, and each worker has a key for its queue and its topic alone, and comes through a proxy.
func TestConformance(t *testing.T) {
	inBoth(t, func(t *testing.T, l language) {
		keyFile := filepath.Join(t.TempDir(), "key")
		require.NoError(t, os.WriteFile(keyFile, trust.NewSecret(), 0o600))
		n := serve(t, "--payload-key-file", keyFile)
		s := n.work(t, l, balance(t, nil, n), n.newKey(t, "worker", api.Scope{Queues: []string{l.name}, Topics: []string{l.name}}), 20, "20s")
		for _, c := range []struct {
			name string
			test func(*testing.T, stage)
		}{
			{"a job has its facts, log, labels, progress, stream and trace", testFacts},
			{"values keep their digits and their text", testValues},
			{"a handler steers its retries", testRetries},
			{"a cancel and a timeout stop a handler", testCancel},
			{"staged writes commit with the success, within the scope", testWrites},
			{"a job is finished later", testFinishLater},
			{"payloads can be large, and one that cannot be stored fails only its job", testSizes},
			{"a recorded step does not run again", testSteps},
			{"steps run side by side", testParallel},
			{"a race has the same winner in each replay", testRace},
			{"undos run last first", testUndo},
			{"a wait cannot be swallowed", testSwallow},
			{"a run has children and batches", testFamily},
			{"a mistake in a workflow is named", testMistakes},
			{"the client makes each write once", testClient},
			{"webhooks are verified", testWebhooks},
		} {
			t.Run(c.name, func(t *testing.T) { c.test(t, s) })
		}
		require.Empty(t, s.worker.said("(?i)warning|error|never|destroyed|reconnect"))
	})
}

func testFacts(t *testing.T, s stage) {
	const trace = "00-0af7651916cd43dd8448eb211c80319c"
	job := api.NewJob{ID: "facts", Work: api.Work{Queue: s.queue, Kind: "facts", Tenant: "acme", Labels: api.Labels{"a": "b"}}}
	Must(client.Call(telemetry.Resume(Context(t), trace+"-b7ad6b7169203331-01"), s.Client, api.JobsEnqueue, job))(t)
	done := s.outcome(t, "facts", scheduler.Succeeded)
	require.JSONEq(t, fmt.Sprintf(`["facts","facts",%q,"acme",{"a":"b","order":"1234"},1,true,%q]`, s.queue, trace), string(done.Result))
	require.JSONEq(t, `{"done":0.5}`, string(done.Progress))
	require.Equal(t, api.Labels{"a": "b", "order": "1234"}, done.Labels)
	line := call(t, s.node, api.JobsLogs, api.JobLookup{JobName: s.name("facts")}).Lines[0]
	require.Equal(t, []string{s.queue, "warn", "width is 7"}, []string{line.Node, line.Level, line.Text})
	chunks := call(t, s.node, api.JobsTail, api.TailQuery{JobName: s.name("facts")}).Chunks
	require.Equal(t, `"one" {"two":2}`, fmt.Sprintf("%s %s", chunks[0].Value, chunks[1].Value))
}

func testValues(t *testing.T, s stage) {
	const value = `{"__proto__":[9007199254740993,-9223372036854775808,0.5,null],"text":"12345678901234567890 \\\" \n é 😀 \ud800"}`
	s.enqueue(t, "echo", "values", value)
	s.enqueue(t, "count", "digits", "9007199254740992")
	require.Equal(t, value, s.result(t, "values"))
	require.Equal(t, "9007199254740993", s.result(t, "digits"))
}

func testRetries(t *testing.T, s stage) {
	s.enqueue(t, "steer", "recovers", `["fail","snooze","snooze","exit","ok"]`)
	job := s.outcome(t, "recovers", scheduler.Succeeded)
	require.Equal(t, "3", string(job.Result))
	require.Regexp(t, `^\w+Error: it broke\n(?s:.*)worker\.`, job.Errors[0].Text)
	require.Contains(t, job.Errors[1].Text, "it left")

	s.enqueue(t, "steer", "exhausts", `["fail","fail","fail","fail"]`)
	require.Equal(t, 4, s.outcome(t, "exhausts", scheduler.Failed).Failures)
	s.enqueue(t, "steer", "gives up", `["permanent"]`)
	require.Regexp(t, "^Permanent: no such card", s.failure(t, "gives up"))
	s.enqueue(t, "steer", "waits", `["hour"]`)
	Until(t, "it has failed once", func() bool { return s.get(t, "waits").Failures == 1 })
	require.WithinDuration(t, time.Now().Add(time.Hour), s.get(t, "waits").DueAt, 5*time.Minute)
}

func testCancel(t *testing.T, s stage) {
	for _, kind := range []string{"hold", "await"} {
		s.enqueue(t, kind, kind, "{}")
		s.worker.await(t, "^holding "+kind+" ", 1)
		call(t, s.node, api.JobsCancel, api.JobRef{JobName: s.name(kind)})
		require.Equal(t, "cancelled", s.worker.await(t, "^stopped "+kind+" ", 1))
		Until(t, "its slot is free", func() bool { return s.get(t, kind).Worker == "" })

		s.enqueue(t, kind, "slow-"+kind, "{}", func(j *api.NewJob) { j.Timeout, j.MaxAttempts = api.Duration(200*time.Millisecond), 1 })
		require.Regexp(t, "^the attempt timed out after 200ms", s.failure(t, "slow-"+kind))
	}
}

func testWrites(t *testing.T, s stage) {
	s.enqueue(t, "stage", "stages", "{}")
	s.result(t, "stages")
	require.Equal(t, "1", s.result(t, "stages-next"))
	require.JSONEq(t, `{"charge":1,"approved":true}`, s.result(t, "stages-run"))
	require.JSONEq(t, `{"by":"stages"}`, string(call(t, s.node, api.EventsGet, api.EventName{ID: "stages", Topic: s.queue}).Data))

	for id, c := range map[string]struct{ args, want string }{
		"fails":     {`{"fail":true}`, "it broke"},
		"strays":    {`{"options":{"queue":"other"}}`, `queue "other" is outside the scope`},
		"repeats":   {`{"options":{"id":"stages-next"}}`, "already exists"},
		"misspells": {`{"options":{"priorty":1}}`, `did you mean "priority"`},
	} {
		s.enqueue(t, "stage", id, c.args)
		require.Contains(t, s.failure(t, id), c.want)
		require.True(t, s.exists(t, id+"-now"))
		require.False(t, s.exists(t, id+"-run"))
	}
}

func testFinishLater(t *testing.T, s stage) {
	s.enqueue(t, "later", "later", "null")
	call(t, s.node, api.JobsFinish, api.JobOutcome{Token: s.worker.await(t, "^token later ", 1), Result: json.RawMessage("7")})
	require.Equal(t, "7", s.result(t, "later"))
}

func testSizes(t *testing.T, s stage) {
	s.enqueue(t, "hold", "bystander", "{}")
	s.worker.await(t, "^holding bystander ", 1)
	text := strings.Repeat("é", 2<<20)
	s.enqueue(t, "large", "large", `"`+text+`"`)
	require.True(t, s.result(t, "large") == `"`+text+text+`"`)
	for what, want := range map[string]string{`"nan"`: "cannot be stored", `"set"`: "cannot be stored", "17000000": "too large", "51000000": "too large"} {
		s.enqueue(t, "make", what, what)
		require.Contains(t, s.failure(t, what), want)
	}
	s.release(t, "bystander")
	require.Zero(t, s.outcome(t, "bystander", scheduler.Succeeded).Lost)
}

func testSteps(t *testing.T, s stage) {
	s.enqueue(t, "trip", "trip", "9007199254740993")
	s.step(t, "trip", "approval", scheduler.Waiting)
	s.send(t, "trip", "approved", `"yes"`)
	require.Equal(t, `{"charge":9007199254740993,"approved":"yes"}`, s.result(t, "trip"))
	require.Equal(t, []string{"charging trip 32"}, s.worker.said("^charging trip "))
	require.Equal(t, "charge", call(t, s.node, api.JobsLogs, api.JobLookup{JobName: s.name("trip")}).Lines[0].Step)
}

func testParallel(t *testing.T, s stage) {
	s.enqueue(t, "parallel", "parallel", "null")
	require.Equal(t, `["went",3]`, s.result(t, "parallel"))
}

func testRace(t *testing.T, s stage) {
	s.enqueue(t, "race", "race", "null")
	s.step(t, "race", "fast", scheduler.Waiting)
	s.send(t, "race", "fast", `"hare"`)
	s.step(t, "race", "fast", scheduler.Succeeded)
	s.send(t, "race", "slow", `"tortoise"`)
	require.Equal(t, `"hare"`, s.result(t, "race"))
}

func testUndo(t *testing.T, s stage) {
	s.enqueue(t, "saga", "failing", `"fail"`)
	require.Contains(t, s.failure(t, "failing"), "no stock")
	s.enqueue(t, "saga", "cancelled", `"wait"`)
	s.step(t, "cancelled", "wait", scheduler.Waiting)
	call(t, s.node, api.JobsCancel, api.JobRef{JobName: s.name("cancelled")})
	s.outcome(t, "cancelled", scheduler.Cancelled)
	s.worker.await(t, "^note ", 4)
	require.Equal(t, []string{"note failing release 5", "note failing refund", "note cancelled release 5", "note cancelled refund"}, s.worker.said("^note "))

	call(t, s.node, api.WorkflowsRetry, api.RunRetry{JobRef: api.JobRef{JobName: s.name("cancelled")}})
	s.send(t, "cancelled", "go", "1")
	s.result(t, "cancelled")
}

func testSwallow(t *testing.T, s stage) {
	s.enqueue(t, "swallow", "swallow", "null")
	s.step(t, "swallow", "wait 0", scheduler.Waiting)
	s.send(t, "swallow", "go", `"went"`)
	require.Equal(t, `"went"`, s.result(t, "swallow"))
	require.Empty(t, s.worker.said("^swallowed"))
}

const familyResult = `[2,["went",3],40,1]`

func testFamily(t *testing.T, s stage) {
	s.enqueue(t, "family", "family", `"`+s.queue+`"`)
	require.Equal(t, familyResult, s.result(t, "family"))
	require.Equal(t, api.Labels{"family": "family"}, s.get(t, "family").Labels)

	s.enqueue(t, "family", "stray", `"other"`, func(j *api.NewJob) { j.MaxAttempts = 1 })
	require.Contains(t, s.failure(t, "stray"), `queue "other" is outside the scope`)
}

func testMistakes(t *testing.T, s stage) {
	s.enqueue(t, "mistake", "nested", `"nested"`)
	require.Contains(t, s.failure(t, "nested"), "is inside another step")
	s.enqueue(t, "mistake", "twice", `"twice"`)
	require.Contains(t, s.failure(t, "twice"), "another step of that name")
	s.enqueue(t, "mistake", "bug", `"bug"`)
	Until(t, "an attempt has failed", func() bool { return s.get(t, "bug").Failures == 1 })
	require.Equal(t, scheduler.Scheduled, s.get(t, "bug").State, "a deploy can still mend it")
}

// The first server is down, and the second loses the first answer to each write.
func testClient(t *testing.T, s stage) {
	var answered sync.Map
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		passed := Must(http.NewRequestWithContext(r.Context(), r.Method, s.url+r.URL.RequestURI()[1:], strings.NewReader(string(body))))(t)
		passed.Header = r.Header
		answer, err := http.DefaultClient.Do(passed)
		if err == nil {
			defer answer.Body.Close()
		}
		if _, again := answered.LoadOrStore(r.URL.Path+string(body), true); err != nil || r.Method == http.MethodPost && !again {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.StatusCode)
		_, _ = io.Copy(w, answer.Body)
	}))
	defer lossy.Close()
	down := Proxy(t, "127.0.0.1:0")
	s.enqueue(t, "client", "client", fmt.Sprintf(`{"server":"http://%s, %s/","key":%q}`, down.Addr(), lossy.URL, s.adminKey))
	require.Equal(t, `["stored",9223372036854775807,2,5,"Refused",5,5,[2,3],"TimeoutError","JobFailed","not_found",["one",{"two":2}]]`, s.result(t, "client"))
	require.Len(t, call(t, s.node, api.JobsList.Operation, api.JobQuery{Whole: true, Filter: api.Filter{InQueue: api.InQueue{Queue: s.queue}, Labels: api.Labels{"by": "client"}}}).Items, 1)
	require.Len(t, call(t, s.node, api.EventsList.Operation, api.EventQuery{Topic: "client"}).Items, 1)
}

func testWebhooks(t *testing.T, s stage) {
	shared, private := signature.Generate(), signature.GeneratePrivate()
	const many = `{"events":[{"id":"a","type":"t","number":1,"data":{"n":9007199254740993}},{"id":"b","type":"t","number":2,"ordering_key":"k","data_base64":"aGk="}]}`
	count := 0
	for signer, verifier := range map[string]string{shared: shared, private: signature.PublicKey(private)} {
		verify := func(eventType, body string, edit func(*signature.Facts), tamper func(http.Header)) string {
			facts := signature.Facts{ID: "e1", Time: time.Now(), Type: eventType, Topic: "é/t", OrderingKey: "k 1", Number: 1}
			edit(&facts)
			header := http.Header{}
			signature.Sign(header, facts, []byte(body), Must(signature.Parse(signature.Generate()))(t), Must(signature.Parse(signer))(t))
			tamper(header)
			headers := map[string]string{}
			for name := range header {
				headers[name] = header.Get(name)
			}
			count++
			id := fmt.Sprint("verify", count)
			s.enqueue(t, "verify", id, string(Must(json.Marshal(map[string]any{"secret": verifier, "headers": headers, "body": []byte(body)}))(t)))
			return s.result(t, id)
		}
		asIs, intact := func(*signature.Facts) {}, func(http.Header) {}
		require.Equal(t, `[["e1","paid","é/t","k 1","{ }"]]`, verify("paid", "{ }", asIs, intact))
		require.Equal(t, `[["a","t","é/t","","{\"n\":9007199254740993}"],["b","t","é/t","k","hi"]]`, verify("*", many, asIs, intact))
		require.Equal(t, `"bad"`, verify("paid", "{}", func(f *signature.Facts) { f.Time = f.Time.Add(-time.Hour) }, intact))
		for _, name := range []string{"Webhook-Id", "Webhook-Signature", "Webhook-Timestamp", "Tenure-Event-Type", "Tenure-Ordering-Key"} {
			require.Equal(t, `"bad"`, verify("paid", "{}", asIs, func(h http.Header) { h.Set(name, "x") }), name)
		}
	}
}
