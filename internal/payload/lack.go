package payload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/kv"
)

// Needs is a set of what a process must have to read some content. It is stored as a number.
type Needs uint8

// What content can need.
const (
	Key Needs = 1 << iota
	Archive
	Blobs
	// AllNeeds is the largest set.
	AllNeeds = Key | Archive | Blobs
)

// Covers reports whether the set has all of another.
func (n Needs) Covers(other Needs) bool { return other&^n == 0 }

func (n Needs) String() string {
	var words []string
	for i, word := range []string{"the payload key", "the archive", "the blob store"} {
		if n.Covers(1 << i) {
			words = append(words, word)
		}
	}
	return strings.Join(words, " and ")
}

// ErrNoBlobs is exported and described by package store.
var ErrNoBlobs = errors.New("large payloads cannot be reached")

// A Lack is the failure of a process that does not have a key or a store, or has one that does not answer. It is no fault of the content.
type Lack struct {
	Need Needs

	keeper *Keeper
	cause  string
	since  time.Time // zero if there is no use in waiting
	// refused says that the store answers, and only refuses to write.
	refused bool
}

func (l *Lack) Error() string { return l.Unwrap().Error() + ": " + l.cause }

// Unwrap leaves out the cause, since a store that has timed out says nothing of etcd.
func (l *Lack) Unwrap() error {
	if l.Need == Key {
		return keyring.ErrNoKey
	}
	return ErrNoBlobs
}

// ShouldWait reports whether work that has failed with err should wait for what it lacks, and lose no attempt.
func ShouldWait(err error) bool {
	lack, _ := errors.AsType[*Lack](err)
	return lack != nil && !lack.refused
}

// Awaited is what such work waits for, and otherwise zero.
func (k *Keeper) Awaited(err error) Needs {
	if lack, _ := errors.AsType[*Lack](err); ShouldWait(err) && lack.keeper == k {
		return lack.Need
	}
	return 0
}

// IsLasting reports whether an error is a lack that will not pass while this process lives.
func IsLasting(err error) bool {
	lack, _ := errors.AsType[*Lack](err)
	return lack != nil && lack.since.IsZero()
}

func (k *Keeper) without(need Needs) *Lack {
	causes := map[Needs]string{
		Key:   "payloads are encrypted, so give it the master key, as with --payload-key-file, or ask a node that has that, as with --server",
		Blobs: "give this process the store's blobs, as with --blobs, or ask a node that has those, as with --server",
	}
	return &Lack{Need: need, keeper: k, cause: causes[need]}
}

// outagePatience is for how much of an outage finished work keeps its slot, in the hope that it need not be done again.
const outagePatience = 30 * time.Second

// Patiently repeats the sealing and storing of finished work, for as long as that may soon succeed.
func Patiently(ctx context.Context, try func() error) error {
	var pace backoff.Loop
	for began := time.Now(); ; {
		err := try()
		lack, _ := errors.AsType[*Lack](err)
		mayPass := lack != nil && max(time.Since(lack.since), time.Since(began)) < outagePatience
		if !mayPass && !errors.Is(err, kv.ErrOutdated) && !kv.Transient(err) || !pace.Wait(ctx) {
			return err
		}
	}
}

// ErrErased means that the key of some content has been destroyed. It matches [kv.ErrCorrupt].
var ErrErased = fmt.Errorf("a payload is %w: its tenant has been erased, and its key destroyed", kv.ErrCorrupt)
