package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
)

// Statuses holds, for each record of a collection of T, an S that says what was
// observed about it. A status has a key of its own, so writing it never
// conflicts with an edit, and it is deleted with its record.
type Statuses[S, T any] struct{ records *Collection[T] }

// A Status is a record and its status, read at one revision.
type Status[S, T any] struct {
	// Record is the current spec. To act on a fresh status, commit under
	// Record.Unchanged().
	Record Record[T]
	// Value is the status, or zero if none was written.
	Value S
	// Generation is the generation that Value describes, or zero.
	Generation int64
	// Fresh says that Value describes Record. Otherwise it is stale.
	Fresh bool
}

type storedStatus struct {
	Incarnation int64           `json:"incarnation"`
	Generation  int64           `json:"generation"`
	Value       json.RawMessage `json:"value"`
}

// NewStatuses returns the statuses of a collection's records.
func NewStatuses[S, T any](records *Collection[T]) *Statuses[S, T] {
	return &Statuses[S, T]{records: cmp.Or(records, &Collection[T]{})}
}

// Set is the write that records value as the status of r, as r was read: if the
// record has been edited since, the status is stored, and reads as stale. It
// replaces the whole status. It fails with [ErrNotFound] once that incarnation
// is gone. Commit it under a fence, so that there is one writer.
func (s *Statuses[S, T]) Set(r Record[T], value S) Write {
	w := s.records.about("set the status of", r)
	data, err := encodeValue(value, nil)
	w.Err = errors.Join(w.Err, err)
	w.Guards = []kv.Guard{kv.Created(r.key(), r.Incarnation)}
	w.Ops = []kv.Op{kv.Encode(r.in.key(kv.Statuses, r.Name), storedStatus{
		Incarnation: r.Incarnation,
		Generation:  r.Generation,
		Value:       data,
	}, nil)}
	return hide(w)
}

// Get reads a record with its status. It fails with [ErrNotFound] if there is no
// such record.
func (s *Statuses[S, T]) Get(ctx context.Context, name string) (Status[S, T], error) {
	r, entries, err := s.records.read(ctx, name, s.records.untyped.key(kv.Statuses, name))
	status := Status[S, T]{Record: r}
	if err != nil {
		return status, err
	}
	stored, _, err := kv.Decode[storedStatus](entries[0])
	if err != nil || stored.Incarnation != r.Incarnation {
		return status, err
	}
	if err := lossless.Unmarshal(stored.Value, &status.Value); err != nil {
		return status, kv.Corrupt(entries[0].Key, err)
	}
	status.Generation = stored.Generation
	status.Fresh = stored.Generation == r.Generation
	return status, nil
}

// Wait is [Statuses.Get], but waits until the status is fresh. It fails with
// [ErrNotFound] if the record goes meanwhile.
func (s *Statuses[S, T]) Wait(ctx context.Context, name string) (status Status[S, T], err error) {
	in := s.records.untyped
	err = in.owner.DB.Feeds().Await(ctx, func() (bool, error) {
		var err error
		status, err = s.Get(ctx, name)
		return status.Fresh, err
	}, kv.Span{Key: in.key(kv.Statuses, name)}, kv.Span{Key: in.key(kv.Records, name)})
	if err != nil {
		err = fmt.Errorf("wait for a fresh status of %q: %w", name, err)
	}
	return status, err
}
