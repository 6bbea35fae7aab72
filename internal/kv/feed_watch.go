package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/internal/kv/rpc"
)

// What a watch on a shared stream may have unread. Past that it fails, so that it does not
// delay the others, and its feed resumes from where it had got.
const (
	maxUnreadReplies = 256
	maxUnreadBytes   = 16 << 20
)

var (
	errWatchSilent = errors.New("etcd did not answer on the watch's stream")
	errWatchBehind = errors.New("the watch was read too slowly")
)

// A watch is the changes to one span, in the order of their revisions.
type watch struct {
	stream        *watchStream
	resumed       bool            // it starts from a given revision
	ctx           context.Context // its cause is why the watch ended
	fail          context.CancelCauseFunc
	stopAfterFunc func() bool

	replies       chan *pb.WatchResponse
	unreadBytes   atomic.Int64
	wantsProgress atomic.Bool

	// Under the stream's mutex.
	id        int64
	createdAt int64 // etcd's revision then
}

// openWatch watches span from a revision or, for zero, from now. The watch fails
// if its member loses its leader.
func (fs *Feeds) openWatch(ctx context.Context, span Span, from int64, timeout time.Duration) (*watch, error) {
	stream, err := fs.joinStream()
	if err != nil {
		return nil, err
	}
	room := 1
	if stream.shared {
		room = maxUnreadReplies
	}
	w := &watch{stream: stream, resumed: from != 0, replies: make(chan *pb.WatchResponse, room)}
	if err := w.open(ctx, span, from, timeout); err != nil {
		return nil, err
	}
	return w, nil
}

// open has etcd create the watch, which then lasts until ctx ends. If that fails, the watch is closed.
func (w *watch) open(ctx context.Context, span Span, from int64, timeout time.Duration) error {
	w.ctx, w.fail = context.WithCancelCause(w.stream.ctx)
	w.stopAfterFunc = context.AfterFunc(ctx, func() { w.fail(ctx.Err()) })
	deadline := time.AfterFunc(timeout, w.abandon)
	defer deadline.Stop()

	err := w.stream.create(w, &pb.WatchCreateRequest{Key: []byte(span.Key), RangeEnd: []byte(span.End), StartRevision: from})
	if err == nil {
		_, err = w.next()
	}
	if err != nil {
		w.close()
		return fmt.Errorf("watch %q: %w", span.Key, err)
	}
	return nil
}

// close is for the watch's reader to call, once.
func (w *watch) close() {
	w.stopAfterFunc()
	w.fail(nil)
	w.stream.leave(w)
}

// abandon fails a watch whose endpoint may be frozen.
func (w *watch) abandon() {
	w.stream.retire()
	w.fail(errWatchSilent)
}

// deliver is called by the stream's goroutine.
func (w *watch) deliver(reply *pb.WatchResponse) {
	if !w.stream.shared {
		select {
		case w.replies <- reply:
		case <-w.ctx.Done():
		}
		return
	}
	if w.ctx.Err() != nil {
		return // no reply may follow one that was dropped
	}
	if len(w.replies) == cap(w.replies) || w.unreadBytes.Load() > maxUnreadBytes {
		w.fail(errWatchBehind)
		return
	}
	w.unreadBytes.Add(int64(proto.Size(reply)))
	w.replies <- reply
}

// next waits for a reply, and returns its changes, perhaps none.
func (w *watch) next() ([]Entry, error) {
	select {
	case reply := <-w.replies:
		changes, _, err := w.decode(reply)
		return changes, err
	case <-w.ctx.Done():
		return nil, context.Cause(w.ctx)
	}
}

// decode returns the changes of a reply that was taken from the channel, perhaps none, and
// the revision up to which all have been returned.
func (w *watch) decode(reply *pb.WatchResponse) ([]Entry, int64, error) {
	if w.stream.shared {
		w.unreadBytes.Add(-int64(proto.Size(reply)))
	}
	switch {
	case reply.GetCompactRevision() != 0:
		return nil, 0, rpctypes.ErrCompacted
	case strings.Contains(reply.GetCancelReason(), rpctypes.ErrPermissionDenied.Error()):
		return nil, 0, rpctypes.ErrPermissionDenied
	case reply.GetCanceled():
		w.stream.retire() // its login may have expired
		return nil, 0, errors.New("etcd cancelled the watch: " + reply.GetCancelReason())
	case len(reply.GetEvents()) == 0:
		return nil, reply.GetHeader().GetRevision(), nil
	}
	changes := make([]Entry, len(reply.GetEvents()))
	for i, event := range reply.GetEvents() {
		changes[i] = entryOf(event.GetKv())
	}
	// While a watch catches up, its header is ahead of its events.
	return changes, changes[len(changes)-1].Modified, nil
}

func (w *watch) askProgress() {
	w.wantsProgress.Store(true)
	w.stream.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
}

// nextChange finds in etcd's history the first change to key after revision.
func (fs *Feeds) nextChange(ctx context.Context, key string, revision int64) (Entry, error) {
	return rpc.Do(ctx, fs.conn.process.Timeout, func(ctx context.Context) (Entry, error) {
		w, err := fs.openWatch(ctx, Span{Key: key}, revision+1, fs.conn.process.Timeout)
		if err != nil {
			return Entry{}, err
		}
		defer w.close()
		for {
			changes, err := w.next()
			if err != nil {
				return Entry{}, err
			}
			if len(changes) > 0 {
				return changes[0], nil
			}
		}
	})
}
