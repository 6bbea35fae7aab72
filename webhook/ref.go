package webhook

import (
	"context"
	"errors"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
)

// A Ref refers to a webhook by its name. Its methods fail with
// [store.ErrNotFound] if there is none.
type Ref struct {
	r    *Registry
	name string
}

// Info is a stored webhook.
type Info struct {
	// Spec has no secrets.
	Spec
	Paused bool
	// Disabled says why the webhook was disabled, or is empty.
	Disabled string
	// Incarnation tells it from an earlier webhook of the same name. Generation
	// starts at 1, and grows with each edit, pause, resumption or disabling.
	Incarnation, Generation int64
}

// Webhook refers to the named webhook.
func (r *Registry) Webhook(name string) Ref { return Ref{r, name} }

// Name is the webhook's name.
func (w Ref) Name() string { return w.name }

func (w Ref) check() error { return check.Name("the name", w.name) }

func (w Ref) wrap(verb string, err error) error { return wrap(verb, "webhook", w.name, err) }

// Get reads the webhook.
func (w Ref) Get(ctx context.Context) (Info, error) {
	h, err := w.read(ctx)
	return h.info(), w.wrap("get", err)
}

// Pause stops the calls, once those under way have finished. The webhook keeps its
// backlog for as long as the topic retains it, and has no leader.
func (w Ref) Pause(ctx context.Context) error {
	return w.wrap("pause", w.edit(ctx, func(h *hook) error {
		h.Paused = true
		return nil
	}))
}

// Resume lets a webhook that is paused or disabled go on from its cursor, at once.
func (w Ref) Resume(ctx context.Context) error {
	return w.wrap("resume", w.edit(ctx, func(h *hook) error {
		h.Paused, h.Disabled = false, ""
		return nil
	}))
}

// Delete removes the webhook, even a corrupt one, in one transaction with its
// cursor, its records of attempts and its election keys. Its leader is deposed by
// that, and cuts off its calls.
func (w Ref) Delete(ctx context.Context) error {
	h, err := w.read(ctx)
	if err == nil || errors.Is(err, kv.ErrCorrupt) {
		_, err = w.r.db.Committer().Commit(ctx, kv.Write{
			Verb:   "delete",
			Guards: []kv.Guard{w.alive(h)},
			Ops:    append(w.r.db.Root().DeleteScope(w.scope()), kv.DeleteSpan(kv.Prefix(w.key(""))), kv.DeleteSpan(kv.Prefix(w.deliveries()))),
		})
	}
	return w.wrap("delete", err)
}
