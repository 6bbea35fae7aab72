package kv

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure/tenure/internal/kv/rpc"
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

// A Stale is the error of an act on a record that is no longer as the caller saw it. It matches [ErrConflict], but
// reading again does not get past it.
type Stale string

func (s Stale) Error() string { return ErrConflict.Error() + ": " + string(s) }
func (s Stale) Unwrap() error { return ErrConflict }

// A Seen is what a caller has seen of a record. A field that is zero matches anything.
type Seen struct {
	Incarnation int64
	State       string
}

// Check fails with a [Stale] if the record is now otherwise.
func (s Seen) Check(incarnation int64, state string) error {
	switch {
	case s.Incarnation != 0 && s.Incarnation != incarnation:
		return Stale("it has been deleted, and made anew")
	case s.State != "" && s.State != state:
		return Stale(fmt.Sprintf("its state is now %s, and no longer %.32s", state, s.State))
	}
	return nil
}
