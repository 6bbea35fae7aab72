package main

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"
)

// A fault is what can befall one request, or one message of a watch.
type fault string

const (
	none         fault = ""
	delayed      fault = "delayed"
	dropped      fault = "dropped"           // etcd never gets the request; a watch breaks
	answeredLate fault = "answered-too-late" // etcd applies the request, and its sender has given up
	arrivesLate  fault = "arrives-too-late"  // its sender gives up, and then etcd gets the request
	leaseLost    fault = "lease-lost"        // one of the node's leases is revoked
	killed       fault = "killed"
	paused       fault = "paused" // past all its leases, without noticing
	restarted    fault = "restarted"
	clockJumps   fault = "clock-jumps"
	compacted    fault = "compacted" // under whichever watches are behind
)

// An odds is the chance of a fault, at a commit that matters, at any other request, and at a message of a watch.
type odds struct {
	fault                  fault
	commit, request, watch float64
}

var usualOdds = []odds{
	{fault: delayed, commit: 0.05, request: 0.03, watch: 0.01},
	{fault: dropped, commit: 0.05, request: 0.04, watch: 0.004},
	{fault: answeredLate, commit: 0.05, request: 0.04},
	{fault: arrivesLate, commit: 0.05, request: 0.04},
	{fault: leaseLost, commit: 0.03, request: 0.004},
	{fault: killed, commit: 0.006, request: 0.0003},
	{fault: paused, commit: 0.008, request: 0.0005},
	{fault: restarted, commit: 0.002, request: 0.0001},
	{fault: clockJumps, commit: 0.004, request: 0.001},
	{fault: compacted, commit: 0.002, request: 0.001},
}

// A requestKind is the name of one of load.Commits, or of a gRPC method.
type requestKind string

const watchMessage requestKind = "Watch"

// A source is the requests of one kind from one node, through all its restarts.
type source struct {
	node int
	kind requestKind
}

// A choice is what the seed has for the nth request of a source.
type choice struct {
	source
	n     int
	fault fault
	after bool    // the fault follows etcd's answer, if it is one that can come before or after
	size  float64 // from 0 to 1: how long, how far, or which lease
}

func (c choice) upTo(longest time.Duration) time.Duration {
	return time.Duration(c.size * float64(longest))
}

func (c choice) String() string {
	return fmt.Sprintf("n%d %s #%d: %s after=%t size=%.2f", c.node, c.kind, c.n, c.fault, c.after, c.size)
}

// choices makes the choices of one seed. Each depends only on the seed, the source and the request's number there, so
// a seed's third step at a node meets the same fault in every run, however other requests interleave.
type choices struct {
	seed     uint64
	odds     []odds
	underWay sync.WaitGroup

	mu       sync.Mutex
	ended    bool
	requests map[source]int
	made     []choice
}

// newChoices leaves some faults out and makes others common. Seeds with different mixes reach more states than one mix would.
func newChoices(seed uint64) *choices {
	c := &choices{seed: seed, requests: map[source]int{}}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, o := range usualOdds {
		factor := []float64{0, 0.5, 1, 1, 2}[random.IntN(5)]
		c.odds = append(c.odds, odds{fault: o.fault, commit: factor * o.commit, request: factor * o.request, watch: factor * o.watch})
	}
	return c
}

// next makes the choice for a request. Call done when its fault is over.
func (c *choices) next(from source, matters bool) (_ choice, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests[from]++
	chosen := c.choose(from, c.requests[from], matters)
	if c.ended || chosen.fault == none {
		return choice{}, func() {}
	}
	c.made = append(c.made, chosen)
	c.underWay.Add(1)
	return chosen, c.underWay.Done
}

func (c *choices) choose(from source, n int, matters bool) choice {
	hash := fnv.New64a()
	fmt.Fprintln(hash, from.node, from.kind, n)
	random := rand.New(rand.NewPCG(c.seed, hash.Sum64()))
	roll := random.Float64()
	for _, o := range c.odds {
		switch {
		case matters:
			roll -= o.commit
		case from.kind == watchMessage:
			roll -= o.watch
		default:
			roll -= o.request
		}
		if roll < 0 {
			return choice{source: from, n: n, fault: o.fault, after: random.IntN(2) == 0, size: random.Float64()}
		}
	}
	return choice{}
}

// end stops the faults, waits for those under way, and returns all that there were.
func (c *choices) end() []choice {
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	c.underWay.Wait()
	return c.made
}
