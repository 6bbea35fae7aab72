// Package gate gives a queue or a topic its one key in the list of those that
// exist.
//
// Writers compare that key and do not write it, so their commits share requests.
// The first of them creates it, in its own commit. The leader closes it at the
// cap, and a delete closes it for good.
package gate

import (
	"context"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// The values of a gate. [Full] makes the others.
const (
	Open     = "open"
	Deleting = "deleting"
)

// A Set is the gates of one kind.
type Set struct {
	Root kv.Root
	Noun string // "queue" or "topic"
	Full error  // what writers get at the cap
}

// A Gate is one of them, as read or as yet unread.
type Gate struct {
	set         Set
	Name        string
	Incarnation int64
	Value       string
}

// Full is the value of a gate that is closed for the given reason.
func Full(why string) string { return "full: " + why }

func (s Set) prefix() string { return s.Root.Key("gates/" + s.Noun + "s/") }

// Named returns a gate without reading it.
func (s Set) Named(name string) Gate { return Gate{set: s, Name: name} }

func (s Set) decode(e kv.Entry) (Gate, bool) {
	name, ok := kv.Name(e.Key, s.prefix())
	return Gate{set: s, Name: name, Incarnation: e.Created, Value: string(e.Value)}, ok
}

// All reads all the gates, in the order of their keys.
func (s Set) All(ctx context.Context, reader *kv.Reader) (gates []Gate, err error) {
	for e, err := range reader.Scan(ctx, kv.Prefix(s.prefix())) {
		if err != nil {
			return nil, fmt.Errorf("list %ss: %w", s.Noun, err)
		}
		if g, ok := s.decode(e); ok {
			gates = append(gates, g)
		}
	}
	return gates, nil
}

// Mirror reports each gate, and each change. A gate that is gone has no
// incarnation.
func (s Set) Mirror(feeds *kv.Feeds, changed func(Gate)) *kv.Feed {
	return feeds.Mirror(kv.Prefix(s.prefix()), func(entries []kv.Entry, _ int64) {
		for _, e := range entries {
			if g, ok := s.decode(e); ok {
				changed(g)
			}
		}
	})
}

// Key is the gate's key.
func (g Gate) Key() string { return g.set.prefix() + kv.Escape(g.Name) }

// Read returns the gate as it is now, or [kv.ErrNotFound].
func (g Gate) Read(ctx context.Context, reader *kv.Reader) (Gate, error) {
	e, _, err := reader.Get(ctx, g.Key())
	g.Incarnation = e.Created
	g.Value = string(e.Value)
	if err == nil && !e.Exists() {
		err = kv.ErrNotFound
	}
	return g, err
}

// IsFull reports whether the gate was read as closed at the cap.
func (g Gate) IsFull() bool { return strings.HasPrefix(g.Value, Full("")) }

// Admit holds while there is room.
func (g Gate) Admit() kv.Guard { return g.seeded(kv.ValueIs(g.Key(), Open)) }

// Alive holds, room or not, unless a delete has begun.
func (g Gate) Alive() kv.Guard { return g.seeded(kv.ValueIsNot(g.Key(), Deleting)) }

// Ensure always holds. It is for what the library must record whatever the cap.
func (g Gate) Ensure() kv.Guard { return g.seeded(kv.Present(g.Key())) }

func (g Gate) seeded(guard kv.Guard) kv.Guard {
	guard.Seed = Open
	guard.Explain = func(found kv.Entry) error {
		if why, full := strings.CutPrefix(string(found.Value), Full("")); full {
			return fmt.Errorf("%w: %q %s", g.set.Full, g.Name, why)
		}
		return fmt.Errorf("%w: %s %q is being deleted", kv.ErrNotFound, g.set.Noun, g.Name)
	}
	return guard
}

// Same holds while the gate is the incarnation that was read.
func (g Gate) Same() kv.Guard { return kv.Created(g.Key(), g.Incarnation) }

// Set is the write that opens or closes a gate that was read, unless a delete has
// begun.
func (g Gate) Set(value string) kv.Write {
	return kv.Write{
		Verb:   "set the gate of " + g.set.Noun,
		Name:   g.Name,
		Guards: []kv.Guard{g.Same(), kv.ValueIsNot(g.Key(), Deleting).Or(kv.ErrNotFound)},
		Ops:    []kv.Op{{Key: g.Key(), Value: []byte(value)}},
	}
}

func (g Gate) scope() string { return kv.Scope("tenure."+g.set.Noun+"s", g.Name) }

// Ref is the incarnation that was read, as the owner of an election.
func (g Gate) Ref(db *kv.DB) kv.Ref {
	return kv.Ref{DB: db, Scope: g.scope(), Incarnation: g.Incarnation, Alive: []kv.Guard{g.Same()}}
}

// Remove is the write that deletes a gate that was read, with its elections and
// the given spans, if the span that must be empty is.
func (g Gate) Remove(empty kv.Span, spans ...kv.Span) kv.Write {
	w := kv.Write{
		Verb:   "delete " + g.set.Noun,
		Name:   g.Name,
		Guards: []kv.Guard{g.Same(), kv.Empty(empty).Or(kv.ErrConflict)},
		Ops:    append(g.set.Root.DeleteScope(g.scope()), kv.Delete(g.Key())),
	}
	for _, span := range spans {
		w.Ops = append(w.Ops, kv.DeleteSpan(span))
	}
	return w
}
