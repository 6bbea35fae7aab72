package kv

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// Feeds makes feeds, and owns the gRPC streams of their watches. It is safe for concurrent use.
type Feeds struct {
	conn    *conn
	reader  *Reader
	streams streamPool
	waits   keyWaits
}

// An Update is a page of a listing, or whole revisions' worth of changes.
type Update struct {
	Reset    bool // a listing begins: forget everything
	Size     int  // with Reset, how many keys it will have
	Entries  []Entry
	Revision int64 // what is known is now exact at this revision; zero until a listing ends
}

// A Feed follows a span: one listing, then one watch. It resumes after a broken
// watch, and lists again if the history that it needs is gone.
type Feed struct {
	feeds *Feeds
	conn  *conn
	span  Span
	apply func(Update)
	done  chan struct{}
	quiet chan quietPeriod // see [Feed.checkQuiet]
	// changesOnly has each listing be empty, for a consumer that reads what it needs by itself.
	changesOnly bool

	// Only Run uses these.
	keys      int64 // in the span, as of what was applied
	listWhole bool  // a compaction has overtaken a listing by pages

	mu              sync.Mutex
	revision        int64
	size            int64         // how many keys the span had at that revision
	listed          moment        // when the last listing began; only Run writes it
	moved           chan struct{} // closed when revision or err changes; nil if nobody waits
	err             error         // why Run returned
	watch           *watch
	asked           int64     // the revision for which progress was last requested
	askedAt         time.Time // when that was
	unansweredSince time.Time // since when a request has gone unanswered
	checking        bool      // a read is standing in for the answer
	checkedAt       time.Time // when the last did
}

// Feed returns a feed that calls apply, one call at a time, while it runs.
func (fs *Feeds) Feed(span Span, apply func(Update)) *Feed {
	return &Feed{feeds: fs, conn: fs.conn, span: span, apply: apply, done: make(chan struct{}), quiet: make(chan quietPeriod, 1)}
}

// Run follows the span until ctx ends. It fails only if the store is closed or
// etcd denies the span.
func (f *Feed) Run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = err
		if err == nil {
			f.err = fmt.Errorf("the mirror is %w", rpc.ErrClosed)
		}
		f.notifyWaiters()
		close(f.done)
	}()
	if err := f.conn.process.Err(); err != nil {
		return err
	}
	defer context.AfterFunc(f.conn.process.Context(), cancel)()

	var retries backoff.Loop
	var at int64     // the revision up to which changes have been applied
	var failures int // since it last got further
	for {
		reached, err := f.follow(ctx, at, rpc.TryTimeout(f.conn.process.Timeout, failures))
		if reached > at {
			failures = 0
			retries.Reset()
		}
		at = reached
		switch {
		case ctx.Err() != nil:
			return f.conn.process.Err()
		case errors.Is(err, rpctypes.ErrCompacted):
			at = 0
		case rpc.Refused(err):
			return err
		}
		f.conn.process.Log.Debug("watch broke", zap.String("key", f.span.Key), zap.Int64("revision", reached), zap.Error(err))
		failures++
		retries.Wait(ctx)
	}
}

// Done is closed when Run has returned, which it may do once. [Feed.Wait] says why.
func (f *Feed) Done() <-chan struct{} { return f.done }

// Start runs the feed until stop is called, which waits for it.
func (f *Feed) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(ctx) }) // Wait reports the error
	return func() {
		cancel()
		running.Wait()
	}
}

// follow watches from the revision after at, or lists if at is zero, and returns
// how far it got.
func (f *Feed) follow(ctx context.Context, at int64, timeout time.Duration) (int64, error) {
	from := int64(0)
	if at != 0 {
		from = at + 1
	}
	// The watch opens before the listing. One that starts in the past is served
	// by a loop that etcd runs only every 100 ms.
	w, err := f.feeds.openWatch(ctx, f.span, from, timeout)
	if err != nil {
		return at, err
	}
	defer w.close()
	if at == 0 {
		at, err = f.list(ctx)
	} else {
		err = f.checkHistory(ctx)
	}
	if err != nil {
		return at, err
	}
	defer f.advance(nil, 0)
	for {
		f.advance(w, at)
		changes, revision, err := f.next(w, at)
		if err != nil {
			return at, err
		}
		changes = slices.DeleteFunc(changes, func(e Entry) bool { return e.Modified <= at })
		if len(changes) > 0 {
			f.keys += growth(changes)
			f.apply(Update{Entries: changes, Revision: revision})
		}
		at = max(at, revision)
		f.conn.observeRevision(moment{restores: f.listed.restores}, at)
	}
}

// next waits until a feed that has got to revision at can move on, and returns the changes
// and the revision.
func (f *Feed) next(w *watch, at int64) ([]Entry, int64, error) {
	select {
	case reply := <-w.replies:
		return w.decode(reply)
	case period := <-f.quiet:
		if period.watch == w && period.from == at {
			at = period.to
		}
		return nil, at, nil
	case <-w.ctx.Done():
		return nil, 0, context.Cause(w.ctx)
	}
}

// growth is how many more keys there are after the changes.
func growth(changes []Entry) (keys int64) {
	for _, e := range changes {
		if !e.Exists() {
			keys--
		} else if e.Created == e.Modified {
			keys++
		}
	}
	return keys
}

// listing reads the span at one revision. If compactions come faster than pages can be
// read, it uses a single read, which none can overtake.
func (f *Feed) listing(ctx context.Context) iter.Seq2[Page, error] {
	if f.changesOnly {
		now, err := f.feeds.reader.Now(ctx)
		return func(yield func(Page, error) bool) { yield(Page{Revision: now}, err) }
	}
	if !f.listWhole {
		return f.feeds.reader.Snapshot(ctx, f.span)
	}
	return func(yield func(Page, error) bool) { yield(f.feeds.reader.Page(ctx, f.span, 0, 0)) }
}

// checkHistory detects a restore from a snapshot, of which a watch says nothing.
func (f *Feed) checkHistory(ctx context.Context) error {
	_, err := f.feeds.reader.Now(ctx)
	if err == nil && f.conn.restoredSince(f.listed) {
		return rpctypes.ErrCompacted
	}
	return err
}

func (f *Feed) list(ctx context.Context) (int64, error) {
	update := Update{Reset: true}
	began := f.conn.moment()
	for page, err := range f.listing(ctx) {
		if err != nil {
			f.listWhole = errors.Is(err, rpctypes.ErrCompacted)
			return 0, err
		}
		if update.Reset {
			f.keys = page.Count
		}
		update.Entries = page.Entries
		update.Size = int(page.Count)
		if !page.More {
			update.Revision = page.Revision
		}
		f.apply(update)
		update.Reset = false
	}
	if f.conn.restoredSince(began) {
		return 0, rpctypes.ErrCompacted
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listed = began
	f.revision = 0
	f.asked = 0
	return update.Revision, nil
}

// advance records the current watch and, if there is one, its revision.
func (f *Feed) advance(w *watch, revision int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watch = w
	f.unansweredSince = time.Time{}
	if w != nil && revision != f.revision {
		f.revision = revision
		f.size = f.keys
		f.notifyWaiters()
	}
}

func (f *Feed) notifyWaiters() {
	if f.moved != nil {
		close(f.moved)
		f.moved = nil
	}
}

// Revision is the revision at which what was applied is exact, or zero before
// the first listing has ended.
func (f *Feed) Revision() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.revision
}
