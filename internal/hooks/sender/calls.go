package sender

import (
	"context"

	"github.com/tenure/tenure/internal/hooks/deliver"
)

// calls owns the goroutines of a sender's calls. Only the sender's own goroutine uses it.
type calls struct {
	ctx     context.Context
	token   int64
	cancels map[*deliver.Call]context.CancelFunc // of those that have not reported back
	answers chan *answer
}

type answer struct {
	call    *deliver.Call
	verdict deliver.Verdict
}

func newCalls(ctx context.Context, token int64) calls {
	return calls{ctx: ctx, token: token, cancels: map[*deliver.Call]context.CancelFunc{}, answers: make(chan *answer, 1)}
}

func (c *calls) start(e *Endpoint, planned []*deliver.Call) {
	for _, call := range planned {
		ctx, cancel := context.WithCancel(c.ctx)
		c.cancels[call] = cancel
		go func() { c.answers <- &answer{call: call, verdict: e.Call(ctx, call.Messages, c.token)} }()
	}
}

func (c *calls) cutOff(unwanted []*deliver.Call) {
	for _, call := range unwanted {
		if cancel := c.cancels[call]; cancel != nil {
			cancel()
		}
	}
}

// finish forgets a call that has reported back, and returns its verdict.
func (c *calls) finish(a *answer) deliver.Verdict {
	c.cancels[a.call]()
	delete(c.cancels, a.call)
	a.verdict.Aborted = c.ctx.Err() != nil
	return a.verdict
}

func (c *calls) waitForAll() {
	for len(c.cancels) > 0 {
		c.finish(<-c.answers)
	}
}
