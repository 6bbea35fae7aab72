package admin_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"net/url"

	"github.com/tenure/tenure/api"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// chatHouse has a workflow that repeats what it is told, in its stream, its state and its answer. "stumble" takes two attempts, and "bye" ends it.
func chatHouse(t *testing.T) *house {
	t.Parallel()
	h := emptyHouse(t)
	say := workflow.NewQuestion[string, string]("say")
	chat := workflow.New[int, int]("chat").Receiving(say)
	require.NoError(t, workflow.Handle(h.jobs, chat, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		for name := "x"; ; name += "x" {
			asked, err := say.Receive(ctx, run, "hear "+name, 0)
			switch {
			case err != nil || asked.Payload == "bye":
				return 0, err
			case asked.Payload == "":
				err = asked.Refuse(ctx, run, "refuse "+name, "speak up")
			default:
				err = run.Do(ctx, name, func(ctx context.Context, step *workflow.Step) error {
					if err := workflow.Emit(ctx, step, asked.Payload); err != nil || asked.Payload == "stumble" && step.Attempt() == 1 {
						return scheduler.RetryAfter(0, errors.New("it has stumbled"))
					}
					return nil
				})
				if err == nil {
					workflow.SetState(ctx, run, asked.Payload)
					err = asked.Answer(ctx, run, "answer "+name, asked.Payload)
				}
			}
			if err != nil {
				return 0, err
			}
		}
	}))
	Run(t, h.jobs.Run)
	return h
}

func (c client) say(id, text, want string) {
	c.t.Helper()
	c.want(200, want, "workflows/ask", `{"id":"`+id+`","question":"say","data":"`+text+`","request_id":"r`+text+`","start":{"kind":"chat"}}`)
}

func TestQuestionsStateAndStreamsOverHTTP(t *testing.T) {
	h := chatHouse(t)
	acme, globex := h.key("a", `"role":"producer","tenant":"acme"`), h.key("g", `"role":"producer","tenant":"globex"`)
	acme.say("c", "hush", `{"request_id":"rhush","outcome":"answered","value":"hush"}`)
	globex.say("c", "", `"outcome":"refused","reason":"speak up"`)
	globex.want(404, "not found", "workflows/answer?id=c&request_id=rhush", "")
	globex.want(200, `{"chunks":[],"after":0`, "jobs/tail?id=c&timeout=0s", "")
	acme.want(400, "has no signal", "workflows/signal", `{"id":"c","signal":"sya"}`)
	acme.want(403, "outside the scope", "workflows/signal", `{"id":"d","signal":"s","start":{"kind":"other","tenant":"globex"}}`)
	acme.want(400, "timeout", "workflows/ask", `{"id":"c","question":"say","timeout":"1h"}`)

	var state api.RunState
	require.NoError(t, json.Unmarshal([]byte(acme.want(200, `"value":"hush"`, "workflows/state?id=c", "")), &state))
	after := string(Must(json.Marshal(state.Revision))(t))
	acme.want(200, `"value":"hush"`, "workflows/state?id=c&timeout=1ms&after="+after, "")
	next := Go(func() string { return acme.do("/api/workflows/state?id=c&after="+after, "").Body.String() })
	acme.say("c", "two", "answered")
	require.Contains(t, Receive(t, next), `"value":"two"`)
	acme.want(200, `{"chunks":[{"number":2,"step":"xx","attempt":1,"value":"two"}],"progress":"two","after":2`, "jobs/tail?id=c&after=1", "")
	viewer := h.key("v", `"role":"viewer"`)
	viewer.want(200, `"outcome":"answered"}`, "workflows/answer?id=acme/c&request_id=rhush", "")
	viewer.want(200, `{"revision":`, "workflows/state?id=acme/c", "")

	acme.say("c", "bye", `"outcome":"unanswered"`)
	acme.until("/api/jobs/tail?id=c&after=2", `"outcome":"succeeded"`)
	require.NoError(t, h.jobs.Queue("").Pause(Context(t)))
	acme.want(200, `"outcome":"open"`, "workflows/ask", `{"id":"c","question":"say","data":"x","timeout":"1ms","start":{"kind":"chat"}}`)
}

