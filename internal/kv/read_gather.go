package kv

import (
	"context"
	"sync"

	"github.com/tenure/tenure/internal/kv/rpc"
)

// A gatherer lets the reads that come while one is out share the next request.
type gatherer struct {
	turn chan struct{} // holds a value while a request is out

	mu   sync.Mutex
	next *gathering // that has not been sent, and has room
}

// A gathering is the reads of one request. The first of its callers sends it.
type gathering struct {
	spans    []Span
	done     chan struct{}
	found    [][]Entry
	revision int64
	err      error
}

// Gathered returns a reader whose calls of [Reader.Read] share requests. That is far cheaper for many small
// reads. But a call can wait for another's, and so take longer than the store's timeout to fail.
func (r *Reader) Gathered() *Reader { return r.gathered }

func newReader(c *conn) *Reader {
	r := &Reader{conn: c, gathered: &Reader{conn: c, gatherer: &gatherer{turn: make(chan struct{}, 1)}}}
	r.gathered.gathered = r.gathered
	return r
}

func (r *Reader) readGathered(ctx context.Context, spans []Span) ([][]Entry, int64, error) {
	g, at := r.gatherer.join(spans)
	if at == 0 {
		r.send(ctx, g)
	}
	select {
	case <-g.done:
	case <-ctx.Done():
		return nil, 0, rpc.Ended(ctx)
	}
	switch {
	case g.err == nil:
		return g.found[at : at+len(spans)], g.revision, nil
	case at == 0:
		return nil, 0, g.err
	}
	return r.readSpans(ctx, 0, spans) // the error may be the sender's own
}

// join adds spans to a gathering, and returns their place in it.
func (gr *gatherer) join(spans []Span) (_ *gathering, at int) {
	gr.mu.Lock()
	defer gr.mu.Unlock()
	if gr.next == nil || len(gr.next.spans)+len(spans) > stockTxnOps {
		gr.next = &gathering{done: make(chan struct{})}
	}
	at = len(gr.next.spans)
	gr.next.spans = append(gr.next.spans, spans...)
	return gr.next, at
}

// send waits for its turn. The request then goes after every one of its calls has begun, so each is linearizable.
func (r *Reader) send(ctx context.Context, g *gathering) {
	defer close(g.done)
	gr := r.gatherer
	select {
	case gr.turn <- struct{}{}:
		defer func() { <-gr.turn }()
	case <-ctx.Done():
	}
	gr.mu.Lock()
	if gr.next == g {
		gr.next = nil
	}
	gr.mu.Unlock()
	g.found, g.revision, g.err = r.readSpans(ctx, 0, g.spans)
}
