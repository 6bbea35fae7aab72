package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/kv"
)

// isComplete reports whether the secrets of a spec keep nothing of those that are stored.
func isComplete(s *schema.Settings, given schema.Secrets) bool {
	for _, values := range given.Headers {
		if len(values) == 0 {
			return false
		}
	}
	return given.Secret != "" && given.User != schema.Hidden && (s.OAuth.TokenURL == "" || given.ClientSecret != "")
}

// revise gives a record a spec's settings, and those secrets that it gives. It needs
// the record's key only if its secrets may change.
//
// A spec that gives all the secrets replaces ones that are damaged and, if overLostKey is set,
// ones whose key this process lacks.
func (r *Registry) revise(h *schema.Hook, spec Spec, overLostKey bool) error {
	var badURL, badTokenURL error
	spec.URL, badURL = mask.RestoreURL(spec.URL, h.URL)
	spec.OAuth.TokenURL, badTokenURL = mask.RestoreURL(spec.OAuth.TokenURL, h.OAuth.TokenURL)
	next, given, err := spec.split()
	if next.OAuth.TokenURL != h.OAuth.TokenURL {
		err = errors.Join(err, spec.OAuth.checkTransport())
	}
	if err := errors.Join(err, badURL, badTokenURL); err != nil {
		return err
	}
	if h.Topic != "" && h.Topic != next.Topic {
		return check.Invalid(fmt.Errorf("its Topic is %q, and cannot be changed: delete it, and create another", h.Topic))
	}
	if h.Topic != "" && spec.Signing != "" && spec.Secret == "" && spec.Signing != signingOf(h) {
		return check.Invalid(fmt.Errorf("it signs by %s: to change that without a gap, rotate it to a secret for %s", signingOf(h), spec.Signing))
	}
	mayChange, err := secretsMayChange(h.Settings, next, given)
	clientMayChange, badClient := clientSecretMayChange(h.Settings, next, given)
	if h.Topic != "" && !slices.Equal(h.Types, next.Types) {
		h.TypesEdited = r.now()
	}
	h.Settings = next
	if err := errors.Join(err, badClient); err != nil || !mayChange && !clientMayChange {
		return err
	}
	old, unknown, err := r.caller.Ring.Secrets(h)
	if err != nil && (!isComplete(&next, given) || errors.Is(err, ErrNoKey) && !overLostKey) {
		return err
	}
	merged, err := mergeSecrets(old, given, r.now())
	if next.OAuth.TokenURL != "" {
		merged.ClientSecret = cmp.Or(given.ClientSecret, old.ClientSecret)
	}
	if err == nil && !reflect.DeepEqual(merged, old) {
		r.caller.Ring.SetSecrets(h, merged, unknown)
	}
	return err
}

// secretsMayChange refuses an edit that would take stored secrets to another host.
func secretsMayChange(was, next schema.Settings, given schema.Secrets) (bool, error) {
	before := was.ParsedURL()
	moved := !mask.SameOrigin(was.URL, next.URL)
	keepsUser := given.User == schema.Hidden
	if keepsUser && (before.User == nil || moved) {
		return false, check.Invalid(fmt.Errorf("the URL's user info is %q, which keeps what is stored for the same host, and nothing is: give the real one", schema.Hidden))
	}
	userChanges := !keepsUser && (given.User != "" || before.User != nil)
	changes := given.Secret != "" || userChanges || !slices.Equal(was.Headers, next.Headers)
	for name, values := range given.Headers {
		if moved && len(values) == 0 {
			return false, check.Invalid(fmt.Errorf("header %q has no value, which keeps what is stored for the same host, and nothing is: give the real one", name))
		}
		changes = changes || len(values) > 0
	}
	return changes, nil
}

// clientSecretMayChange refuses an edit that would take a stored client secret, or its tokens, to another host.
func clientSecretMayChange(was, next schema.Settings, given schema.Secrets) (bool, error) {
	switch {
	case next.OAuth.TokenURL == "":
		return was.OAuth.TokenURL != "", nil
	case given.ClientSecret != "":
		return true, nil
	case was.OAuth.TokenURL == "":
		return false, check.Refuse("OAuth.ClientSecret is empty")
	case !mask.SameOrigin(was.OAuth.TokenURL, next.OAuth.TokenURL) || !mask.SameOrigin(was.URL, next.URL):
		return false, check.Refuse("OAuth.ClientSecret is empty, which keeps what is stored only for the same hosts: give it again")
	}
	return false, nil
}

