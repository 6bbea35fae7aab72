package webhook

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/rpc"
)

// What a shelf holds at most, and for how long.
const (
	shelfFetches = 64
	shelfBytes   = 8 << 20
	shelfLife    = time.Second
)

// A shelf holds a process's latest fetches, so that the webhooks of one topic read an
// event from etcd once between them.
type shelf struct {
	mu      sync.Mutex
	fetches []*fetched // oldest first
}

// A source is one incarnation of a topic's log, seen through one filter.
type source struct {
	topic  string
	head   int64 // the create revision of its head
	types  patterns
	latest batch
}

// A fetched is the result of [TopicRef.fetch]. Nobody changes its messages.
type fetched struct {
	source
	from, to int64
	began    time.Time
	done     chan struct{}

	messages []message
	trimmed  int64
	size     int
}

// fetch is [TopicRef.fetch], unless another sender has just done that or is at it.
func (s *shelf) fetch(ctx context.Context, r *Registry, src source, from, to int64) ([]message, int64, error) {
	for {
		f, own := s.find(src, from, to)
		if own {
			messages, trimmed, err := r.Topic(src.topic).fetch(ctx, from, to, src.types, src.latest)
			s.fill(f, messages, trimmed)
			return messages, trimmed, err
		}
		select {
		case <-f.done:
		case <-ctx.Done():
			return nil, 0, rpc.Ended(ctx)
		}
		if last := min(to, f.to); from <= last {
			return f.messages[from-f.from : last-f.from+1], f.trimmed, nil
		}
	}
}

// find returns a fetch that may have the first number, or else a new one for the
// caller to make.
func (s *shelf) find(src source, from, to int64) (_ *fetched, own bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.fetches = slices.DeleteFunc(s.fetches, func(f *fetched) bool { return now.Sub(f.began) > shelfLife })
	for _, f := range s.fetches {
		if f.from <= from && from <= f.to && f.topic == src.topic && f.head == src.head && slices.Equal(f.types, src.types) {
			return f, false
		}
	}
	f := &fetched{source: src, from: from, to: min(to, from+fetchEvents-1), began: now, done: make(chan struct{})}
	s.fetches = append(s.fetches, f)
	return f, true
}

// fill ends a fetch. One that failed has no messages.
func (s *shelf) fill(f *fetched, messages []message, trimmed int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.messages, f.trimmed, f.to = messages, trimmed, f.from+int64(len(messages))-1
	for _, m := range messages {
		f.size += len(m.payload)
	}
	close(f.done)
	size := 0
	for i, kept := range slices.Backward(s.fetches) {
		if size += kept.size; size > shelfBytes || len(s.fetches)-i > shelfFetches {
			s.fetches = slices.Delete(s.fetches, 0, i+1)
			return
		}
	}
}
