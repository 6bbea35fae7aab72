package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/rpc"
)

// A watch has a gRPC stream to itself. etcd drops a progress request while any
// watcher on the stream lags, and a stream that is not read pushes back on the
// server instead of filling a buffer here.
type watch struct {
	stream pb.Watch_WatchClient
	close  context.CancelFunc
}

// openWatch watches span from a revision or, for zero, from now. The watch fails
// if its member loses its leader.
func (db *DB) openWatch(ctx context.Context, span Span, from int64, patience time.Duration) (*watch, error) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	deadline := time.AfterFunc(patience, cancel)
	defer deadline.Stop()
	stream, err := db.watch.Watch(ctx, rpc.Options()...)
	w := &watch{stream, cancel}
	if err == nil {
		// An error from Send says only that Recv has the real one.
		_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
			CreateRequest: &pb.WatchCreateRequest{Key: []byte(span.Key), RangeEnd: []byte(span.End), StartRevision: from},
		}})
		_, _, err = w.next()
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("watch %q: %w", span.Key, rpctypes.Error(err))
	}
	return w, nil
}

// next returns changes, perhaps none, and the revision up to which all have been
// returned.
func (w *watch) next() ([]Entry, int64, error) {
	reply, err := w.stream.Recv()
	switch {
	case err != nil:
		return nil, 0, rpctypes.Error(err)
	case reply.GetCompactRevision() != 0:
		return nil, 0, rpctypes.ErrCompacted
	case strings.Contains(reply.GetCancelReason(), rpctypes.ErrPermissionDenied.Error()):
		return nil, 0, rpctypes.ErrPermissionDenied
	case reply.GetCanceled():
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
	// A broken stream is reported to the reader.
	_ = w.stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
}

// nextChange finds in etcd's history the first change to key after revision.
func (db *DB) nextChange(ctx context.Context, key string, revision int64) (Entry, error) {
	return rpc.Do(ctx, db.cfg.Timeout, func(ctx context.Context) (Entry, error) {
		w, err := db.openWatch(ctx, Span{Key: key}, revision+1, db.cfg.Timeout)
		if err != nil {
			return Entry{}, err
		}
		defer w.close()
		for {
			changes, _, err := w.next()
			if err != nil {
				return Entry{}, err
			}
			if len(changes) > 0 {
				return changes[0], nil
			}
		}
	})
}
