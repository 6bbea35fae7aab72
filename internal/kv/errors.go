package kv

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure/tenure/internal/rpc"
)

// The errors that package store exports, and describes.
var (
	ErrFenced   = errors.New("fenced")
	ErrConflict = errors.New("changed since it was read")
	ErrExists   = errors.New("already exists")
	ErrNotFound = errors.New("not found")
	ErrCorrupt  = errors.New("corrupt")
	ErrUnknown  = errors.New("the commit may or may not have been applied")
)

// A Refusal is the error of a commit that one of its writes kept from applying.
type Refusal struct {
	Index    int    // of the write
	Write    string // what it was
	Err      error
	Revision int64 // a revision at which the guard failed; zero if the write was malformed
	Existing []int // the writes that are known to have failed with ErrExists
}

func (r *Refusal) Error() string { return r.Write + ": " + r.Err.Error() }

func (r *Refusal) Unwrap() error { return r.Err }

// Corrupt reports a stored value that does not decode.
func Corrupt(key string, err error) error {
	return fmt.Errorf("key %q is %w: %w", key, ErrCorrupt, err)
}

// Transient reports whether err says nothing against the call itself, so that the
// same call may succeed once etcd is back or has room.
func Transient(err error) bool {
	return !errors.Is(err, rpc.ErrClosed) &&
		(errors.Is(err, ErrUnknown) || errors.Is(err, rpc.ErrUnavailable) || errors.Is(err, rpc.ErrNoSpace))
}

// LeaseGone reports whether a put failed because etcd no longer has its lease.
func LeaseGone(err error) bool { return errors.Is(err, rpctypes.ErrLeaseNotFound) }
