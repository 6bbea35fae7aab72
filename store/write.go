package store

import "github.com/tenure/tenure/internal/kv"

// A Write is a change with its guards, or guards alone. It does nothing until it
// is committed. If it was made from bad input, the commit reports that.
type Write struct{ opaqueWrite }

type opaqueWrite = kv.Opaque[kv.Write]

// String describes the write, as errors do.
func (w Write) String() string { return kv.Reveal(w).String() }

// SubjectsOf returns what some writes were made from, as far as that is a T. It is for tests, to look at staged writes. The subject of an
// enqueue is its scheduler.Job, of a publish its webhook.Event, of a signal its workflow.Message, and of a create or an update the record's value.
func SubjectsOf[T any](writes []Write) (subjects []T) {
	for _, w := range writes {
		if subject, isT := kv.Reveal(w).Subject.(T); isT {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// Fence holds while key exists and was created at the revision token. It fences
// a commit by a lock from elsewhere, such as etcd's concurrency.Mutex; a term of
// package election has its own. A token of zero is refused.
func Fence(key string, token int64) Write {
	return hide(kv.Write{Verb: "fence on", Name: key, Guards: []kv.Guard{kv.Created(key, token).AsFence(nil)}})
}

func hide(w kv.Write) Write { return kv.Hide[Write](w) }
