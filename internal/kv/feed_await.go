package kv

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// manyWaits is how many waits within one span share a watch on all of it. Fewer have one each on their own key,
// since they would otherwise be sent every change of the span.
const manyWaits = 16

// A KeyWait describes a wait for one key, of many in a span.
type KeyWait struct {
	Key    string
	Within Span
	// Matters says whether a change of the key could end the wait. Nil is for every change.
	Matters func(Entry) bool
	// Also is more keys to watch. Their Done is not used.
	Also []KeyWait
	// Done is called at first, and after each change that matters or may have been missed.
	Done func() (bool, error)
}

// keyWaits is the waits that are under way.
type keyWaits struct {
	mu      sync.Mutex
	count   map[Span]int        // by [KeyWait.Within]
	watches map[Span]*waitWatch // by what they watch
}

// A waitWatch is a feed, and the waits that it serves.
type waitWatch struct {
	feed  *Feed
	stop  func()
	waits map[string][]*keyWaiter // by key
}

type keyWaiter struct {
	KeyWait
	changed wake.Signal
}

// AwaitKey returns once Done reports true, or fails with an error that is not [Transient].
func (fs *Feeds) AwaitKey(ctx context.Context, wait KeyWait) error {
	if !fs.waits.isWatched(wait.Within) { // a watch costs more than a read
		if ok, err := RetryTransient(ctx, fs.conn.process.Log, wait.Done); ok || err != nil {
			return err
		}
	}
	w := &keyWaiter{KeyWait: wait, changed: wake.New()}
	feed, leave := fs.joinWatch(w)
	defer leave()
	for _, other := range wait.Also {
		_, leave := fs.joinWatch(&keyWaiter{KeyWait: other, changed: w.changed})
		defer leave()
	}
	for {
		if ok, err := RetryTransient(ctx, fs.conn.process.Log, w.Done); ok || err != nil {
			return err
		}
		select {
		case <-w.changed:
		case <-feed.Done():
			return feed.Wait(ctx, math.MaxInt64) // this says why it has ended
		case <-ctx.Done():
			return rpc.Ended(ctx)
		}
	}
}

func (all *keyWaits) isWatched(span Span) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.watches[span] != nil
}

// joinWatch has the waiter told of every change from now on. The last to leave a watch stops it.
func (fs *Feeds) joinWatch(w *keyWaiter) (_ *Feed, leave func()) {
	all := &fs.waits
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.count == nil {
		all.count = map[Span]int{}
		all.watches = map[Span]*waitWatch{}
	}
	all.count[w.Within]++
	span := Span{Key: w.Key}
	if all.count[w.Within] >= manyWaits || all.watches[w.Within] != nil {
		span = w.Within
	}
	watch := all.watches[span]
	if watch == nil {
		watch = &waitWatch{waits: map[string][]*keyWaiter{}}
		watch.feed = fs.Feed(span, func(u Update) { all.notify(watch, u) })
		watch.feed.changesOnly = true
		watch.stop = watch.feed.Start()
		all.watches[span] = watch
	}
	watch.waits[w.Key] = append(watch.waits[w.Key], w)
	return watch.feed, func() {
		last := all.remove(span, w)
		if last {
			watch.stop()
		}
	}
}

func (all *keyWaits) remove(span Span, w *keyWaiter) (last bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.count[w.Within]--
	if all.count[w.Within] == 0 {
		delete(all.count, w.Within)
	}
	waits := all.watches[span].waits
	waits[w.Key] = slices.DeleteFunc(waits[w.Key], func(other *keyWaiter) bool { return other == w })
	if len(waits[w.Key]) == 0 {
		delete(waits, w.Key)
	}
	if len(waits) == 0 {
		delete(all.watches, span)
	}
	return len(waits) == 0
}

func (all *keyWaits) notify(watch *waitWatch, u Update) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if u.Reset {
		for _, waiters := range watch.waits {
			for _, w := range waiters {
				w.changed.Raise()
			}
		}
	}
	for _, e := range u.Entries {
		for _, w := range watch.waits[e.Key] {
			if w.Matters == nil || w.Matters(e) {
				w.changed.Raise()
			}
		}
	}
}
