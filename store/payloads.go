package store

import (
	"context"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// PayloadConfig says how the content of jobs, runs and events is stored. Package payloads has a [MasterKey] and [Blobs] to use here.
//
// With the zero value nothing is encrypted, and what is too large for etcd goes to the store's archive, if it has one.
type PayloadConfig struct {
	// Blobs takes each payload of over 64 KiB, in place of the archive. Give every process the same place: one without it
	// takes no job whose payload is there.
	Blobs Blobs
	// KeepBlobs is how long a blob is kept once nothing names it, and so the age up to which a backup of etcd is whole. It is stored, and
	// zero leaves it as it is. The default is 48 h.
	KeepBlobs time.Duration
	// MasterKey has all content encrypted: arguments, results, steps, signals, events, progress, errors and logs. [Open] fails
	// with [ErrNoKey] if that is not the store's. From then on the store refuses new work from a process without the key, and
	// gives such a process no job that is encrypted.
	MasterKey MasterKey
	// AllowClear leaves out that refusal, for the deploy that first brings the key to each process.
	AllowClear bool
}

func (c PayloadConfig) apply(ctx context.Context, db *kv.DB) error {
	return payload.Of(db).SetUp(ctx, payload.Config{Blobs: c.Blobs, KeepBlobs: c.KeepBlobs, MasterKey: c.MasterKey, AllowClear: c.AllowClear})
}

// Blobs is a place for large payloads, such as a folder or a bucket. Names have lower-case letters, digits, "-" and "/". A store
// starts all of its own with its id, so many can share one place. The methods must be safe for concurrent use.
type Blobs interface {
	// Put returns once the data is durable, and can be read by every process.
	Put(ctx context.Context, name string, data []byte) error
	// Get fails with an error that matches [io/fs.ErrNotExist] if there is no such blob.
	Get(ctx context.Context, name string) ([]byte, error)
	// Delete succeeds if there is none.
	Delete(ctx context.Context, name string) error
	// List yields all the names with a prefix, which ends in "/", in any order.
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
}

// A MasterKey wraps the data keys, of which each tenant has one. A KMS can implement it: a process calls it about once for each tenant.
// The methods must be safe for concurrent use.
type MasterKey interface {
	// Wrap encrypts a data key of 32 bytes with the current master key. The result says which that was. owner stands for the
	// tenant: pass it on as associated data.
	Wrap(ctx context.Context, dataKey []byte, owner string) ([]byte, error)
	// Unwrap is the inverse of Wrap, also for the master keys that have been current before.
	Unwrap(ctx context.Context, wrapped []byte, owner string) ([]byte, error)
}
