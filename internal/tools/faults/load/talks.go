package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	say  = workflow.NewQuestion[string, string]("say")
	talk = workflow.New[int, int]("talk").Receiving(say).With(scheduler.Options{Queue: check.Talks, MaxLost: neverLost})
)

// ask asks one of two entities, which all nodes share. The question is its own request id, and its own answer.
func (n *Node) ask(ctx context.Context) {
	run := n.jobs.Queue(check.Talks).Job(pick(n, "ann", "bob"))
	name := n.name()
	options := workflow.SendOptions{RequestID: name, Start: new(talk.Job(0))}
	_, err := say.Send(ctx, run, name, options)
	if errors.Is(err, store.ErrUnknown) || n.random.IntN(4) == 0 {
		again, cancel := context.WithTimeout(context.WithoutCancel(ctx), n.Timeout)
		_, repeated := say.Send(again, run, name, options)
		cancel()
		if repeated == nil || err != nil && errors.Is(repeated, store.ErrUnknown) {
			err = repeated
		}
	}
	key := check.QuestionKey(run.ID, name)
	n.told(check.Asked, key, 0, err)
	if err != nil || n.random.IntN(3) != 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if answer, err := say.Wait(ctx, run, name); err == nil || errors.Is(err, workflow.ErrUnanswered) || errors.Is(err, store.ErrNotFound) {
		n.report(check.Report{Kind: check.Heard, Name: key, ID: answer})
	}
}

// listen ends after two questions or a short silence, so questions often race its end.
func listen(ctx context.Context, run *workflow.Run, _ int) (int, error) {
	for i := range 2 {
		asked, err := say.Receive(ctx, run, fmt.Sprint("hear-", i), 100*time.Millisecond)
		if errors.Is(err, workflow.ErrTimeout) {
			break
		}
		if err == nil {
			err = run.Do(ctx, "reply-"+asked.Payload, reply, stepOptions)
		}
		if err == nil {
			err = asked.Answer(ctx, run, fmt.Sprint("answer-", i), asked.Payload)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// reply streams its attempt's token. It ignores its context, so only the fence stops it.
func reply(ctx context.Context, step *workflow.Step) error {
	for range check.ChunksPerReply {
		if err := workflow.Emit(context.WithoutCancel(ctx), step, step.Token()); err != nil {
			return err
		}
		time.Sleep(rand.N(30 * time.Millisecond))
		if rand.IntN(20) == 0 {
			return errors.New("failing on purpose")
		}
	}
	return nil
}
