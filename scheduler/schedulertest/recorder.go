package schedulertest

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// A recorder keeps the writes that a handler commits, and applies none.
type recorder struct {
	fenced bool

	mu        sync.Mutex
	committed []store.Write
	chunks    []json.RawMessage
}

func (r *recorder) Fence() store.Write {
	return kv.Hide[store.Write](kv.Write{Verb: "fence of a test attempt"})
}

func (r *recorder) Commit(_ context.Context, _ json.RawMessage, writes []store.Write) (int64, error) {
	if r.fenced {
		return 0, store.ErrFenced
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed = append(r.committed, writes...)
	return int64(len(r.committed)) + 1, nil
}

func (r *recorder) SaveLabels(ctx context.Context, _ label.Set) error {
	_, err := r.Commit(ctx, nil, nil)
	return err
}

func (r *recorder) SaveChunks(_ context.Context, next schema.Append) error {
	if r.fenced {
		return store.ErrFenced
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range next.Chunks {
		r.chunks = append(r.chunks, c.Data)
	}
	return nil
}

func (r *recorder) HandOff(ctx context.Context, _ time.Duration) (string, error) {
	_, err := r.Commit(ctx, nil, nil)
	return schema.HandoffPrefix + "test", err
}

// CheckSize is that of a store which has a place for large payloads.
func (r *recorder) CheckSize(what string, size, _ int) error {
	return check.Size(what, size, payload.MaxSize)
}

func (r *recorder) all() []store.Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.committed)
}