// mergeSecrets takes from old whatever given leaves as it is. It does not undo a rotation during
// its overlap.
func mergeSecrets(old, given schema.Secrets, now stamp.Time) (schema.Secrets, error) {
	merged := old
	rotatedOut := slices.ContainsFunc(old.Retired(), func(r schema.Retired) bool { return r.Secret == given.Secret && now < r.Until })
	if given.Secret != "" && given.Secret != old.Secret && !rotatedOut {
		merged = schema.Secrets{Secret: given.Secret}
	}
	merged.ClientSecret = ""
	merged.User = given.User
	if given.User == schema.Hidden {
		merged.User = old.User
	}
	merged.Headers = given.Headers.Clone()
	for name, values := range merged.Headers {
		if len(values) > 0 {
			continue
		}
		if len(old.Headers[name]) == 0 {
			return merged, check.Invalid(fmt.Errorf("header %q has no value", name))
		}
		merged.Headers[name] = old.Headers[name]
	}
	return merged, nil
}

// Rotate makes secret the webhook's secret, or else a generated one of the kind that it
// has. It returns what the receiver needs: the secret, or the public key of one for
// [Ed25519]. For the overlap, calls carry a signature by the old secret as well, so that
// the receiver can change over at its own pace, even to another [Signing]. The overlaps of earlier
// rotations go on, unless this one is zero. Rotating to the secret that it already has changes nothing.
func (w Ref) Rotate(ctx context.Context, secret string, overlap time.Duration) (string, error) {
	err := check.AtLeast("the overlap", overlap, 0)
	if secret != "" {
		_, badSecret := signature.Parse(secret)
		err = errors.Join(check.Invalid(badSecret), err)
	}
	if err != nil {
		return "", w.wrap("rotate", err)
	}
	err = w.edit(ctx, func(h *schema.Hook) error {
		if secret == "" {
			secret, _ = NewSecret(signingOf(h)) // which is valid
		}
		s, unknown, err := w.r.caller.Ring.Secrets(h)
		if err != nil || s.Secret == secret {
			return err
		}
		if err := s.Rotate(secret, overlap, w.r.now()); err != nil {
			return err
		}
		w.r.caller.Ring.SetSecrets(h, s, unknown)
		return nil
	})
	return unlessRefused(forReceiver(secret), err), w.wrap("rotate", err)
}

// A SecretInfo is what a webhook's receiver needs.
type SecretInfo struct {
	// Secret is the secret, or the public key of one for [Ed25519].
	Secret string
	// OverlapEnds is when the last of its earlier secrets stops signing, or zero if none signs.
	OverlapEnds time.Time
}

// Secret reads that. It fails with [ErrNoKey] if the secrets are encrypted with a key that this process lacks.
func (w Ref) Secret(ctx context.Context) (SecretInfo, error) {
	h, err := w.read(ctx)
	if err != nil {
		return SecretInfo{}, w.wrap("read the secret of", err)
	}
	s, _, err := w.r.caller.Ring.Secrets(&h)
	var ends stamp.Time
	for _, retired := range s.Retired() {
		if retired.Until > w.r.now() {
			ends = max(ends, retired.Until)
		}
	}
	return SecretInfo{Secret: forReceiver(s.Secret), OverlapEnds: ends.Time()}, w.wrap("read the secret of", err)
}

// unlessRefused returns a secret that was, or may have been, stored.
func unlessRefused(secret string, err error) string {
	if err != nil && !errors.Is(err, kv.ErrUnknown) {
		return ""
	}
	return secret
}

// Reseal encrypts, with the first of [Config.Keys], the secrets of every webhook
// that are stored otherwise, and returns how many. It goes on past a webhook that
// it cannot open, and names it in the error.
//
// To change keys, give every process the new one as its last; then as its first;
// then call Reseal, and drop the old one.
func (r *Registry) Reseal(ctx context.Context) (resealed int, err error) {
	ids := r.caller.Ring.IDs()
	if len(ids) == 0 {
		return 0, check.Refuse("reseal: Keys is empty")
	}
	var errs []error
	for info, err := range r.Webhooks(ctx, Filter{}) {
		w := r.Webhook(info.Name)
		if err == nil {
			err = w.wrap("reseal", kv.RetryOnConflict(ctx, func() error {
				h, err := w.read(ctx)
				if err != nil || h.Sealed != nil && h.Sealed.Key == ids[0] {
					return err
				}
				s, unknown, err := r.caller.Ring.Secrets(&h)
				if err != nil {
					return err
				}
				r.caller.Ring.SetSecrets(&h, s, unknown)
				err = r.commit(ctx, w.stored().Put(&h))
				if err == nil {
					resealed++
				}
				return err
			}))
		}
		switch {
		case errors.Is(err, ErrNoKey), errors.Is(err, kv.ErrCorrupt):
			errs = append(errs, err)
		case err != nil && !errors.Is(err, kv.ErrNotFound):
			return resealed, err
		}
	}
	return resealed, errors.Join(errs...)
}
