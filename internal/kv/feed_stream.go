package kv

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv/rpc"
)

// streamPool decides which gRPC stream a new watch goes on.
//
// Normally each watch has its own. A slow reader then pushes back on etcd and delays no
// other watch. With password authentication all watches share one stream, because each
// new stream costs etcd a login of about 100 ms. So do the watches beyond maxOwnStreams.
type streamPool struct {
	own atomic.Int64 // streams that are not shared

	mu      sync.Mutex
	current *watchStream // the stream that takes new watches, if they share
}

// maxOwnStreams bounds the streams that are not shared, each of which costs two goroutines here
// and two in etcd.
const maxOwnStreams = 64

// A watchStream is one gRPC stream, and the goroutine that hands its replies to watches.
type watchStream struct {
	shared bool
	ctx    context.Context // its cause is why the stream ended
	end    context.CancelCauseFunc
	done   chan struct{} // closed when the goroutine has returned
	// creating is held from a request to create a watch until its reply, which does not say
	// which request it answers. It is also held until the stream is connected.
	creating chan struct{}

	sending sync.Mutex
	grpc    pb.Watch_WatchClient

	mu      sync.Mutex
	pending *watch // being created
	watches map[int64]*watch
	users   int
	retired bool // it takes no more watches, and ends with its last
}

// joinStream returns a stream for one more watch. The caller must leave it.
func (fs *Feeds) joinStream() (*watchStream, error) {
	pool := &fs.streams
	pool.mu.Lock()
	defer pool.mu.Unlock()
	shared := fs.conn.passwordAuth || pool.own.Load() >= maxOwnStreams
	if shared && pool.current != nil && pool.current.join() {
		return pool.current, nil
	}
	release, err := fs.conn.process.Hold()
	if err != nil {
		return nil, err
	}
	s := &watchStream{
		shared:   shared,
		done:     make(chan struct{}),
		creating: make(chan struct{}, 1),
		watches:  map[int64]*watch{},
		users:    1,
		retired:  !shared,
	}
	s.ctx, s.end = context.WithCancelCause(clientv3.WithRequireLeader(fs.conn.process.Context()))
	s.creating <- struct{}{}
	if shared {
		pool.current = s
	} else {
		pool.own.Add(1)
	}
	go func() {
		defer release()
		defer close(s.done)
		if !shared {
			defer pool.own.Add(-1)
		}
		s.end(rpctypes.Error(s.run(pb.NewWatchClient(fs.conn.grpc))))
	}()
	return s, nil
}

func (s *watchStream) join() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired || s.ctx.Err() != nil {
		return false
	}
	s.users++
	return true
}

// retire sends new watches to another stream, and so to another endpoint or a new login.
func (s *watchStream) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
}

// leave removes a watch that has ended.
func (s *watchStream) leave(w *watch) {
	s.mu.Lock()
	id := w.id
	created := s.watches[id] == w
	if created {
		delete(s.watches, id)
	}
	s.mu.Unlock()
	s.release(id, created)
}

// release gives up one user's place on the stream, and that user's watch if etcd has created it.
func (s *watchStream) release(id int64, created bool) {
	s.mu.Lock()
	s.users--
	last := s.retired && s.users == 0
	s.mu.Unlock()

	if last {
		s.end(nil)
		<-s.done
	} else if created {
		s.cancel(id)
	}
}

// create asks etcd for a watch. The reply comes to w.
func (s *watchStream) create(w *watch, request *pb.WatchCreateRequest) error {
	select {
	case s.creating <- struct{}{}:
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
	s.mu.Lock()
	s.pending = w
	s.mu.Unlock()
	s.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}})
	return nil
}

func (s *watchStream) cancel(id int64) {
	s.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}})
}

func (s *watchStream) send(request *pb.WatchRequest) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.grpc.Send(request) // an error says only that Recv has the real one
}

func (s *watchStream) run(client pb.WatchClient) (err error) {
	s.grpc, err = client.Watch(s.ctx, rpc.Options()...)
	if err != nil {
		return err
	}
	<-s.creating
	for {
		reply, err := s.grpc.Recv()
		if err != nil {
			return err
		}
		if reply.GetCreated() {
			if err := s.created(reply); err != nil {
				return err
			}
			continue
		}
		for _, w := range s.recipients(reply) {
			w.deliver(reply)
		}
	}
}

// created gives etcd's answer to the watch that is being created.
func (s *watchStream) created(reply *pb.WatchResponse) error {
	s.mu.Lock()
	w := s.pending
	s.pending = nil
	wanted := w != nil && w.ctx.Err() == nil
	if wanted && !reply.GetCanceled() {
		w.id = reply.GetWatchId()
		w.createdAt = reply.GetHeader().GetRevision()
		s.watches[w.id] = w
	}
	s.mu.Unlock()
	if w == nil {
		return errors.New("etcd created a watch that was not asked for")
	}

	<-s.creating
	if wanted {
		w.deliver(reply)
	} else if !reply.GetCanceled() {
		s.cancel(reply.GetWatchId())
	}
	return nil
}

// recipients returns the watches that a reply is for. The answer to a progress request
// names none, and goes to those that asked.
func (s *watchStream) recipients(reply *pb.WatchResponse) (watches []*watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[reply.GetWatchId()]; w != nil {
		return []*watch{w}
	}
	if reply.GetWatchId() != clientv3.InvalidWatchID {
		return nil
	}
	for _, w := range s.watches {
		// An answer to another watch can arrive after the creation of one that it does not cover.
		covered := !s.shared || !w.resumed || reply.GetHeader().GetRevision() > w.createdAt
		if covered && w.wantsProgress.Swap(false) {
			watches = append(watches, w)
		}
	}
	return watches
}
