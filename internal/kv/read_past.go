package kv

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// ReadAt is [Reader.Read] at a past revision. It fails with [ErrNotFound] if that has been compacted.
func (r *Reader) ReadAt(ctx context.Context, revision int64, spans ...Span) ([][]Entry, error) {
	entries, _, err := r.readSpans(ctx, revision, spans)
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil, ErrNotFound
	}
	return entries, err
}

// LastVersion returns the last value of the incarnation of a key that was seen, even if that has been deleted
// since. It searches etcd's history, and fails with [ErrNotFound] if the value has been compacted.
func (r *Reader) LastVersion(ctx context.Context, seen Entry) (Entry, error) {
	now, err := r.Now(ctx)
	if err != nil {
		return Entry{}, err
	}
	var last Entry
	for low, high := seen.Modified, now; low <= high; {
		middle := (low + high) / 2
		found, err := r.ReadAt(ctx, middle, Span{Key: seen.Key})
		switch {
		case errors.Is(err, ErrNotFound):
			last = Entry{} // what came after it is unknown
			low = middle + 1
		case err != nil:
			return Entry{}, err
		case len(found[0]) > 0 && found[0][0].Created == seen.Created:
			last = found[0][0]
			low = middle + 1
		default:
			high = middle - 1
		}
	}
	if !last.Exists() {
		return Entry{}, ErrNotFound
	}
	return last, nil
}
