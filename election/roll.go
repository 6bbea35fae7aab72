package election

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/process"
	"github.com/tenure/tenure/internal/rpc"
)

// A candidate is one key of an election.
type candidate struct {
	key   string
	node  string
	token int64
}

// A queue is the candidates of one election, the leader first.
type queue []candidate

func (q queue) with(e kv.Entry) queue {
	q = slices.DeleteFunc(slices.Clone(q), func(c candidate) bool { return c.key == e.Key })
	if e.Exists() {
		q = append(q, candidate{e.Key, string(e.Value), e.Created})
		slices.SortStableFunc(q, func(a, b candidate) int { return cmp.Compare(a.token, b.token) })
	}
	return q
}

func prefixOf(key string) string { return key[:strings.LastIndexByte(key, '/')+1] }

// A roll mirrors every election under one root, so that a store needs one watch
// however many it takes part in.
type roll struct {
	feed  *kv.Feed
	stop  func()
	users int // guarded by the registry's mutex

	mu        sync.Mutex
	revision  int64
	queues    map[string]queue
	listeners map[string][]*listener // by election prefix, or "" for all
}

// A listener is told of an election's queue, under the roll's mutex.
type listener func(prefix string, q queue, revision int64)

// apply tells listeners only after whole revisions. A waiter whose key went
// together with its leader's therefore never sees itself in front.
func (r *roll) apply(changes []kv.Entry, revision int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revision = revision
	for _, e := range changes {
		prefix := prefixOf(e.Key)
		if r.queues[prefix] = r.queues[prefix].with(e); len(r.queues[prefix]) == 0 {
			delete(r.queues, prefix)
		}
	}
	for _, e := range changes {
		prefix := prefixOf(e.Key)
		for _, l := range slices.Concat(r.listeners[prefix], r.listeners[""]) {
			(*l)(prefix, r.queues[prefix], revision)
		}
	}
}

// listen calls l now, and after each change until stop is called.
func (r *roll) listen(prefix string, l listener) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners[prefix] = append(r.listeners[prefix], &l)
	l(prefix, r.queues[prefix], r.revision)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.listeners[prefix] = slices.DeleteFunc(r.listeners[prefix], func(other *listener) bool { return other == &l })
		if len(r.listeners[prefix]) == 0 {
			delete(r.listeners, prefix)
		}
	}
}

func (r *roll) queue(prefix string) queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queues[prefix]
}

// A registry is what the elections of one store share.
type registry struct {
	mu    sync.Mutex
	rolls map[string]*roll         // by root, while in use
	turns map[string]chan struct{} // by prefix, while this store may have a key there
}

// openRoll returns the roll of a root, which runs until its last user has
// called release.
func openRoll(db *kv.DB, root string) (_ *roll, release func()) {
	reg := process.Local[registry](db.Process())
	reg.mu.Lock()
	defer reg.mu.Unlock()
	r := reg.rolls[root]
	if r == nil {
		r = &roll{queues: map[string]queue{}, listeners: map[string][]*listener{}}
		r.feed = db.Feeds().Mirror(kv.Prefix(root), r.apply)
		r.stop = r.feed.Start()
		if reg.rolls == nil {
			reg.rolls = map[string]*roll{}
		}
		reg.rolls[root] = r
	}
	r.users++
	return r, func() {
		reg.mu.Lock()
		defer reg.mu.Unlock()
		if r.users--; r.users == 0 {
			delete(reg.rolls, root)
			r.stop()
		}
	}
}

// takeTurn admits one campaign of this store to the election at a time. Two
// could share a lease, and so a key, and would then both win.
func (e *Election) takeTurn(ctx context.Context, wait bool) (release func(), err error) {
	reg := process.Local[registry](e.db().Process())
	for {
		reg.mu.Lock()
		turn, taken := reg.turns[e.prefix]
		if !taken {
			if turn = make(chan struct{}); reg.turns == nil {
				reg.turns = map[string]chan struct{}{}
			}
			reg.turns[e.prefix] = turn
		}
		reg.mu.Unlock()
		switch {
		case !taken:
			return func() {
				reg.mu.Lock()
				defer reg.mu.Unlock()
				delete(reg.turns, e.prefix)
				close(turn)
			}, nil
		case !wait:
			return nil, ErrHeld
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, rpc.Ended(ctx)
		}
	}
}
