package kv

import (
	"context"
	"strings"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/wake"
)

// A Tripwire says that a span may have changed. Unlike a [Feed] it has no goroutine, context or buffer,
// so a process can have many thousands.
//
// It never resumes. Whatever breaks its watch trips it, so it misses no change.
type Tripwire struct {
	// Revision is the revision after which every change trips it.
	Revision int64

	stream    *watchStream
	id        int64  // of its watch
	ignored   string // how the keys to ignore go on after the prefix
	prefixLen int
	signal    wake.Signal
	tripped   atomic.Bool
}

// Tripwire watches the keys under a prefix from now on, but for those under prefix+ignored. It raises signal
// when it trips. The caller must close it.
func (fs *Feeds) Tripwire(ctx context.Context, prefix, ignored string, signal wake.Signal) (*Tripwire, error) {
	stream, err := fs.joinStream(true)
	if err != nil {
		return nil, err
	}
	t := &Tripwire{stream: stream, ignored: ignored, prefixLen: len(prefix), signal: signal}
	w := &watch{stream: stream, replies: make(chan *pb.WatchResponse, 1), tripwire: t}
	if err := w.open(ctx, Prefix(prefix), 0, fs.conn.process.Timeout); err != nil {
		return nil, err
	}
	stream.replaceWithTripwire(w)
	w.stopAfterFunc()
	w.fail(nil)
	return t, nil
}

// Tripped reports whether the span may have changed.
func (t *Tripwire) Tripped() bool { return t.tripped.Load() || t.stream.ctx.Err() != nil }

// Close ends its watch. Call it once.
func (t *Tripwire) Close() {
	t.stream.mu.Lock()
	delete(t.stream.tripwires, t.id)
	t.stream.mu.Unlock()
	t.stream.release(t.id, true)
}

// check is called by the stream's goroutine, with each reply to the tripwire's watch.
func (t *Tripwire) check(reply *pb.WatchResponse) {
	changed := reply.GetCanceled() || reply.GetCompactRevision() != 0
	for _, event := range reply.GetEvents() {
		changed = changed || !strings.HasPrefix(string(event.GetKv().GetKey()[t.prefixLen:]), t.ignored)
	}
	if changed {
		t.tripped.Store(true)
		t.signal.Raise()
	}
}

// replaceWithTripwire has the tripwire of a watch that is open take the watch's place on the stream.
func (s *watchStream) replaceWithTripwire(w *watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.tripwire.id = w.id
	w.tripwire.Revision = w.createdAt
	delete(s.watches, w.id)
	s.tripwires[w.id] = w.tripwire
}

// signalTripwires is called once the stream has ended.
func (s *watchStream) signalTripwires() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tripwires {
		t.signal.Raise()
	}
}
