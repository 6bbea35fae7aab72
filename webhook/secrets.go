package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/signature"
	"github.com/tenure/tenure/internal/stamp"
)

// secrets is the part of a spec that is never read back.
type secrets struct {
	Secret string `json:"secret"`
	// Previous signs too, until a rotation's overlap ends.
	Previous      string      `json:"previous,omitempty"`
	PreviousUntil stamp.Time  `json:"previous_until,omitempty"`
	User          string      `json:"user,omitempty"` // "name:password"
	Headers       http.Header `json:"headers,omitempty"`
}

// isComplete reports whether the secrets of a spec keep nothing of those that are stored.
func (s secrets) isComplete() bool {
	for _, values := range s.Headers {
		if len(values) == 0 {
			return false
		}
	}
	return s.Secret != "" && s.User != hidden
}

func (r *Registry) open(h hook) (secrets, lossless.Unknown, error) {
	if h.Sealed == nil {
		return h.Secrets, nil, nil
	}
	plain, err := r.ring.Open(h.name, h.Sealed)
	if errors.Is(err, ErrNoKey) {
		return secrets{}, nil, err
	}
	s, unknown, malformed := lossless.Decode[secrets](plain)
	if err != nil || malformed != nil {
		return secrets{}, nil, fmt.Errorf("its secrets are %w: they do not decrypt", kv.ErrCorrupt)
	}
	return s, unknown, nil
}

// keep puts secrets in a record, encrypted if this process has a key.
func (r *Registry) keep(h *hook, s secrets, unknown lossless.Unknown) {
	if h.Sealed = r.ring.Seal(h.name, kv.Encode("", s, unknown).Value); h.Sealed != nil {
		s = secrets{}
	}
	h.Secrets = s
}

// revise gives a record a spec's settings, and those secrets that it gives. It needs
// the record's key only if its secrets may change.
//
// A spec that gives all the secrets replaces ones that are damaged and, if overLostKey is set,
// ones whose key this process lacks.
func (r *Registry) revise(h *hook, spec Spec, overLostKey bool) error {
	was := h.settings
	next, given, err := spec.split()
	if err != nil {
		return err
	}
	if was.Topic != "" && was.Topic != next.Topic {
		return check.Invalid(fmt.Errorf("its Topic is %q, and cannot be changed: delete it, and create another", was.Topic))
	}
	h.settings = next
	before, after := parsed(was.URL), parsed(next.URL)
	moved := before.Scheme != after.Scheme || before.Host != after.Host
	if given.User == hidden && (before.User == nil || moved) {
		return check.Invalid(fmt.Errorf("the URL's user info is %q, which keeps what is stored for the same host, and nothing is", hidden))
	}
	changes := given.Secret != "" || given.User != hidden && (given.User != "" || before.User != nil) || !slices.Equal(was.Headers, next.Headers)
	for name, values := range given.Headers {
		if moved && len(values) == 0 {
			return check.Invalid(fmt.Errorf("header %q has no value, which keeps what is stored for the same host, and nothing is", name))
		}
		changes = changes || len(values) > 0
	}
	if !changes {
		return nil
	}

	old, unknown, err := r.open(*h)
	if err != nil && (!given.isComplete() || errors.Is(err, ErrNoKey) && !overLostKey) {
		return err
	}
	s := old
	rotatedOut := given.Secret == old.Previous && r.now() < old.PreviousUntil
	if given.Secret != "" && given.Secret != old.Secret && !rotatedOut {
		s = secrets{Secret: given.Secret}
	}
	if s.User, s.Headers = given.User, given.Headers.Clone(); s.User == hidden {
		s.User = old.User
	}
	for name, values := range s.Headers {
		if len(values) == 0 {
			if s.Headers[name] = old.Headers[name]; len(old.Headers[name]) == 0 {
				return check.Invalid(fmt.Errorf("header %q has no value", name))
			}
		}
	}
	if !reflect.DeepEqual(s, old) {
		r.keep(h, s, unknown)
	}
	return nil
}

// parsed returns an empty URL for one that is malformed.
func parsed(raw string) *url.URL {
	u, _ := url.Parse(raw)
	return cmp.Or(u, &url.URL{})
}

// Rotate makes secret, or a generated one if that is empty, the webhook's secret,
// and returns it. For the overlap, calls carry a signature by the old secret as
// well, so that the receiver can change over at its own pace. Rotating to the
// secret that it already has changes nothing.
func (w Ref) Rotate(ctx context.Context, secret string, overlap time.Duration) (string, error) {
	secret = cmp.Or(secret, signature.Generate())
	_, err := signature.Parse(secret)
	if err = errors.Join(check.Invalid(err), check.AtLeast("the overlap", overlap, 0)); err != nil {
		return "", w.wrap("rotate", err)
	}
	err = w.edit(ctx, func(h *hook) error {
		s, unknown, err := w.r.open(*h)
		if err != nil || s.Secret == secret {
			return err
		}
		if s.Secret, s.Previous, s.PreviousUntil = secret, s.Secret, w.r.now().Add(overlap); overlap == 0 {
			s.Previous, s.PreviousUntil = "", 0
		}
		w.r.keep(h, s, unknown)
		return nil
	})
	return unlessRefused(secret, err), w.wrap("rotate", err)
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
	ids := r.ring.IDs()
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
				s, unknown, err := r.open(h)
				if err != nil {
					return err
				}
				r.keep(&h, s, unknown)
				if _, err = r.db.Committer().Commit(ctx, w.store(h)); err == nil {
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
