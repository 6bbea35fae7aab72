package payload

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/kv"
)

// Status is how a store keeps its content. Package payloads describes the fields.
type Status struct {
	Place    Place
	Keep     time.Duration
	Tallies  []Tally
	IsFull   bool
	DataKeys int
	Required bool
	// Lacks is why this process cannot read some of it.
	Lacks []error
}

// Status probes what the process has.
func (k *Keeper) Status(ctx context.Context) (s Status, _ error) {
	pages, err := k.db.Reader().FirstPages(ctx, 2, kv.Prefix(k.key(keysDir)), kv.Span{Key: k.key(requiredKey)}, kv.Prefix(k.key(talliesDir)))
	if err != nil {
		return s, err
	}
	s.DataKeys = int(pages[0].Count)
	s.Required = pages[1].Count > 0
	for _, e := range pages[2].Entries {
		tally, _, _ := kv.Decode[Tally](e) // a corrupt one counts nothing
		s.Tallies = append(s.Tallies, tally)
	}

	to, err := k.findTarget(ctx)
	switch lack, _ := errors.AsType[*Lack](err); {
	case err == nil:
		s.Place = to.name
		s.IsFull = to.isFull
		s.Lacks = to.probeNow(ctx)
	case lack != nil:
		s.Place = InBlobs
		s.Lacks = []error{lack}
	case !errors.Is(err, errNoPlace):
		return s, err
	}
	if k.keys != nil {
		s.Lacks = append(s.Lacks, k.keys.reach.probeNow(ctx)...)
	} else if s.DataKeys > 0 {
		s.Lacks = append(s.Lacks, k.without(Key))
	}
	s.Keep, err = k.keep(ctx, s.Place)
	return s, err
}

func (r *reach) probeNow(ctx context.Context) []error {
	r.doubt()
	if err := r.check(ctx); err != nil {
		return []error{err}
	}
	return nil
}
