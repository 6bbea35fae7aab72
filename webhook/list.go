package webhook

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// A Filter selects webhooks. The zero value selects all.
type Filter struct {
	// Prefix is what their names start with. Only those are read, so name a customer's
	// webhooks "<customer>/<name>", with a separator that no customer's own name has.
	Prefix string
	// Topic, if not empty, must match.
	Topic string
}

// Webhooks yields the webhooks in the order of their names. A
// corrupt one has its name, and an error that matches [store.ErrCorrupt]. Any
// other error ends the listing.
func (r *Registry) Webhooks(ctx context.Context, f Filter) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for h, err := range r.hooks(ctx, f) {
			if !yield(h.info(), err) {
				return
			}
		}
	}
}

func (r *Registry) hooks(ctx context.Context, f Filter) iter.Seq2[hook, error] {
	return func(yield func(hook, error) bool) {
		dir := r.db.Root().Key(mirrored + webhooksDir)
		for e, err := range r.db.Reader().Scan(ctx, kv.Prefix(dir+kv.Escape(f.Prefix))) {
			if err != nil {
				yield(hook{}, fmt.Errorf("list webhooks: %w", err))
				return
			}
			owner, isSpec := strings.CutSuffix(e.Key, "/"+specKey)
			if name, ok := kv.Name(owner, dir); ok && isSpec {
				if h, err := decodeHook(name, e); (f.Topic == "" || f.Topic == h.Topic) && !yield(h, err) {
					return
				}
			}
		}
	}
}
