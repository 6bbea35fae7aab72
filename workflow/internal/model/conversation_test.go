package model_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	talk = workflow.New[int, int]("talk")
	say  = workflow.NewQuestion[message, string]("say")
)

// A message says what its run is to do once it has answered.
type message struct {
	ID, Then string
	// Stumbles has the first attempt at the reply fail, after its first chunk.
	Stumbles bool
}

// A conversation is one id, whose runs end, continue, crash and are cancelled while questions come.
type conversation struct {
	t      *testing.T
	ctx    context.Context
	etcd   *Etcd
	prefix string
	g      *generator
	run    scheduler.JobRef
	crash  func()

	asked   []message
	cancels int

	mu sync.Mutex
	// replies has the ids of the steps that have replied to each message.
	replies map[string]map[string]bool
}

func TestEachMessageIsReceivedOnceAndEachStreamIsWhole(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	for n := range *episodes / 8 {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &conversation{
				t: t, ctx: Context(t), etcd: etcd, prefix: fmt.Sprintf("/%d/", seed),
				g: &generator{Rand: rand.New(rand.NewPCG(seed, 0))}, replies: map[string]map[string]bool{},
			}
			c.run = Must(scheduler.New(Open(t, etcd.Client(), store.Config{Prefix: c.prefix}), scheduler.Config{}))(t).Queue("").Job("talk")
			c.startProcess()
			t.Cleanup(func() { c.crash() })
			c.play(seed%2 == 0)
			c.judge()
		})
	}
}

func (c *conversation) startProcess() {
	st := Must(store.Open(c.ctx, c.etcd.Client(), store.Config{Prefix: c.prefix, LeaseTTL: 2 * Patience}))(c.t)
	jobs := Must(scheduler.New(st, scheduler.Config{Grace: time.Millisecond}))(c.t)
	require.NoError(c.t, workflow.Handle(jobs, talk.Receiving(say), c.listen))
	ctx, cancel := context.WithCancel(c.ctx)
	stopped := Go(func() error { return jobs.Run(ctx) })
	c.crash = func() {
		require.NoError(c.t, st.Close())
		cancel()
		<-stopped //nolint:errcheck // it is that the store is closed
	}
}

func (c *conversation) listen(ctx context.Context, run *workflow.Run, _ int) (int, error) {
	for i := 0; ; i++ {
		asked, err := say.Receive(ctx, run, fmt.Sprint("hear ", i), 0)
		m := asked.Payload
		if err == nil {
			err = run.Do(ctx, "reply to "+m.ID, func(ctx context.Context, step *workflow.Step) error { return c.reply(ctx, step, m) })
		}
		if err == nil {
			err = asked.Answer(ctx, run, fmt.Sprint("answer ", i), "heard "+m.ID)
		}
		switch {
		case err != nil || m.Then == "end":
			return 0, err
		case m.Then == "continue":
			return 0, talk.Continue(run, 0)
		}
	}
}

func (c *conversation) reply(ctx context.Context, step *workflow.Step, m message) error {
	c.mu.Lock()
	if c.replies[m.ID] == nil {
		c.replies[m.ID] = map[string]bool{}
	}
	c.replies[m.ID][step.ID()] = true
	c.mu.Unlock()
	if err := workflow.Emit(ctx, step, "heard"); err != nil || m.Stumbles && step.Attempt() == 1 {
		return scheduler.RetryAfter(0, errors.New("it has stumbled"))
	}
	return workflow.Emit(ctx, step, m.ID)
}

func (c *conversation) send(m message) {
	options := workflow.SendOptions{RequestID: m.ID, Start: new(talk.Job(0).With(scheduler.Options{MaxLost: 1000, Backoff: time.Millisecond}))}
	Must(say.Send(c.ctx, c.run, m, options))(c.t)
}

func (c *conversation) ask(then string) {
	m := message{ID: c.g.name("m"), Then: then, Stumbles: c.g.oneIn(4)}
	c.asked = append(c.asked, m)
	c.send(m)
}

func (c *conversation) play(mayCancel bool) {
	c.ask("")
	for range 2 * actsPerEpisode {
		switch roll := c.g.IntN(20); {
		case roll < 11:
			c.ask(pick(c.g, []string{"", "", "end", "continue"}))
		case roll < 14:
			c.send(pick(c.g, c.asked))
		case roll < 17:
			_, _ = say.Wait(c.ctx, c.run, pick(c.g, c.asked).ID) // which is judged later
		case roll < 18:
			c.crash()
			c.startProcess()
		case mayCancel && c.run.Cancel(c.ctx) == nil:
			c.cancels++
		}
	}
	c.ask("end")
}

func (c *conversation) judge() {
	var answered []string
	for _, m := range c.asked {
		answer, err := say.Wait(c.ctx, c.run, m.ID)
		if !errors.Is(err, workflow.ErrUnanswered) {
			require.NoError(c.t, err)
			require.Equal(c.t, "heard "+m.ID, answer)
			answered = append(answered, m.ID)
		}
	}
	require.LessOrEqual(c.t, len(c.asked)-len(answered), c.cancels, "a cancel costs at most the question that its run has in hand")

	byStep := map[string][]scheduler.Chunk[string]{}
	var order []string
	for chunk, err := range scheduler.Follow[string](c.ctx, c.run, 0) {
		require.NoError(c.t, err)
		if chunk.DropFrom != 0 {
			byStep[chunk.Step] = slices.DeleteFunc(byStep[chunk.Step], func(old scheduler.Chunk[string]) bool { return old.Number >= chunk.DropFrom })
			continue
		}
		byStep[chunk.Step] = append(byStep[chunk.Step], chunk)
		if slices.Contains(answered, chunk.Value) {
			order = append(order, chunk.Value)
		}
	}
	require.Equal(c.t, answered, slices.Compact(order), "they are received in the order of their sending")

	c.mu.Lock()
	defer c.mu.Unlock()
	for id, steps := range c.replies {
		require.Len(c.t, steps, 1, "%s was received by several runs", id)
	}
	for _, id := range answered {
		require.Len(c.t, byStep["reply to "+id], 2, "the chunks of %s, once those of earlier attempts are dropped", id)
	}
}
