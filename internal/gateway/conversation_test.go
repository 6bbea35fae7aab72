package gateway_test

import (
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/gateway/wire"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
)

// Whatever a worker says about its job or its run, the node does not panic, and lets go of the job once the worker has gone.
func FuzzConversation(f *testing.F) {
	for _, lines := range [][]string{
		{`{"type":"log","task":1,"level":"info","text":"x"}`, `{"type":"label","task":1,"request":1,"name":"a","text":"b"}`},
		{`{"type":"commit","task":1,"request":1,"value":1,"writes":[{"publish":{"topic":"t","type":"x"}}]}`, `{"type":"emit","task":1,"value":"a"}`},
		{`{"type":"finish_later","task":1,"request":1,"wait":"1h"}`, `{"type":"busy","count":3}`},
		{`{"type":"done","task":1,"failure":{"text":"x","snooze":true,"wait":"1h"}}`},
		{`{"type":"undo","task":1,"name":"u","job":{"kind":"b"}}`, `{"type":"step","task":1,"request":1,"name":"s"}`, `{"type":"done","task":2,"value":1}`},
		{`{"type":"sleep","task":1,"request":1,"name":"z","wait":"1h"}`, `{"type":"idle","task":1,"seen":0}`},
		{`{"type":"receive","task":1,"request":1,"name":"r","signals":["go"]}`, `{"type":"answer","task":1,"request":2,"name":"a","question":"r"}`},
		{`{"type":"call","task":1,"request":1,"name":"c","job":{"kind":"b"}}`, `{"type":"call_batch","task":1,"request":2,"name":"d","jobs":[{"kind":"b"}]}`},
		{`{"type":"state","task":1,"value":{}}`, `{"type":"done","task":1,"continue":true,"value":[]}`},
	} {
		f.Add(false, strings.Join(lines, "\n"))
		f.Add(true, strings.Join(lines, "\n"))
	}
	shared := startStage(f)
	f.Fuzz(func(t *testing.T, isRun bool, lines string) {
		s := *shared
		s.t = t
		s.ctx = Context(t)
		kind, start := "a", wire.StartJob
		if isRun {
			kind, start = "flow", wire.StartRun
		}
		job := s.enqueue(kind, scheduler.Options{Workflow: isRun, MaxLost: 1})
		p := s.connect(adminKey)
		p.expect(start)

		// The gateway may hang up at any line. Otherwise the last ones end the task and the worker, and the close waits for the gateway's.
		_ = p.socket.Write(s.ctx, websocket.MessageBinary, []byte(lines+"\n"+`{"type":"done","task":1}`+"\n"+`{"type":"stop"}`+"\n"))
		_ = p.socket.Close(websocket.StatusNormalClosure, "")
		Until(t, "the node has let go of the job", func() bool { return s.get(job).Worker == "" })
		for _, e := range s.get(job).Errors {
			require.NotContains(t, e.Text, "runtime error")
		}
		Until(t, "the queue is empty for the next input", func() bool {
			Must(s.Jobs.Queue("").ForcePurge(s.ctx, scheduler.Filter{States: everyState}))(t)
			counts := Must(s.Jobs.Queue("").Counts(s.ctx))(t)
			return counts.States[scheduler.Running]+counts.States[scheduler.Ready]+counts.States[scheduler.Scheduled] == 0
		})
	})
}

var everyState = []scheduler.State{
	scheduler.Ready, scheduler.Scheduled, scheduler.Waiting, scheduler.Succeeded, scheduler.Failed, scheduler.Cancelled, scheduler.Expired,
}
