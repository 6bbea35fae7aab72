package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/workflow"
)

var (
	say          = workflow.NewQuestion[string, string]("say")
	approval     = workflow.NewSignal[bool]("approval")
	conversation = workflow.New[int, int]("conversation").Receiving(say, approval) // its argument counts the turns so far
)

// A status is what the page shows beside the text.
type status struct {
	Turn  int    `json:"turn"`
	Doing string `json:"doing"`
}

// converse takes one turn for each message, for as long as messages come.
func converse(ctx context.Context, run *workflow.Run, turn int) (int, error) {
	for !run.IsLong() {
		workflow.SetState(ctx, run, status{Turn: turn, Doing: "listening"})
		asked, err := say.Receive(ctx, run, fmt.Sprint("listen ", turn), 0)
		if err != nil {
			return 0, err
		}
		reply, err := takeTurn(ctx, run, turn, asked.Payload)
		if err != nil {
			return 0, err
		}
		if err := asked.Answer(ctx, run, fmt.Sprint("answer ", turn), reply); err != nil {
			return 0, err
		}
		turn++
	}
	return 0, conversation.Continue(run, turn)
}

func takeTurn(ctx context.Context, run *workflow.Run, turn int, message string) (string, error) {
	workflow.SetState(ctx, run, status{Turn: turn, Doing: "searching"})
	found, err := workflow.DoLazy(ctx, run, fmt.Sprint("search ", turn), func(context.Context, *workflow.Step) (string, error) {
		return search(message), nil
	})
	if err != nil {
		return "", err
	}

	verdict := "Nothing needs your approval."
	if strings.Contains(message, "refund") {
		workflow.SetState(ctx, run, status{Turn: turn, Doing: "waiting for your approval"})
		isApproved, err := approval.Receive(ctx, run, fmt.Sprint("approval ", turn), 0)
		if err != nil {
			return "", err
		}
		verdict = "The refund is declined."
		if isApproved {
			verdict = "The refund is approved."
		}
	}

	workflow.SetState(ctx, run, status{Turn: turn, Doing: "writing"})
	return workflow.Do(ctx, run, fmt.Sprint("write ", turn), func(ctx context.Context, step *workflow.Step) (string, error) {
		documents, err := found.Get() // a replay that does not write never fetches them
		if err != nil {
			return "", err
		}
		return complete(documents, verdict, func(token string) error { return workflow.Emit(ctx, step, token) })
	})
}

// search stands for a tool whose result is far too large for etcd.
func search(query string) string {
	line := fmt.Sprintf("A document about %.20q.\n", query)
	return strings.Repeat(line, 1<<20/len(line)+1)[:1<<20]
}

// complete stands for a model, which sends its reply a token at a time.
func complete(documents, verdict string, emit func(token string) error) (string, error) {
	reply := fmt.Sprintf("I have read %d KiB of documents. I am a stand-in for a model, so I take my time, "+
		"and you can kill my worker in the middle of this sentence without losing or repeating a word. %s", len(documents)>>10, verdict)
	for token := range strings.SplitAfterSeq(reply, " ") {
		time.Sleep(80 * time.Millisecond)
		if err := emit(token); err != nil {
			return "", err
		}
	}
	return reply, nil
}
