package model_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first episode; it chooses the code and the acts, though not how they interleave")
	episodes  = flag.Uint64("episodes", 80, "how many episodes to run")
)

const (
	actsPerEpisode  = 30
	episodesPerEtcd = 20
	century         = 100 * 365 * 24 * time.Hour
)

func TestMain(m *testing.M) { Main(m) }

func TestNoRunChargesTwiceOrForgetsARefund(t *testing.T) {
	var tally tally
	t.Cleanup(func() { t.Log(&tally) })
	for first := uint64(0); first < *episodes; first += episodesPerEtcd {
		t.Run(fmt.Sprint("from ", *firstSeed+first), func(t *testing.T) {
			t.Parallel()
			etcd := Start(t)
			for n := first; n < min(first+episodesPerEtcd, *episodes); n++ {
				t.Run(fmt.Sprint("seed ", *firstSeed+n), func(t *testing.T) { newEpisode(t, etcd, *firstSeed+n, &tally).play() })
			}
		})
	}
}

// A tally counts the acts that were not refused, and how the runs ended.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what]++
}

func (t *tally) String() string { return fmt.Sprint(t.counts) }

// An episode is one run of a generated workflow, and all that happens to it.
type episode struct {
	t      *testing.T
	ctx    context.Context
	etcd   *Etcd
	prefix string
	g      *generator
	clock  *schedulertest.Clock
	ledger *ledger
	tally  *tally
	queue  scheduler.QueueRef
	run    scheduler.JobRef

	process  *process
	deployed []op
	programs [][]op // all that have been deployed
	// forced says that a person has forced the run's last outcome.
	forced bool
	// succeeded says that it had succeeded when it was last seen.
	succeeded bool

	mu           sync.Mutex
	troubles     map[string]trouble
	troublesOver chan struct{}
	stalled      map[string]int // by job, its calls that are waiting
}

func newEpisode(t *testing.T, etcd *Etcd, seed uint64, tally *tally) *episode {
	e := &episode{
		t: t, ctx: Context(t), etcd: etcd, prefix: fmt.Sprintf("/%d/", seed), tally: tally,
		g:     &generator{Rand: rand.New(rand.NewPCG(seed, 0))},
		clock: schedulertest.NewClock(time.Now()), ledger: newLedger(),
		troubles: map[string]trouble{}, troublesOver: make(chan struct{}), stalled: map[string]int{},
	}
	operator := Must(scheduler.New(Open(t, etcd.Client(), store.Config{Prefix: e.prefix}), scheduler.Config{Clock: e.clock}))(t)
	e.queue = operator.Queue("")
	forever := scheduler.Retention{Age: century}
	require.NoError(t, e.queue.Configure(e.ctx, scheduler.QueueConfig{KeepSucceeded: forever, KeepFailed: forever}))
	e.process = e.startProcess()
	t.Cleanup(func() {
		e.process.stop()
		if t.Failed() {
			t.Log("\n" + strings.Join(e.ledger.log, "\n"))
		}
	})

	e.deploy(e.g.program())
	for range e.g.IntN(3) {
		require.NoError(t, e.causeTrouble())
	}
	options := scheduler.Options{ID: "order", ExpiresAfter: pick(e.g, []time.Duration{0, 0, 3 * time.Minute})}
	e.run = Must(operator.Enqueue(e.ctx, order.Job(0).With(options)))(t).JobRef
	return e
}

func (e *episode) play() {
	for range actsPerEpisode {
		if !e.g.oneIn(5) { // or the act races whatever is under way
			e.settle()
			e.judge()
		}
		e.clock.Advance(time.Microsecond) // no real clock stands still, and steps' ids are made from it
		a := e.g.act()
		e.ledger.note("%s", a.name)
		if err := a.do(e); err != nil {
			e.ledger.note("  refused: %v", err)
			refused := errors.Is(err, scheduler.ErrState) || errors.Is(err, store.ErrNotFound)
			require.True(e.t, refused, "%s: %v", a.name, err)
		} else {
			e.tally.add(a.name)
		}
	}
	e.finish()
}

func (e *episode) jobs() (all []scheduler.JobInfo) {
	for j, err := range e.queue.Jobs(e.ctx, scheduler.Filter{}) {
		require.NoError(e.t, err)
		all = append(all, j)
	}
	return all
}

// settle waits until nothing more happens by itself.
func (e *episode) settle() {
	var last string
	Until(e.t, "the episode is at rest", func() bool {
		var now strings.Builder
		for _, j := range e.jobs() {
			e.mu.Lock()
			stalled := e.stalled[j.ID] > 0
			e.mu.Unlock()
			if j.Worker != "" && !stalled || j.Worker == "" && j.State == scheduler.Ready {
				return false
			}
			fmt.Fprintln(&now, j.ID, j.State, j.StartedAt, j.Failures)
		}
		same := now.String() == last
		last = now.String()
		return same
	})
}

// judge compares the ledger with the run, if that has an outcome or is gone.
func (e *episode) judge() {
	info, err := workflow.Get(e.ctx, e.run)
	gone := errors.Is(err, store.ErrNotFound)
	require.True(e.t, err == nil || gone, err)
	if !gone {
		e.ledger.note("    (%s, owes %v %s)", info.State, info.Undos, info.Blocked)
		e.succeeded = info.State == scheduler.Succeeded
	}
	charged := e.ledger.charged()
	switch {
	case !gone && !info.State.Final():
	case !gone && info.State == scheduler.Succeeded:
		for _, account := range Must(order.Wait(e.ctx, e.run))(e.t) {
			require.Contains(e.t, charged, account, "the run has succeeded, and a charge does not stand")
		}
	case e.succeeded || e.forced:
	case len(info.Undos) > 0:
		require.Equal(e.t, scheduler.Failed, info.State, "the run has ended, and does not say that an undo is left")
	default:
		for _, account := range charged {
			require.False(e.t, e.hasUndo(account), "the run has ended badly, and %s was not refunded", account)
		}
	}
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	require.Empty(e.t, e.ledger.violations)
}

// hasUndo reports whether it is for the run to refund an account.
func (e *episode) hasUndo(account string) bool {
	return slices.ContainsFunc(flatten(slices.Concat(e.programs...)), func(o op) bool {
		return o.Undo != "" && slices.Contains(o.accounts(), account)
	})
}

// finish does what an operator would, once the troubles are over. The run must end, or say why not.
func (e *episode) finish() {
	e.ledger.note("the end")
	e.endTroubles()
	rollbacks := 0
	var last workflow.Info
	Until(e.t, "the run has ended, or is blocked under all its code", func() bool {
		e.settle()
		e.judge()
		info, err := workflow.Get(e.ctx, e.run)
		last = info
		switch {
		case err != nil || info.State.Final() && (len(info.Undos) == 0 || e.forced):
			e.clock.Advance(10 * time.Minute)
			return !slices.ContainsFunc(e.jobs(), func(j scheduler.JobInfo) bool { return !j.State.Final() })
		case info.State.Final():
			require.NoError(e.t, e.retry(""))
		case info.Blocked != "":
			rollbacks++
			e.deploy(e.programs[rollbacks%len(e.programs)])
			e.clock.Advance(10 * time.Minute)
			return rollbacks > 3*len(e.programs)
		default:
			_ = poke.Send(e.ctx, e.run, 0) // it may have just ended
			e.clock.Advance(10 * time.Minute)
		}
		return false
	})
	e.judge()
	e.tally.add("ended " + string(cmp.Or(last.State, "deleted")))
}
