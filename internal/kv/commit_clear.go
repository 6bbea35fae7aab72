package kv

import "context"

// Clear empties a span that is too big for one transaction, a thousand keys to a
// commit, each under the given guards.
func (c *Committer) Clear(ctx context.Context, span Span, guards ...Guard) error {
	for {
		page, err := c.reader.page(ctx, span, 1000, 0, true)
		if err != nil || len(page.Entries) == 0 {
			return err
		}
		rest := span.After(page.Entries[len(page.Entries)-1].Key)
		_, err = c.Commit(ctx, Write{
			Verb:   "clear",
			Name:   span.Key,
			Guards: guards,
			Ops:    []Op{DeleteSpan(Span{Key: span.Key, End: rest.Key})},
		})
		if err != nil || !page.More {
			return err
		}
		span = rest
	}
}
