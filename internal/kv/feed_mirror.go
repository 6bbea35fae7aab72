package kv

import (
	"context"
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// Mirror returns a feed whose consumer never sees a listing begin again. Each
// listing arrives whole, as the changes that lead to it. The first call has the
// first listing, even if that is empty.
//
// A key that was deleted and created again between two listings arrives as one
// change, with a new Created.
func (fs *Feeds) Mirror(span Span, apply func(changes []Entry, revision int64)) *Feed {
	known := map[string]int64{} // each key's Modified
	var listed map[string]int64 // the same, while a listing is under way
	var changes []Entry
	var since moment
	return fs.Feed(span, func(u Update) {
		if u.Reset {
			listed = map[string]int64{}
			changes = nil
		}
		if u.Reset && fs.conn.restoredSince(since) {
			for key := range known {
				known[key] = 0 // the same revision may now be another write
			}
			since = fs.conn.moment()
		}
		for _, e := range u.Entries {
			switch {
			case listed != nil:
				listed[e.Key] = e.Modified
				if known[e.Key] == e.Modified {
					continue
				}
			case e.Exists():
				known[e.Key] = e.Modified
			default:
				delete(known, e.Key)
			}
			changes = append(changes, e)
		}
		if u.Revision == 0 {
			return
		}
		if listed != nil {
			for key := range known {
				if _, ok := listed[key]; !ok {
					changes = append(changes, Entry{Key: key, Modified: u.Revision})
				}
			}
			known = listed
			listed = nil
		}
		apply(changes, u.Revision)
		changes = nil
	})
}

// Await calls done now, and again after each change to one of the spans, until
// it reports true or fails with an error that is not [Transient].
func (fs *Feeds) Await(ctx context.Context, done func() (bool, error), spans ...Span) error {
	changed := wake.New()
	failed := make(chan error, len(spans))
	var feeds sync.WaitGroup
	defer feeds.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		if ok, err := RetryTransient(ctx, fs.conn.process.Log, done); ok || err != nil {
			return err
		}
		for _, span := range spans {
			feeds.Go(func() {
				if err := fs.Feed(span, func(Update) { changed.Raise() }).Run(ctx); err != nil {
					failed <- err
				}
			})
		}
		spans = nil
		select {
		case <-changed:
		case err := <-failed:
			return err
		case <-ctx.Done():
			return rpc.Ended(ctx)
		}
	}
}
