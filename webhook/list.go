package webhook

import (
	"context"
	"errors"
	"iter"

	"github.com/tenure/tenure/internal/base/search"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Filter selects webhooks. The zero value selects all.
type Filter struct {
	// Prefix is what their names start with. Only those are read, so name a customer's
	// webhooks "<customer>/<name>", with a separator that no customer's own name has.
	Prefix string
	// Topic, if not empty, must match.
	Topic string
	// Search, if not empty, must be part of the name, in any letter case.
	Search string
	// After is the name of the last webhook of the previous page.
	After string
}

// Webhooks yields the webhooks in the order of their names. A
// corrupt one has its name, and an error that matches [store.ErrCorrupt]. Any
// other error ends the listing.
func (r *Registry) Webhooks(ctx context.Context, f Filter) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for h, err := range r.hooks(ctx, f) {
			if !yield(newInfo(&h), err) {
				return
			}
		}
	}
}

func (r *Registry) hooks(ctx context.Context, f Filter) iter.Seq2[schema.Hook, error] {
	return func(yield func(schema.Hook, error) bool) {
		for h, err := range schema.ScanHooks(ctx, r.db.Reader(), r.db.Root(), f.Prefix, f.After, search.For(f.Search)) {
			scanFailed := err != nil && !errors.Is(err, kv.ErrCorrupt)
			matches := f.Topic == "" || f.Topic == h.Topic
			if (matches || scanFailed) && !yield(h, err) {
				return
			}
		}
	}
}
