package kv

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv/rpc"
)

// Pages reads a whole span, and yields at least one page or an error. The first page is
// small, for a caller who wants no more.
//
// It reads at one revision for as long as etcd keeps that. After a compaction it goes on
// at the current one, so a key that exists throughout still comes exactly once.
func (r *Reader) Pages(ctx context.Context, span Span) iter.Seq2[Page, error] {
	return r.pages(ctx, span, true)
}

// Snapshot is [Reader.Pages], but fails if its revision is compacted.
func (r *Reader) Snapshot(ctx context.Context, span Span) iter.Seq2[Page, error] {
	return r.pages(ctx, span, false)
}

func (r *Reader) pages(ctx context.Context, span Span, outlastCompaction bool) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		page, err := r.Page(ctx, span, 64, 0)
		if !yield(page, err) || !page.More {
			return
		}
		rest := span.After(page.last())
		revision := page.Revision
		for more, err := range r.stream(ctx, rest, revision) {
			if err != nil {
				r.conn.process.Log.Debug("listing by pages", zap.String("key", rest.Key), zap.Error(err))
				break
			}
			if !yield(more, nil) || !more.More {
				return
			}
			rest = span.After(more.last())
		}
		for {
			limit := page.nextLimit()
			page, err = r.Page(ctx, rest, limit, revision)
			if outlastCompaction && errors.Is(err, rpctypes.ErrCompacted) {
				revision = 0
				page, err = r.Page(ctx, rest, limit, revision)
			}
			if !yield(page, err) || !page.More {
				return
			}
			rest = span.After(page.last())
		}
	}
}

// nextLimit grows pages to about 4 MiB, since etcd counts all that remains for each.
func (p Page) nextLimit() int {
	size := 0
	for _, e := range p.Entries {
		size += len(e.Key) + len(e.Value)
	}
	return max(8, min(16*len(p.Entries), len(p.Entries)*(4<<20)/size))
}

func (p Page) last() string { return p.Entries[len(p.Entries)-1].Key }

// stream is one try at reading a span as etcd 3.7 can send it: without counting, and
// while the caller works on the page before.
func (r *Reader) stream(ctx context.Context, span Span, revision int64) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		if r.conn.passwordAuth {
			yield(Page{}, errors.New("a stream would cost a login"))
			return
		}
		ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
		defer cancel()
		timeout := rpc.TryTimeout(r.conn.process.Timeout, 1)
		deadline := time.AfterFunc(timeout, cancel)
		defer deadline.Stop()
		chunks, err := r.conn.kv.RangeStream(ctx, span.read(revision).GetRequestRange(), rpc.Options()...)
		for err == nil {
			var chunk *pb.RangeStreamResponse
			chunk, err = chunks.Recv()
			if err != nil {
				break
			}
			deadline.Stop()
			// Only the last chunk has a header.
			page := Page{
				Entries:  entriesOf(chunk.GetRangeResponse()),
				More:     chunk.GetRangeResponse().GetHeader() == nil,
				Revision: revision,
			}
			if page.More && len(page.Entries) == 0 {
				err = errors.New("a chunk is empty")
			} else if !yield(page, nil) || !page.More {
				return
			}
			deadline.Reset(timeout)
		}
		yield(Page{}, fmt.Errorf("stream %q: %w", span.Key, rpctypes.Error(err)))
	}
}

// Scan yields the keys of [Reader.Pages] one by one. An error ends it.
func (r *Reader) Scan(ctx context.Context, span Span) iter.Seq2[Entry, error] {
	return Entries(r.Pages(ctx, span))
}

// Entries yields the keys of pages one by one.
func Entries(pages iter.Seq2[Page, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for page, err := range pages {
			if err != nil {
				yield(Entry{}, err)
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}
