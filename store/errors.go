package store

import (
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
	"github.com/tenure/tenure/internal/payload"
)

// The library's errors, to be matched with [errors.Is].
var (
	// ErrFenced means that the term or attempt that a commit was made for is over.
	ErrFenced = kv.ErrFenced
	// ErrConflict means that a record has changed since it was read.
	ErrConflict = kv.ErrConflict
	// ErrExists means that a name is taken.
	ErrExists = kv.ErrExists
	// ErrNotFound means that something does not exist, or is not the incarnation
	// that was read, or is being deleted and so is no longer alive.
	ErrNotFound = kv.ErrNotFound
	// ErrUnknown means that a commit may or may not have been applied. Once a
	// later commit has a verdict, a read shows which.
	ErrUnknown = kv.ErrUnknown
	// ErrUnavailable means that etcd did not answer before the deadline.
	ErrUnavailable = rpc.ErrUnavailable
	// ErrNoArchive means that the answer needs the store's archive, and that this is down, or that the process has no way to it.
	ErrNoArchive = history.ErrUnreadable
	// ErrNoBlobs means that a large payload cannot be read or written, because its place is down or full, or the process has no way to it.
	ErrNoBlobs = payload.ErrNoBlobs
	// ErrNoKey means that the process lacks the key that encrypts something, or that its [MasterKey] does not answer.
	ErrNoKey = keyring.ErrNoKey
	// ErrNoSpace means that etcd has reached its quota. Deletes still work.
	ErrNoSpace = rpc.ErrNoSpace
	// ErrInvalid means that the caller's input is at fault, so that trying again will
	// not help. Every package of the library refuses bad input with it, in words
	// that name the field and quote no secret.
	ErrInvalid = check.ErrInvalid
	// ErrTooLarge means that a name, a value or a commit is past its limit. It matches
	// [ErrInvalid].
	ErrTooLarge = check.ErrTooLarge
	// ErrCorrupt means that a stored value does not decode.
	ErrCorrupt = kv.ErrCorrupt
	// ErrOldProcess means that [Open] cannot upgrade the store, because a process of an older
	// release is live. The error names that process.
	ErrOldProcess = kv.ErrOldProcess
	// ErrClosed means that the store or its etcd client was closed.
	ErrClosed = rpc.ErrClosed
)

// A WriteError names the write that kept a commit from applying.
type WriteError struct {
	// Index is the write's place among those passed to Commit.
	Index int
	// Write describes it.
	Write string
	// Err is the reason.
	Err error
}

func (e *WriteError) Error() string { return e.Write + ": " + e.Err.Error() }

func (e *WriteError) Unwrap() error { return e.Err }
