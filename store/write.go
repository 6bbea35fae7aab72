package store

import "github.com/tenure/tenure/internal/kv"

// A Write is a change with its guards, or guards alone. It does nothing until it
// is committed. If it was made from bad input, the commit reports that.
type Write struct{ opaqueWrite }

type opaqueWrite = kv.Opaque[kv.Write]

// String describes the write, as errors do.
func (w Write) String() string { return kv.Reveal(w).String() }

// Fence holds while key exists and was created at the revision token. It fences
// a commit by a lock from elsewhere, such as etcd's concurrency.Mutex; a term of
// package election has its own. A token of zero is refused.
func Fence(key string, token int64) Write {
	return hide(kv.Write{Verb: "fence on", Name: key, Guards: []kv.Guard{kv.Created(key, token).AsFence(nil)}})
}

func hide(w kv.Write) Write { return kv.Hide[Write](w) }
