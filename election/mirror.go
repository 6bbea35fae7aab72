package election

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// A candidate is one key of an election.
type candidate struct {
	key   string
	node  string
	token int64
}

// A line is the candidates of one election, the leader first.
type line []candidate

func (q line) with(e kv.Entry) line {
	q = slices.DeleteFunc(slices.Clone(q), func(c candidate) bool { return c.key == e.Key })
	if e.Exists() {
		q = append(q, candidate{key: e.Key, node: string(e.Value), token: e.Created})
		slices.SortStableFunc(q, func(a, b candidate) int { return cmp.Compare(a.token, b.token) })
	}
	return q
}

func prefixOf(key string) string { return key[:strings.LastIndexByte(key, '/')+1] }

// A mirror follows every election under one root, so that a store needs one watch
// however many it takes part in.
type mirror struct {
	feed  *kv.Feed
	stop  func()
	users int // guarded by the registry's mutex

	mu        sync.Mutex
	revision  int64
	lines     map[string]line
	listeners map[string][]*listener // by election prefix, or "" for all
}

// A listener is told of an election's line, under the mirror's mutex.
type listener func(prefix string, q line, revision int64)

// apply tells listeners only after whole revisions. A waiter whose key went
// together with its leader's therefore never sees itself in front.
func (r *mirror) apply(changes []kv.Entry, revision int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revision = revision
	for _, e := range changes {
		prefix := prefixOf(e.Key)
		r.lines[prefix] = r.lines[prefix].with(e)
		if len(r.lines[prefix]) == 0 {
			delete(r.lines, prefix)
		}
	}
	for _, e := range changes {
		prefix := prefixOf(e.Key)
		for _, l := range slices.Concat(r.listeners[prefix], r.listeners[""]) {
			(*l)(prefix, r.lines[prefix], revision)
		}
	}
}

// listen calls l now, and after each change until stop is called.
func (r *mirror) listen(prefix string, l listener) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners[prefix] = append(r.listeners[prefix], &l)
	l(prefix, r.lines[prefix], r.revision)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.listeners[prefix] = slices.DeleteFunc(r.listeners[prefix], func(other *listener) bool { return other == &l })
		if len(r.listeners[prefix]) == 0 {
			delete(r.listeners, prefix)
		}
	}
}

func (r *mirror) line(prefix string) line {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lines[prefix]
}

// A registry is what the elections of one store share.
type registry struct {
	mu        sync.Mutex
	mirrors   map[string]*mirror       // by root, while in use
	campaigns map[string]chan struct{} // by prefix, while this store may have a key there
}

// openMirror returns the mirror of a root, which runs until its last user has
// called release.
func openMirror(db *kv.DB, root string) (_ *mirror, release func()) {
	reg := process.Local[registry](db.Process())
	reg.mu.Lock()
	defer reg.mu.Unlock()
	r := reg.mirrors[root]
	if r == nil {
		r = &mirror{lines: map[string]line{}, listeners: map[string][]*listener{}}
		r.feed = db.Feeds().Mirror(kv.Prefix(root), r.apply)
		r.stop = r.feed.Start()
		if reg.mirrors == nil {
			reg.mirrors = map[string]*mirror{}
		}
		reg.mirrors[root] = r
	}
	r.users++
	return r, func() {
		reg.mu.Lock()
		defer reg.mu.Unlock()
		r.users--
		if r.users == 0 {
			delete(reg.mirrors, root)
			r.stop()
		}
	}
}

// lockCampaign admits one campaign of this store to the election at a time. Two
// could share a lease, and so a key, and would then both win.
func (e *Election) lockCampaign(ctx context.Context, wait bool) (release func(), err error) {
	reg := process.Local[registry](e.db().Process())
	for {
		reg.mu.Lock()
		finished, taken := reg.campaigns[e.prefix]
		if !taken {
			finished = make(chan struct{})
			if reg.campaigns == nil {
				reg.campaigns = map[string]chan struct{}{}
			}
			reg.campaigns[e.prefix] = finished
		}
		reg.mu.Unlock()
		switch {
		case !taken:
			return func() {
				reg.mu.Lock()
				defer reg.mu.Unlock()
				delete(reg.campaigns, e.prefix)
				close(finished)
			}, nil
		case !wait:
			return nil, ErrHeld
		}
		select {
		case <-finished:
		case <-ctx.Done():
			return nil, rpc.Ended(ctx)
		}
	}
}
