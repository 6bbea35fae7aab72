package kv

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// A Reader gets and lists keys. Every read is linearizable, and is repeated on other endpoints
// until the store's timeout. It is safe for concurrent use.
type Reader struct {
	conn     *conn
	gathered *Reader
	gatherer *gatherer // nil unless this is the gathered reader
}

func (s Span) read(revision int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{
		RequestRange: &pb.RangeRequest{Key: []byte(s.Key), RangeEnd: []byte(s.End), Revision: revision},
	}}
}

// readAll sends reads in as few requests as etcd allows, and returns the
// revision of the first.
func (r *Reader) readAll(ctx context.Context, reads []*pb.RequestOp) (replies []*pb.ResponseOp, revision int64, err error) {
	for chunk := range slices.Chunk(reads, stockTxnOps) {
		reply, err := r.conn.sendUntilAnswered(ctx, &pb.TxnRequest{Success: chunk})
		if err != nil {
			return nil, 0, fmt.Errorf("read %q: %w", chunk[0].GetRequestRange().GetKey(), err)
		}
		if revision == 0 {
			revision = reply.GetHeader().GetRevision()
		}
		replies = append(replies, reply.GetResponses()...)
	}
	return replies, revision, nil
}

// Get reads one key, linearizably, and returns the revision of the read. The
// entry has its Key even if it does not exist.
func (r *Reader) Get(ctx context.Context, key string) (Entry, int64, error) {
	entries, revision, err := r.GetAll(ctx, key)
	if err != nil {
		return Entry{}, 0, err
	}
	return entries[0], revision, nil
}

// GetAll is [Reader.Get] for many keys. Each run of 128 is read at one revision.
func (r *Reader) GetAll(ctx context.Context, keys ...string) ([]Entry, int64, error) {
	return r.getAll(ctx, keys, false)
}

// StatAll is [Reader.GetAll] without the values and leases.
func (r *Reader) StatAll(ctx context.Context, keys ...string) ([]Entry, error) {
	entries, _, err := r.getAll(ctx, keys, true)
	return entries, err
}

func (r *Reader) getAll(ctx context.Context, keys []string, keysOnly bool) ([]Entry, int64, error) {
	reads := make([]*pb.RequestOp, len(keys))
	for i, key := range keys {
		reads[i] = Span{Key: key}.read(0)
		reads[i].GetRequestRange().KeysOnly = keysOnly
	}
	replies, revision, err := r.readAll(ctx, reads)
	entries := make([]Entry, len(replies))
	for i, reply := range replies {
		entries[i] = firstEntry(reply)
		entries[i].Key = keys[i]
	}
	return entries, revision, err
}

// Read returns all the keys of each span, which must be few. Each run of 128
// spans is read at one revision.
func (r *Reader) Read(ctx context.Context, spans ...Span) ([][]Entry, int64, error) {
	if r.gatherer != nil && len(spans) > 0 {
		return r.readGathered(ctx, spans)
	}
	return r.readSpans(ctx, 0, spans)
}

// readSpans reads at a revision or, for zero, now.
func (r *Reader) readSpans(ctx context.Context, at int64, spans []Span) ([][]Entry, int64, error) {
	reads := make([]*pb.RequestOp, len(spans))
	for i, span := range spans {
		reads[i] = span.read(at)
	}
	replies, revision, err := r.readAll(ctx, reads)
	entries := make([][]Entry, len(replies))
	for i, reply := range replies {
		entries[i] = entriesOf(reply.GetResponseRange())
	}
	return entries, revision, err
}

// A Page is the start of a span.
type Page struct {
	Entries  []Entry
	More     bool
	Count    int64 // of the keys in the whole span; of [Reader.Pages], only the first has it
	Revision int64
}

// Page reads the first keys of a span, at a revision or, for zero, now.
func (r *Reader) Page(ctx context.Context, span Span, limit int, revision int64) (Page, error) {
	return r.page(ctx, span, limit, revision, false)
}

// FirstPages is [Reader.Page] for many spans, now. Each run of 128 is read at one revision.
func (r *Reader) FirstPages(ctx context.Context, limit int, spans ...Span) ([]Page, error) {
	reads := make([]*pb.RequestOp, len(spans))
	for i, span := range spans {
		reads[i] = span.read(0)
		reads[i].GetRequestRange().Limit = int64(limit)
	}
	replies, revision, err := r.readAll(ctx, reads)
	pages := make([]Page, len(replies))
	for i, reply := range replies {
		pages[i] = pageOf(reply.GetResponseRange(), revision)
	}
	return pages, err
}

// First is the page's first key, or an absent one.
func (p Page) First() Entry {
	if len(p.Entries) == 0 {
		return Entry{}
	}
	return p.Entries[0]
}

func pageOf(reply *pb.RangeResponse, revision int64) Page {
	return Page{Entries: entriesOf(reply), More: reply.GetMore(), Count: reply.GetCount(), Revision: revision}
}

func (r *Reader) page(ctx context.Context, span Span, limit int, revision int64, keysOnly bool) (Page, error) {
	read := span.read(revision)
	read.GetRequestRange().Limit = int64(limit)
	read.GetRequestRange().KeysOnly = keysOnly
	replies, now, err := r.readAll(ctx, []*pb.RequestOp{read})
	if err != nil {
		return Page{}, err
	}
	if revision == 0 {
		revision = now
	}
	return pageOf(replies[0].GetResponseRange(), revision), nil
}

// Now returns etcd's current revision, linearizably.
func (r *Reader) Now(ctx context.Context) (int64, error) {
	_, revision, err := r.Get(ctx, r.conn.root.Key(formatKey))
	return revision, err
}
