package scheduler

import (
	"cmp"
	"context"
	"reflect"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Defaults returns the options that [Kind.With] has given a kind, in the process that last began to handle it. They are zero for a
// kind that has none, or only those that its handler applies by itself.
func (s *Scheduler) Defaults(ctx context.Context, kind string) (Options, error) {
	if check.Name("", kind) != nil {
		return Options{}, nil // no kind has such a name
	}
	stored, _, err := s.db.Reader().Gathered().Get(ctx, schema.DefaultsKey(s.db.Root(), kind))
	if err != nil || !stored.Exists() {
		return Options{}, err
	}
	opener := s.payloads().Opener(ctx, "")
	stored.Value = opener.Value(stored.Value)
	o, _, err := kv.Decode[Options](stored)
	return o, cmp.Or(opener.Err, err)
}

// encodeDefaults returns nil if a job of the kind does the same without them.
func encodeDefaults(o Options) []byte {
	if reflect.DeepEqual(o, Options{Timeout: o.Timeout, MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, MaxBackoff: o.MaxBackoff}) {
		return nil
	}
	data, _ := lossless.Encode(o, nil) // options that cannot be written are refused with each job
	return data
}
