package handler

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	// maxUnsaved is the bytes of chunks at which a writer saves them itself, and so waits for etcd.
	maxUnsaved = 256 << 10
	// maxOpen bounds the attempts that a stream's head remembers.
	maxOpen = 256
)

// A Stream is the writing end of a job's. It is safe for concurrent use.
type Stream struct {
	// Written, unless it is nil, is called when there is a chunk to save.
	Written func()

	mu      sync.Mutex
	head    schema.StreamHead // as it is saved, but for what is open
	unsaved []schema.Chunk
	bytes   int           // of those
	turn    chan struct{} // holds a value during a save
}

// A Source is one attempt at a step, or at a job that has no steps.
type Source struct {
	// Key is the same for all its attempts, and for no other step of the stream.
	Key     string
	Step    string
	Attempt int
}

// Resume goes on from a stored head, which can be nil.
func (s *Stream) Resume(head *schema.StreamHead) {
	if head != nil {
		s.head = *head
		s.head.Open = maps.Clone(head.Open)
	}
}

// Head returns nil if the job has never had a chunk.
func (s *Stream) Head() *schema.StreamHead {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.head.Last == 0 {
		return nil
	}
	return new(s.head)
}

// Begin tells readers to drop the chunks of the source's last attempt, if that had any. earlier is the first number of one that has
// succeeded, and that a retry repeats; or zero.
func (s *Stream) Begin(source Source, earlier int64) {
	s.mu.Lock()
	from := max(s.head.Open[source.Key], earlier)
	if from != 0 {
		delete(s.head.Open, source.Key)
		s.add(source, schema.Chunk{Drop: from})
	}
	s.mu.Unlock()
	if from != 0 && s.Written != nil {
		s.Written()
	}
}

// add gives a chunk its number. The caller holds the mutex.
func (s *Stream) add(source Source, c schema.Chunk) int64 {
	c.Number = s.head.Last + int64(len(s.unsaved)) + 1
	c.Step = source.Step
	c.Attempt = source.Attempt
	s.unsaved = append(s.unsaved, c)
	s.bytes += c.Size()
	return c.Number
}

// open notes the first chunk of an attempt. The caller holds the mutex.
func (s *Stream) open(source Source, number int64) {
	if s.head.Open[source.Key] != 0 {
		return
	}
	if s.head.Open == nil {
		s.head.Open = map[string]int64{}
	}
	if len(s.head.Open) >= maxOpen {
		oldest := slices.Min(slices.Collect(maps.Values(s.head.Open)))
		maps.DeleteFunc(s.head.Open, func(_ string, first int64) bool { return first == oldest })
	}
	s.head.Open[source.Key] = number
}

// First is the number of the source's first chunk, or zero.
func (s *Stream) First(source Source) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head.Open[source.Key]
}

// End notes that the source's success has been recorded.
func (s *Stream) End(source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.head.Open, source.Key)
}

// Forget is [Stream.End] for each source whose key is that of no step which could be attempted again.
func (s *Stream) Forget(isOver func(key string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.head.Open, func(key string, _ int64) bool { return isOver(key) })
}

// Emit adds a chunk to the call's stream.
func (c *Call) Emit(ctx context.Context, source Source, data json.RawMessage) error {
	s := &c.Stream
	for ctx.Err() == nil {
		s.mu.Lock()
		hasRoom := s.bytes < maxUnsaved
		if hasRoom {
			s.open(source, s.add(source, schema.Chunk{Data: data}))
		}
		s.mu.Unlock()
		if hasRoom && s.Written != nil {
			s.Written()
		}
		if hasRoom {
			return nil
		}
		if err := c.FlushStream(ctx); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// FlushStream saves the chunks so far. Those that it fails to save are part of the next save.
func (c *Call) FlushStream(ctx context.Context) error {
	s := &c.Stream
	turn := s.turnIfUnsaved()
	if turn == nil {
		return nil
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	next, hasAny := s.next()
	if !hasAny {
		return nil
	}
	err := c.Committer.SaveChunks(ctx, next)
	if err == nil {
		s.saved(next)
	}
	return err
}

func (s *Stream) turnIfUnsaved() chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsaved) == 0 {
		return nil
	}
	if s.turn == nil {
		s.turn = make(chan struct{}, 1)
	}
	return s.turn
}

func (s *Stream) next() (_ schema.Append, hasAny bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsaved) == 0 {
		return schema.Append{}, false
	}
	return s.head.Append(slices.Clone(s.unsaved)), true
}

func (s *Stream) saved(done schema.Append) {
	s.mu.Lock()
	defer s.mu.Unlock()
	done.Head.Open = s.head.Open
	s.head = done.Head
	s.unsaved = slices.Delete(s.unsaved, 0, len(done.Chunks))
	for i := range done.Chunks {
		s.bytes -= done.Chunks[i].Size()
	}
}

// Source is that of the call's own chunks, for a job that has no steps.
func (c *Call) Source() Source { return Source{Attempt: c.Number} }
