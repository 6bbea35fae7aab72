package schema

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A job's stream is numbered chunks, a few to a key, and a head. The head is written with each such key, so that is what readers watch.

const (
	// The oldest chunks go a stretch at a time, once there are more stretches than are kept.
	stretchBytes  = 1 << 20
	keptStretches = 4
	// keyBytes and chunkBytes are about what a key and a chunk take beside their data.
	keyBytes   = 200
	chunkBytes = 30
)

// A Chunk is one entry of a stream.
type Chunk struct {
	Number int64 `json:"-"`
	// Writer is the token of the job's attempt that stored it. A number is used again after a restore, or by a later job, but never with the same writer.
	Writer  int64           `json:"-"`
	Step    string          `json:"step,omitempty"`
	Attempt int             `json:"attempt,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
	// Drop, unless it is zero, says that the step or the job starts again. Its chunks from that number on are void.
	Drop int64 `json:"drop,omitempty"`
}

// Size is about what it takes in etcd.
func (c *Chunk) Size() int { return chunkBytes + len(c.Step) + len(c.Data) }

// A StreamHead is the value of the head.
type StreamHead struct {
	Last int64 `json:"last"`
	// Marks has the last number of each whole stretch that is kept, and Since the bytes after those.
	Marks []int64 `json:"marks,omitempty"`
	Since int     `json:"since,omitempty"`
	// Open has the first number of each attempt that has written chunks and has not succeeded, by its run and its step.
	Open map[string]int64 `json:"open,omitempty"`
}

// Size is about what the stream takes in etcd.
func (h *StreamHead) Size() int {
	if h == nil {
		return 0
	}
	return len(h.Marks)*stretchBytes + h.Since
}

// An Append is chunks, and the head after them.
type Append struct {
	Chunks []Chunk
	Head   StreamHead

	trimTo int64
}

// Append returns the next write. Some of the chunks may have been written before, which readers pass over.
func (h StreamHead) Append(chunks []Chunk) Append {
	a := Append{Chunks: chunks}
	h.Open = maps.Clone(h.Open)
	h.Last = chunks[len(chunks)-1].Number
	h.Since += keyBytes
	for i := range chunks {
		h.Since += chunks[i].Size()
	}
	if h.Since >= stretchBytes {
		h.Since = 0
		h.Marks = append(slices.Clip(h.Marks), h.Last)
	}
	if len(h.Marks) > keptStretches {
		a.trimTo = h.Marks[0]
		h.Marks = h.Marks[1:]
	}
	a.Head = h
	return a
}

// storedChunks is the value of a key, whose name is its last number.
type storedChunks struct {
	First  int64   `json:"first"`
	Writer int64   `json:"writer"`
	Chunks []Chunk `json:"chunks,omitempty"`
	// Encrypted takes the place of those.
	Encrypted string `json:"encrypted,omitempty"`
}

func (q Queue) chunksKey(id string, last int64) string {
	return q.partKey(id, fmt.Sprintf("%s%020d", chunksDir, last))
}

// chunksFrom is the key that has a chunk, and all later ones.
func (q Queue) chunksFrom(id string, number int64) kv.Span {
	return kv.Span{Key: q.chunksKey(id, number), End: q.dirSpan(id, chunksDir).End}
}

// SaveChunks is the write of an append.
func (a Attempt) SaveChunks(s *payload.Sealer, tenant string, next Append) kv.Write {
	q := a.Session.queue
	stored := storedChunks{First: next.Chunks[0].Number, Writer: a.Token, Chunks: next.Chunks}
	plain := string(kv.Encode("", next.Chunks, nil).Value)
	if sealed := s.Text(tenant, plain); sealed != plain {
		stored.Chunks = nil
		stored.Encrypted = sealed
	}
	w := a.fenced("write to the stream of job")
	w.Ops = []kv.Op{kv.Encode(q.chunksKey(a.JobID, next.Head.Last), stored, nil), kv.Encode(q.partKey(a.JobID, streamPart), next.Head, nil)}
	if next.trimTo != 0 {
		w.Ops = append(w.Ops, kv.DeleteSpan(kv.Span{Key: q.chunksKey(a.JobID, 0), End: q.chunksKey(a.JobID, next.trimTo+1)}))
	}
	return w
}

// A Tail is what a follower reads of a job, at one revision.
type Tail struct {
	// Job has no state if there is none.
	Job Job
	// Progress is as it is stored, and ProgressRevision tells it from any other.
	Progress         json.RawMessage
	ProgressRevision int64
	// Last is the number of the stream's last chunk.
	Last int64
	// More says that there are more chunks than it has read. Restarts says that another run may be about to take the job's id.
	More, Restarts bool

	keys []kv.Entry
}

// keysPerRead bounds a read of a stream.
const keysPerRead = 32

// ReadTail reads the first chunks after a number.
func (q Queue) ReadTail(ctx context.Context, reader *kv.Reader, id string, after int64) (Tail, error) {
	single := func(key string) kv.Span { return kv.Span{Key: key} }
	pages, err := reader.FirstPages(ctx, keysPerRead,
		q.JobSpan(id),
		single(q.partKey(id, progressPart)),
		single(q.partKey(id, streamPart)),
		single(q.startKey(id)),
		q.chunksFrom(id, after))
	if err != nil {
		return Tail{}, err
	}
	head, _, _ := kv.Decode[StreamHead](pages[2].First())
	t := Tail{Progress: pages[1].First().Value, ProgressRevision: pages[1].First().Modified, Last: head.Last, More: pages[4].More, keys: pages[4].Entries}
	err = t.Job.Decode(id, pages[0].First())
	t.Restarts = pages[3].First().Exists() && !t.Job.OwesUndos()
	return t, err
}

// Tail is [Queue.ReadTail], for all the chunks after a number.
func (a *Archived) Tail(after int64) Tail {
	q := a.queue
	t := Tail{Job: a.Job, Progress: a.Progress, keys: within(a.parts, q.chunksFrom(a.ID, after))}
	if a.Progress != nil {
		t.ProgressRevision = a.Revision
	}
	if a.Stream != nil {
		t.Last = a.Stream.Last
	}
	return t
}

// Continues reports whether the stream still has the chunk after which it was read, as a follower got that from a writer. It is true if there is no
// telling: for a writer of zero, and for a chunk that is no longer kept.
func (t *Tail) Continues(after, writer int64) bool {
	if after > t.Last {
		return false
	}
	if writer == 0 || len(t.keys) == 0 {
		return true
	}
	stored, _, err := kv.Decode[storedChunks](t.keys[0])
	return err != nil || stored.First > after || stored.Writer == writer
}

// Chunks opens those that it has after a number. It leaves out a key that is corrupt.
func (t *Tail) Chunks(o *payload.Opener, after int64) (chunks []Chunk) {
	for _, e := range t.keys {
		stored, _, _ := kv.Decode[storedChunks](e)
		if stored.Encrypted != "" {
			stored.Chunks, _, _ = lossless.Decode[[]Chunk](o.Value([]byte(stored.Encrypted))) // the opener has the error
		}
		for i, c := range stored.Chunks {
			c.Number = stored.First + int64(i)
			c.Writer = stored.Writer
			if c.Number > after {
				chunks = append(chunks, c)
				after = c.Number
			}
		}
	}
	return chunks
}

// WaitForTail is the wait that calls done when [Queue.ReadTail] may find something new.
func (q Queue) WaitForTail(id string, withChunks bool, done func() (bool, error)) kv.KeyWait {
	parts := kv.Prefix(q.parts)
	isGone := func(e kv.Entry) bool { return !e.Exists() }
	wait := q.WaitForOutcome(id, done)
	wait.Also = []kv.KeyWait{
		{Key: q.partKey(id, progressPart), Within: parts},
		{Key: q.startKey(id), Within: kv.Prefix(q.prefix + startsDir), Matters: isGone},
	}
	if withChunks {
		wait.Also = append(wait.Also, kv.KeyWait{Key: q.partKey(id, streamPart), Within: parts})
	}
	return wait
}
