package webhook

import (
	"context"
	"errors"
	"reflect"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/seal"
	"github.com/tenure/tenure/store"
)

// record is a webhook as it is stored.
type record struct {
	settings
	Generation int64  `json:"generation"`
	Paused     bool   `json:"paused,omitempty"`
	Disabled   string `json:"disabled,omitempty"` // why
	// It has one of these.
	Secrets secrets   `json:"secrets,omitzero"`
	Sealed  *seal.Box `json:"sealed,omitempty"`
}

// A hook is a record as it was read.
type hook struct {
	record
	name                  string
	incarnation, revision int64
	unknown               lossless.Unknown
}

// decodeHook returns, for a corrupt record, enough to delete it.
func decodeHook(name string, e kv.Entry) (hook, error) {
	r, unknown, err := kv.Decode[record](e)
	switch {
	case !e.Exists():
		err = kv.ErrNotFound
	case err == nil && (r.Topic == "" || r.Generation < 1):
		err = kv.Corrupt(e.Key, errors.New("it has no topic or no generation"))
	}
	return hook{r, name, e.Created, e.Modified, unknown}, err
}

// active reports whether the webhook should have a leader.
func (h hook) active() bool { return h.Generation > 0 && !h.Paused && h.Disabled == "" }

func (h hook) info() Info {
	return Info{Spec: h.spec(h.name), Paused: h.Paused, Disabled: h.Disabled, Incarnation: h.incarnation, Generation: h.Generation}
}

// alive holds while the webhook is the incarnation that was read.
func (w Ref) alive(h hook) kv.Guard { return kv.Created(w.key(specKey), h.incarnation) }

func (w Ref) election(h hook) *election.Election {
	owner := kv.Ref{DB: w.r.db, Scope: w.scope(), Incarnation: h.incarnation, Alive: []kv.Guard{w.alive(h)}}
	return election.Bound(kv.Hide[store.Owner](owner), "deliver")
}

// load reads the webhook and further keys of it, at one revision.
func (w Ref) load(ctx context.Context, keys ...string) (hook, []kv.Entry, error) {
	if err := w.check(); err != nil {
		return hook{}, nil, err
	}
	found, _, err := w.r.db.Reader().GetAll(ctx, append(keys, w.key(specKey))...)
	if err != nil {
		return hook{}, nil, err
	}
	h, err := decodeHook(w.name, found[len(keys)])
	return h, found[:len(keys)], err
}

func (w Ref) read(ctx context.Context) (hook, error) {
	h, _, err := w.load(ctx)
	return h, err
}

// store is the write of a record that is otherwise as it was read.
func (w Ref) store(h hook) kv.Write {
	key := w.key(specKey)
	return kv.Write{Verb: "store", Guards: []kv.Guard{kv.Modified(key, h.revision)}, Ops: []kv.Op{kv.Encode(key, h.record, h.unknown)}}
}

// edit stores what change makes of the record as its next generation, unless that
// is the same.
func (w Ref) edit(ctx context.Context, change func(*hook) error) error {
	var refused error // not for Retry to see, since it may be a conflict
	err := kv.RetryOnConflict(ctx, func() error {
		old, err := w.read(ctx)
		if err != nil {
			return err
		}
		h := old
		if refused = change(&h); refused != nil || reflect.DeepEqual(h.record, old.record) {
			return nil
		}
		h.Generation++
		_, err = w.r.db.Committer().Commit(ctx, w.store(h))
		return err
	})
	return errors.Join(err, refused)
}
