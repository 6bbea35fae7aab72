package webhook

import (
	"context"
	"errors"
	"reflect"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Create adds a webhook. It fails with [store.ErrExists].
//
// If the spec has no secret, it returns the one that it generated, even with
// [store.ErrUnknown]. Only [Ref.Secret] reads it later. For [Ed25519] it returns the public
// key instead, which is also [Info.PublicKey].
func (r *Registry) Create(ctx context.Context, spec Spec) (secret string, err error) {
	w := r.Webhook(spec.Name)
	secret, err = w.create(ctx, spec)
	return secret, w.wrap("create", err)
}

func (w Ref) create(ctx context.Context, spec Spec) (generated string, err error) {
	if spec.Secret == "" {
		spec.Secret, err = NewSecret(spec.Signing)
		if err != nil {
			return "", err
		}
		generated = forReceiver(spec.Secret)
	}
	h := schema.Hook{Record: schema.Record{Generation: 1}, Name: w.name}
	if err := w.r.revise(&h, spec, false); err != nil {
		return "", err
	}
	err = kv.RetryOnConflict(ctx, func() error {
		first, topic, err := w.r.Topic(h.Topic).locate(ctx, spec.Start)
		if err != nil {
			return err
		}
		return w.r.commit(ctx, w.stored().Create(h.Record, topic, first)...)
	})
	return unlessRefused(generated, err), err
}

// Put creates a webhook as [Registry.Create] does, or edits the one of that name.
// Every process can call it at start: putting the same again changes nothing, and
// no put moves the cursor or resumes a webhook that is paused or disabled. Nor does one
// undo a rotation during its overlap.
func (r *Registry) Put(ctx context.Context, spec Spec) (secret string, err error) {
	w := r.Webhook(spec.Name)
	err = kv.RetryOnConflict(ctx, func() error {
		err := w.update(ctx, spec, false, func(*schema.Hook) bool { return true })
		if errors.Is(err, kv.ErrNotFound) {
			secret, err = w.create(ctx, spec)
			if errors.Is(err, kv.ErrExists) {
				return kv.ErrConflict
			}
		}
		return err
	})
	return secret, w.wrap("put", err)
}

// Update stores info.Spec, if the webhook is as it was read. It fails with
// [store.ErrConflict] or [store.ErrNotFound]. The edit reaches the leader at once,
// and ends a back-off.
//
// If the webhook's key is lost, give all its secrets anew: the Secret, each header's value,
// any user info and any client secret. That needs no key. [Registry.Put] does not do this, so that a process which
// starts without the key cannot undo the encryption.
func (r *Registry) Update(ctx context.Context, info Info) error {
	w := r.Webhook(info.Name)
	return w.wrap("update", w.update(ctx, info.Spec, true, func(h *schema.Hook) bool {
		return h.Incarnation == info.Incarnation && h.Generation == info.Generation
	}))
}

func (w Ref) update(ctx context.Context, spec Spec, overLostKey bool, expected func(*schema.Hook) bool) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	return w.edit(ctx, func(h *schema.Hook) error {
		if !expected(h) {
			return kv.Stale("someone has edited the webhook")
		}
		return w.r.revise(h, spec, overLostKey)
	})
}

// WouldChange reports whether [Registry.Put] would write anything now, or returns
// the error that it would. Unlike a spec that was read, it sees the secrets.
func (r *Registry) WouldChange(ctx context.Context, spec Spec) (bool, error) {
	w := r.Webhook(spec.Name)
	old, err := w.read(ctx)
	if errors.Is(err, kv.ErrNotFound) {
		_, _, err = r.Topic(spec.Topic).locate(ctx, spec.Start)
	}
	h := old
	if err == nil {
		err = r.revise(&h, spec, false)
	}
	return err == nil && !reflect.DeepEqual(h.Record, old.Record), w.wrap("put", err)
}
