package schema

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Record is the value of a webhook's spec key.
type Record struct {
	Settings
	Generation int64  `json:"generation"`
	Paused     bool   `json:"paused,omitempty"`
	Disabled   string `json:"disabled,omitempty"` // why
	// TypesEdited is when Types was last changed. An event from before then may have met another filter.
	TypesEdited stamp.Time `json:"types_edited,omitempty"`
	// PublicKey is that of the secret, if that is a private key.
	PublicKey string `json:"public_key,omitempty"`
	// It has one of these. See [Ring.Secrets].
	Secrets Secrets      `json:"secrets,omitzero"`
	Sealed  *keyring.Box `json:"sealed,omitempty"`
}

// A Hook is a record with its identity, as it was read.
type Hook struct {
	Record
	Name        string
	Incarnation int64
	Revision    int64

	unknown lossless.Unknown
}

// DecodeHook fills in the webhook's identity even if its record is corrupt, which is enough to
// delete it.
func DecodeHook(name string, e kv.Entry) (Hook, error) {
	record, unknown, err := kv.Decode[Record](e)
	switch {
	case !e.Exists():
		err = kv.ErrNotFound
	case err == nil && (record.Topic == "" || record.Generation < 1):
		err = kv.Corrupt(e.Key, errors.New("it has no topic or no generation"))
	}
	return Hook{Record: record, Name: name, Incarnation: e.Created, Revision: e.Modified, unknown: unknown}, err
}

// Active reports whether the webhook should have a leader.
func (r *Record) Active() bool { return r.Generation > 0 && !r.Paused && r.Disabled == "" }

// Read reads the webhook's record: see [DecodeHook].
func (w Webhook) Read(ctx context.Context, reader *kv.Reader) (Hook, error) {
	e, _, err := reader.Get(ctx, w.key(specKey))
	if err != nil {
		return Hook{}, err
	}
	return DecodeHook(w.Name, e)
}

// ReadHooks reads the named webhooks. It leaves out those that are missing or corrupt.
func ReadHooks(ctx context.Context, reader *kv.Reader, root kv.Root, names []string) (hooks []Hook, _ error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = NewWebhook(root, name).key(specKey)
	}
	found, _, err := reader.GetAll(ctx, keys...)
	for i, e := range found {
		if h, unusable := DecodeHook(names[i], e); unusable == nil {
			hooks = append(hooks, h)
		}
	}
	return hooks, err
}

// ScanHooks yields the webhooks whose names have a prefix, come after a name and match a search, in order. A
// corrupt one has an error that matches [kv.ErrCorrupt]. Any other error ends the scan.
func ScanHooks(ctx context.Context, reader *kv.Reader, root kv.Root, prefix, after string, text search.Text) iter.Seq2[Hook, error] {
	return func(yield func(Hook, error) bool) {
		span := kv.Prefix(root.Key(mirroredDir+webhooksDir) + kv.Escape(prefix))
		if after != "" {
			span.Key = max(span.Key, kv.Prefix(NewWebhook(root, after).key("")).End)
		}
		for e, err := range reader.Scan(ctx, span) {
			if err != nil {
				yield(Hook{}, fmt.Errorf("list webhooks: %w", err))
				return
			}
			if kind, name := ParseKey(root, e.Key); kind == SpecKey && text.Matches(name) && !yield(DecodeHook(name, e)) {
				return
			}
		}
	}
}

// alive holds while the webhook is the incarnation that was read.
func (w Webhook) alive(h *Hook) kv.Guard { return kv.Created(w.key(specKey), h.Incarnation) }

// Ref is the incarnation that was read, as the owner of an election.
func (w Webhook) Ref(db *kv.DB, h *Hook) kv.Ref {
	return kv.Ref{DB: db, Scope: w.scope(), Incarnation: h.Incarnation, Alive: []kv.Guard{w.alive(h)}}
}

// Create returns the writes that store a new webhook, with its cursor at the given event of its
// topic. They fail with [kv.ErrExists] if the name is taken.
func (w Webhook) Create(r Record, topic TopicState, first int64) []kv.Write {
	cursor := Cursor{Progress: Progress{Next: first}, Start: first}
	create := kv.Write{
		Verb:   "store",
		Guards: []kv.Guard{kv.Absent(w.key(specKey))},
		Ops:    []kv.Op{kv.Encode(w.key(specKey), r, nil), kv.Encode(w.key(cursorKey), cursor, nil)},
	}
	return []kv.Write{create, topic.placeCursor(first)}
}

// Put is the write that stores h's record, if that is still at h's revision.
func (w Webhook) Put(h *Hook) kv.Write {
	key := w.key(specKey)
	put := kv.Write{
		Verb:   "store",
		Guards: []kv.Guard{kv.Modified(key, h.Revision)},
		Ops:    []kv.Op{kv.Encode(key, h.Record, h.unknown)},
	}
	if h.NoLog {
		put.Ops = append(put.Ops, kv.DeleteSpan(w.logSpan()))
	}
	return put
}

// Delete is the write that removes the webhook, all its state, and its election's keys.
func (w Webhook) Delete(h *Hook) kv.Write {
	ops := w.root.DeleteScope(w.scope())
	ops = append(ops, kv.DeleteSpan(kv.Prefix(w.key(""))), kv.DeleteSpan(kv.Prefix(w.deliveriesDir())))
	return kv.Write{Verb: "delete", Guards: []kv.Guard{w.alive(h)}, Ops: ops}
}

// ListsBefore reports whether one webhook comes before another in [ScanHooks].
func ListsBefore(name, other string) bool { return kv.Escape(name)+"/" < kv.Escape(other)+"/" }
