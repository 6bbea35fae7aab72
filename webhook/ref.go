package webhook

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Ref refers to a webhook by its name. Its methods fail with
// [store.ErrNotFound] if there is none.
type Ref struct {
	r    *Registry
	name string
	seen kv.Seen
}

// AsSeen returns the reference with a condition. Its acts fail with [store.ErrConflict] unless the webhook
// still has that [Info.Incarnation].
func (w Ref) AsSeen(incarnation int64) Ref {
	w.seen = kv.Seen{Incarnation: incarnation}
	return w
}

// checkSeen takes a webhook that was read, and the error of reading it.
func (w Ref) checkSeen(h *schema.Hook, err error) error {
	if h.Incarnation == 0 {
		return err
	}
	return cmp.Or(w.seen.Check(h.Incarnation, ""), err)
}

// Info is a stored webhook.
type Info struct {
	// Spec has no secrets.
	Spec
	Paused bool
	// Disabled says why the webhook was disabled, or is empty.
	Disabled string
	// PublicKey, "whpk_…", verifies the calls of a webhook that signs by [Ed25519].
	PublicKey string
	// Incarnation tells it from an earlier webhook of the same name. Generation
	// starts at 1, and grows with each edit, pause, resumption or disabling.
	Incarnation, Generation int64
}

func newInfo(h *schema.Hook) Info {
	return Info{Spec: newSpec(h), Paused: h.Paused, Disabled: h.Disabled, PublicKey: h.PublicKey, Incarnation: h.Incarnation, Generation: h.Generation}
}

// Webhook refers to the named webhook.
func (r *Registry) Webhook(name string) Ref { return Ref{r: r, name: name} }

// Name is the webhook's name.
func (w Ref) Name() string { return w.name }

func (w Ref) stored() schema.Webhook { return schema.NewWebhook(w.r.db.Root(), w.name) }

func (w Ref) check() error { return check.Name("the name", w.name) }

func (w Ref) wrap(verb string, err error) error { return wrap(verb, "webhook", w.name, err) }

// Get reads the webhook.
func (w Ref) Get(ctx context.Context) (Info, error) {
	h, err := w.read(ctx)
	return newInfo(&h), w.wrap("get", err)
}

func (w Ref) read(ctx context.Context) (schema.Hook, error) {
	if err := w.check(); err != nil {
		return schema.Hook{}, err
	}
	h, err := w.stored().Read(ctx, w.r.db.Reader())
	return h, w.checkSeen(&h, err)
}

func (w Ref) readWithCursor(ctx context.Context) (schema.Hook, schema.StoredCursor, error) {
	if err := w.check(); err != nil {
		return schema.Hook{}, schema.StoredCursor{}, err
	}
	h, cursor, err := w.stored().ReadWithCursor(ctx, w.r.db.Reader())
	return h, cursor, w.checkSeen(&h, err)
}

// edit stores what change makes of the record as its next generation, unless that is the same.
func (w Ref) edit(ctx context.Context, change func(*schema.Hook) error) error {
	return kv.RetryOnConflict(ctx, func() error {
		old, err := w.read(ctx)
		if err != nil {
			return err
		}
		h := old
		if err := change(&h); err != nil || reflect.DeepEqual(h.Record, old.Record) {
			return err
		}
		h.Generation++
		return w.r.commit(ctx, w.stored().Put(&h))
	})
}

// Pause stops the calls, once those under way have finished. The webhook keeps its
// backlog, up to the topic's cap, and has no leader.
func (w Ref) Pause(ctx context.Context) error {
	return w.wrap("pause", w.edit(ctx, func(h *schema.Hook) error {
		h.Paused = true
		return nil
	}))
}

// Resume lets a webhook that is paused or disabled go on from its cursor, at once.
func (w Ref) Resume(ctx context.Context) error {
	return w.wrap("resume", w.edit(ctx, func(h *schema.Hook) error {
		h.Paused = false
		h.Disabled = ""
		return nil
	}))
}

// Delete removes the webhook, even a corrupt one, in one transaction with its
// cursor, its records of attempts and its election keys. Its leader is deposed by
// that, and cuts off its calls.
func (w Ref) Delete(ctx context.Context) error {
	h, err := w.read(ctx)
	if err == nil || errors.Is(err, kv.ErrCorrupt) {
		err = history.CommitDeleteEvenIfFull(ctx, w.r.db, []kv.Write{w.stored().Delete(&h)}, history.Deletion{Sort: history.Calls, Place: w.name})
	}
	return w.wrap("delete", err)
}