// events opens a stream, and returns what reads up to the next event of a name.
func events(t *testing.T, address, lastID string) (resp *http.Response, until func(name string) string) {
	req := Must(http.NewRequestWithContext(Context(t), http.MethodGet, address, nil))(t)
	req.Header.Set("Accept", "text/event-stream")
	req.Header.Set("Last-Event-ID", lastID)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	lines := bufio.NewReader(resp.Body)
	return resp, func(name string) (read string) {
		for !strings.Contains(read, "event: "+name+"\n") || !strings.HasSuffix(read, "\n\n") {
			line, err := lines.ReadString('\n')
			require.NoError(t, err, read)
			read += line
		}
		return read
	}
}

func (c client) tailToken(body string) (token api.TailToken) {
	require.NoError(c.t, json.Unmarshal([]byte(c.want(200, "tnt_", "jobs/tail-token", body)), &token))
	return token
}

//nolint:bodyclose // events closes them
func TestServerSentEventsResumeAndEnd(t *testing.T) {
	h := chatHouse(t)
	web := httptest.NewServer(h)
	t.Cleanup(web.Close)
	root := h.root()
	root.say("c", `a\nevent: end`, "answered")
	address := web.URL + "/" + root.tailToken(`{"id":"c"}`).Path
	resp, until := events(t, address, "")
	require.Equal(t, "*", resp.Header.Get("Access-Control-Allow-Origin"))
	firstID, rest, _ := strings.Cut(strings.TrimPrefix(until("chunk"), "id: "), "\n")
	require.Regexp(t, `^1\.[1-9]\d*$`, firstID)
	require.Equal(t, "event: chunk\n"+`data: {"number":1,"step":"x","attempt":1,"value":"a\nevent: end"}`+"\n\n", rest)
	root.say("c", "stumble", "answered")
	require.Contains(t, until("restart"), "\nevent: restart\n"+`data: {"number":3,"step":"xx","attempt":2,"drop_from":2}`)

	_, until = events(t, address, firstID)
	require.True(t, strings.HasPrefix(until("chunk"), "id: 2."))
	for _, ofAnotherStream := range []string{firstID + "0", "99"} {
		_, until = events(t, address, ofAnotherStream)
		require.Equal(t, "id: 0.0\nevent: restart\n"+`data: {"number":0,"attempt":0,"drop_from":1}`+"\n\n", until("restart"))
		require.True(t, strings.HasPrefix(until("chunk"), "id: "+firstID+"\n"))
	}

	resp, until = events(t, address, "3")
	require.True(t, strings.HasPrefix(until("chunk"), "id: 4."))
	require.Contains(t, until("progress"), `data: "stumble"`)
	root.say("c", "bye", "unanswered")
	require.Contains(t, until("end"), "id: end\nevent: end\n"+`data: {"outcome":"succeeded"}`)
	require.Empty(t, Must(io.ReadAll(resp.Body))(t))
	for lastID, status := range map[string]int{"end": 204, "x": 400} {
		resp, _ = events(t, address, lastID)
		require.Equal(t, status, resp.StatusCode)
	}
}

