package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
)

// Delete is the write that deletes a record, if it is as it was read.
//
// One transaction removes the record, its status, all that it owns and the keys
// of the elections bound to it. If it has finalizers, it is only marked as being
// deleted, which already ends [Record.Alive], and that transaction is the one
// that removes the last of them.
func (c *Collection[T]) Delete(r Record[T]) Write {
	w, env, unknown := c.rewrite("delete", r)
	if errors.Is(w.Err, ErrCorrupt) {
		w.Err = nil
		env = envelope{}
	}
	switch {
	case len(env.Finalizers) == 0:
		w.Ops = r.removal()
	case !env.Deleting:
		env.Deleting = true
		env.Generation++
		w.Ops = []kv.Op{kv.Encode(r.key(), env, unknown), {Key: r.deletingKey()}}
	}
	return hide(w)
}

// AddFinalizer is the write that adds a finalizer to a record that is as it was
// read, and not being deleted.
func (c *Collection[T]) AddFinalizer(r Record[T], finalizer string) Write {
	w, env, unknown := c.rewrite("add a finalizer to", r)
	w.Err = errors.Join(w.Err, check.Name("the finalizer", finalizer))
	if env.Deleting {
		w.Err = fmt.Errorf("%w: it is being deleted", ErrNotFound)
	}
	if !slices.Contains(env.Finalizers, finalizer) {
		env.Finalizers = append(env.Finalizers, finalizer)
		w.Guards = append(slices.Clip(c.untyped.owner.Alive), w.Guards...)
		w.Ops = []kv.Op{kv.Encode(r.key(), env, unknown)}
	}
	return hide(w)
}

// RemoveFinalizer is the write that removes a finalizer from a record that is as
// it was read. If the record is being deleted and has no other, it is removed.
func (c *Collection[T]) RemoveFinalizer(r Record[T], finalizer string) Write {
	w, env, unknown := c.rewrite("remove a finalizer from", r)
	env.Finalizers = slices.DeleteFunc(env.Finalizers, func(f string) bool { return f == finalizer })
	if env.Deleting && len(env.Finalizers) == 0 {
		w.Ops = r.removal()
	} else {
		w.Ops = []kv.Op{kv.Encode(r.key(), env, unknown)}
	}
	return hide(w)
}

func (r Record[T]) removal() []kv.Op {
	return append(r.in.owner.DB.Root().DeleteScope(r.scope()), kv.Delete(r.key()), kv.Delete(r.in.key(kv.Statuses, r.Name)))
}
