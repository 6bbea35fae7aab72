package payloads

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/store"
)

// A Place is where large payloads go.
type Place string

// The places. Without one, a store takes only what fits in etcd.
const (
	InArchive Place = "archive"
	InBlobs   Place = "blobs"
)

// Status is how a store keeps its payloads.
type Status struct {
	Place Place
	// Full says that the archive takes no more large payloads of new work, until some work has drained.
	Full bool
	// Keep is how long a blob is kept once nothing names it.
	Keep time.Duration
	// These are as of the collector's last pass, which was at CollectedAt. Unnamed is how many of the blobs wait to be deleted.
	Blobs, Unnamed int
	CollectedAt    time.Time
	// Problem is why that pass failed.
	Problem string

	// DataKeys is how many there are: one for each tenant, and one for the rest. Required says that nothing new is taken in the clear.
	DataKeys int
	Required bool
	// Lacks says what this process cannot reach.
	Lacks []string
}

// StatusOf also tries this process's master key, and its way to the blobs.
func StatusOf(ctx context.Context, st *store.Store) (Status, error) {
	found, err := keeperOf(st).Status(ctx)
	if err != nil {
		return Status{}, fmt.Errorf("read the status of payloads: %w", err)
	}
	s := Status{Place: Place(found.Place), Full: found.IsFull, Keep: found.Keep, DataKeys: found.DataKeys, Required: found.Required}
	for _, tally := range found.Tallies {
		s.Blobs += tally.Blobs
		s.Unnamed += tally.Unnamed
		s.Problem = cmp.Or(s.Problem, tally.Problem)
		if at := tally.At.Time(); at.After(s.CollectedAt) {
			s.CollectedAt = at
		}
	}
	for _, lack := range found.Lacks {
		s.Lacks = append(s.Lacks, lack.Error())
	}
	return s, nil
}

// DetachBlobs has the store go on without its [store.PayloadConfig.Blobs], as for a place that is lost. Whatever names a blob there can no
// longer be read. The next place that a process brings is the store's.
func DetachBlobs(ctx context.Context, st *store.Store) error { return keeperOf(st).DetachBlobs(ctx) }

// DestroyKeys destroys every data key, as for a master key that is lost. Nothing that is encrypted can be read again. The store then takes work
// in the clear, or a new master key. Start each process anew.
func DestroyKeys(ctx context.Context, st *store.Store) error { return keeperOf(st).DestroyAllKeys(ctx) }