func TestATailTokenOpensNothingElse(t *testing.T) {
	h := chatHouse(t)
	web := httptest.NewServer(h)
	t.Cleanup(web.Close)
	issuer := h.key("issuer", `"role":"operator"`)
	h.root().say("c", "one", "answered")
	h.root().say("other", "hush", "answered")
	token := issuer.tailToken(`{"id":"c"}`)
	for _, key := range h.etcd.Keys("/grants/") {
		require.NotContains(t, key+h.etcd.Value(key), token.Token[20:])
	}

	for _, e := range endpoints() {
		want := map[bool]int{true: 200, false: 403}[e.Name == "jobs/tail"]
		require.Equal(t, want, h.as(issuer.tailToken(`{"id":"c"}`).Token).try(e, map[string]string{"id": "c", "timeout": "1ms"}).Code, e.Name)
	}
	h.want(403, "another job", "jobs/tail?id=other&token="+token.Token, "")
	h.want(403, "another job", "jobs/tail?id=c&queue=q&token="+token.Token, "")
	h.want(401, "needs an API key", "jobs/get?id=c&token="+token.Token, "")
	h.want(401, "unknown", "jobs/tail?id=c&token="+url.QueryEscape(rootKey), "")
	require.Equal(t, 401, h.do("/sign-in/key", `{"key":"`+token.Token+`"}`).Code)

	brief := issuer.tailToken(`{"id":"c","expires":"1s"}`)
	for _, end := range []struct {
		api.TailToken
		do func()
	}{{brief, func() {}}, {token, func() { h.root().want(200, "", "keys/revoke", `{"name":"issuer"}`) }}} {
		resp, until := events(t, web.URL+"/"+end.Path, "") //nolint:bodyclose // events closes it
		if resp.StatusCode == http.StatusOK {              // or the brief one has expired already
			end.do()
			require.Contains(t, until("problem"), "unauthenticated")
		}
		h.want(401, "expired", strings.TrimPrefix(end.Path, "api/"), "")
	}

	reused := h.root().tailToken(`{"id":"c"}`)
	Until(t, "it is deleted", func() bool { return h.jobs.Queue("").Job("c").ForceDelete(Context(t)) == nil })
	h.root().want(200, "answered", "workflows/ask", `{"id":"c","question":"say","data":"hush","start":{"kind":"chat","tenant":"globex"}}`)
	h.want(404, "not found", strings.TrimPrefix(reused.Path, "api/"), "")
}

func TestAJobsTokenFinishesItWithoutAKey(t *testing.T) {
	t.Parallel()
	h := emptyHouse(t)
	tokens := make(chan string, 1)
	require.NoError(t, scheduler.Handle(h.jobs, scheduler.NewKind[int]("print"), func(ctx context.Context, job *scheduler.Attempt, _ int) error {
		token, err := job.FinishLater(ctx, time.Hour)
		tokens <- token
		return err
	}))
	Run(t, h.jobs.Run)
	root := h.root()
	root.want(200, "stored", "jobs/enqueue", `{"kind":"print","id":"a"}`)
	token := Receive(t, tokens)
	root.until("/api/jobs/get?id=a", "It has handed its outcome to another system")
	h.as(token).want(403, "only for jobs/finish", "jobs/get?id=a", "")
	h.as(token+"A").want(401, "not found", "jobs/finish", `{}`)
	h.as(token).want(400, "either", "jobs/finish", `{"result":1,"error":"x"}`)
	h.as(token).want(200, "{}", "jobs/finish", `{"result":{"pages":3}}`)
	root.want(200, `"result":{"pages":3}`, "jobs/wait?id=a", "")

	root.want(200, "stored", "jobs/enqueue", `{"kind":"print","id":"b"}`)
	h.key("w", `"role":"worker"`).want(200, "{}", "jobs/finish", `{"token":"`+Receive(t, tokens)+`","error":"no ink","permanent":true}`)
	root.want(200, "no ink", "jobs/wait?id=b", "")
}

func TestATenantsKeyFindsItsEntityBetweenTwoRuns(t *testing.T) {
	t.Parallel()
	h, ctx := emptyHouse(t), Context(t)
	st, tap := h.etcd.Tapped("leader")
	jobs := Must(scheduler.New(st, scheduler.Config{}))(t)
	require.NoError(t, workflow.Handle(jobs, workflow.New[int, int]("brief"), func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		return workflow.NewSignal[int]("go").Receive(ctx, run, "wait", 0)
	}))
	Run(t, jobs.Run)
	const signal = `{"id":"cart","signal":"go","start":{"kind":"brief","tenant":"acme"}}`
	h.root().want(200, "", "workflows/signal", signal)
	Must(h.jobs.Queue("").Job("cart").Wait(ctx))(t)
	starting := tap.HoldCommits(`"starter"`)
	defer starting.Release()
	h.root().want(200, "", "workflows/signal", signal)
	Receive(t, starting.Caught)
	h.key("a", `"role":"producer","tenant":"acme"`).want(200, "", "workflows/signal", signal)
	require.Len(t, h.etcd.Keys("/default/cart/~inbox/"), 2)
}
