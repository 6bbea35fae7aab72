package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
)

// reserved starts the names of the collections that own the library's elections. Deleting
// a user's record in one would take a live leader's key.
const reserved = "tenure."

// A untyped is a collection without its type.
type untyped struct {
	owner kv.Ref
	name  string
}

func (s untyped) prefix(tree string) string {
	return s.owner.DB.Root().Key(tree + s.owner.Scope + kv.Escape(s.name) + "/")
}

func (s untyped) key(tree, name string) string { return s.prefix(tree) + kv.Escape(name) }

func (s untyped) check() error {
	if s.owner.DB == nil {
		return check.Refuse("the collection has no store, or its owner was not read from one")
	}
	if strings.HasPrefix(s.name, reserved) {
		return check.Refuse(`the collection's name starts with "` + reserved + `", which is reserved`)
	}
	return check.Name("the collection's name", s.name)
}

func (s untyped) write(verb, name string) kv.Write {
	return kv.Write{
		Verb:   verb + " " + kv.Escape(s.name),
		Name:   name,
		Origin: s.owner.DB.Origin(),
		Err:    errors.Join(s.check(), check.Name("the name", name)),
	}
}

// A Collection is a set of named records whose values are a T, stored as JSON.
// Names are 1 to 256 bytes of any UTF-8. Collection names that start with
// "tenure." are refused: they are the library's own.
//
// The methods that return a [Write] change nothing themselves: pass it to [Store.Commit].
type Collection[T any] struct{ untyped untyped }

// NewCollection returns the collection of that name. Nothing needs creating.
func NewCollection[T any](st *Store, name string) *Collection[T] {
	return &Collection[T]{untyped: untyped{owner: kv.Ref{DB: st.db()}, name: name}}
}

// Owned returns a collection that belongs to a record. Its records can be
// created and updated only while the owner is alive, and they go in the
// transaction that removes the owner, whatever finalizers they have.
func Owned[T any](owner Owner, name string) *Collection[T] {
	return &Collection[T]{untyped: untyped{owner: kv.Reveal(owner), name: name}}
}

// Create is the write that adds a record. It fails with [ErrExists].
func (c *Collection[T]) Create(name string, value T, finalizers ...string) Write {
	w := c.untyped.write("create", name)
	w.Subject = value
	data, err := encodeValue(value, nil)
	for _, finalizer := range finalizers {
		err = errors.Join(err, check.Name("the finalizer", finalizer))
	}
	key := c.untyped.key(kv.Records, name)
	w.Err = errors.Join(w.Err, check.Invalid(err))
	w.Guards = append(slices.Clip(c.untyped.owner.Alive), kv.Absent(key))
	w.Ops = []kv.Op{kv.Encode(key, envelope{Generation: 1, Finalizers: finalizers, Value: data}, nil)}
	return hide(w)
}

// Update is the write that stores r.Value, if the record is as it was read. It
// fails with [ErrConflict] or [ErrNotFound]. Stored fields that T lacks are kept.
func (c *Collection[T]) Update(r Record[T]) Write {
	w, env, unknown := c.rewrite("update", r)
	w.Subject = r.Value
	if w.Err != nil {
		return hide(w)
	}
	old, unknownValue, err := lossless.Decode[T](env.Value)
	if err != nil {
		w.Err = kv.Corrupt(r.key(), err)
		return hide(w)
	}
	before, _ := lossless.Encode(old, unknownValue) // if this fails, the value counts as changed
	env.Value, w.Err = encodeValue(r.Value, unknownValue)
	if !bytes.Equal(before, env.Value) {
		env.Generation++
	}
	w.Guards = append(slices.Clip(c.untyped.owner.Alive), w.Guards...)
	w.Ops = []kv.Op{kv.Encode(r.key(), env, unknown)}
	return hide(w)
}

// rewrite starts a write that is conditional on r being as it was read.
func (c *Collection[T]) rewrite(verb string, r Record[T]) (w kv.Write, env envelope, unknown lossless.Unknown) {
	w = c.about(verb, r)
	w.Guards = []kv.Guard{r.unchanged()}
	if w.Err == nil {
		env, unknown, w.Err = r.open()
	}
	return w, env, unknown
}

func (c *Collection[T]) about(verb string, r Record[T]) kv.Write {
	w := r.write(verb)
	if w.Err == nil && r.key() != c.untyped.key(kv.Records, r.Name) {
		w.Err = check.Refuse("the record was read from another collection")
	}
	return w
}

// Get reads a record. It fails with [ErrNotFound]. With [ErrCorrupt] it also
// returns enough of the record to delete it.
func (c *Collection[T]) Get(ctx context.Context, name string) (Record[T], error) {
	r, _, err := c.read(ctx, name)
	return r, err
}

// read reads a record and, at the same revision, further keys.
func (c *Collection[T]) read(ctx context.Context, name string, also ...string) (Record[T], []kv.Entry, error) {
	get := c.untyped.write("get", name)
	err := get.Err
	var entries []kv.Entry
	if err == nil {
		entries, _, err = c.untyped.owner.DB.Reader().GetAll(ctx, append(also, c.untyped.key(kv.Records, name))...)
	}
	if err == nil && !entries[len(also)].Exists() {
		err = ErrNotFound
	}
	if err != nil {
		return Record[T]{}, nil, fmt.Errorf("%s: %w", get, err)
	}
	r, err := decodeRecord[T](c.untyped, name, entries[len(also)])
	return r, entries, err
}

// Modify reads a record, lets change edit its value, and commits that together
// with any further writes, such as a fence. If another writer gets in between,
// it starts again, so change may be called many times. An error from change is
// returned as it is.
func (c *Collection[T]) Modify(ctx context.Context, name string, change func(*T) error, with ...Write) (revision int64, err error) {
	if change == nil {
		return 0, check.Refuse("modify: the change function is nil")
	}
	var final error
	err = kv.RetryOnConflict(ctx, func() error {
		var r Record[T]
		r, final = c.Get(ctx, name)
		if final == nil {
			final = change(&r.Value)
		}
		if final != nil {
			return nil
		}
		revision, final = (*Store)(c.untyped.owner.DB).Commit(ctx, append(slices.Clip(with), c.Update(r))...)
		if failed, ok := errors.AsType[*WriteError](final); ok && failed.Index == len(with) {
			return final
		}
		return nil
	})
	return revision, cmp.Or(err, final)
}

// List yields the records whose names start with prefix, all as of one revision,
// in the order of their keys. It reads them in pages, and fails if etcd compacts
// that revision meanwhile. A [Mirror] loads whatever etcd compacts.
//
// A corrupt record is yielded with an error that matches [ErrCorrupt], and the
// listing goes on. Any other error ends it.
func (c *Collection[T]) List(ctx context.Context, prefix string) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		if err := c.untyped.check(); err != nil {
			yield(Record[T]{}, err)
			return
		}
		records := c.untyped.prefix(kv.Records)
		for e, err := range kv.Entries(c.untyped.owner.DB.Reader().Snapshot(ctx, kv.Prefix(records+kv.Escape(prefix)))) {
			if err != nil {
				yield(Record[T]{}, err)
			} else if name, ok := kv.Name(e.Key, records); ok && !yield(decodeRecord[T](c.untyped, name, e)) {
				return
			}
		}
	}
}
