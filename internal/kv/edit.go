package kv

import "context"

// Edit applies change to the settings at key, which start as zero if they are
// absent or corrupt. It writes nothing if that leaves them as they were.
func Edit[T comparable](ctx context.Context, reader *Reader, committer *Committer, key string, change func(*T), guards ...Guard) error {
	return RetryOnConflict(ctx, func() error {
		stored, _, err := reader.Get(ctx, key)
		if err != nil {
			return err
		}
		old, unknown, corrupt := Decode[T](stored)
		value := old
		change(&value)
		if value == old && stored.Exists() && corrupt == nil {
			return nil
		}
		_, err = committer.Commit(ctx, Write{
			Verb:   "store the settings",
			Guards: append(guards, Modified(key, stored.Modified)),
			Ops:    []Op{Encode(key, value, unknown)},
		})
		return err
	})
}
