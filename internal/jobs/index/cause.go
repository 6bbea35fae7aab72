package index

import (
	"context"
	"slices"
	"unique"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// causesPerRead bounds what one read of errors holds: each job's can be 40 KiB.
const causesPerRead = 128

// LoadCauses has the index learn why a queue's failed jobs failed. A record does not say that, so read is asked, once
// for each job.
func (x *Index) LoadCauses(ctx context.Context, queueName string, read func(ids []string) ([]schema.Cause, error)) error {
	type unknown struct {
		entry    *entry
		revision int64
	}
	var all []unknown
	err := x.read(ctx, func() {
		for _, e := range x.queue(queueName).order {
			if !e.deleted && e.state.Value() == schema.Failed && e.cause == noCauseYet {
				all = append(all, unknown{entry: e, revision: e.revision})
			}
		}
	})
	if err != nil {
		return err
	}
	for some := range slices.Chunk(all, causesPerRead) {
		ids := make([]string, len(some))
		for i, u := range some {
			ids[i] = u.entry.id
		}
		causes, err := read(ids)
		if err != nil {
			return err
		}
		x.mu.Lock()
		for i, u := range some {
			if u.entry.revision == u.revision {
				u.entry.cause = unique.Make(causes[i])
			}
		}
		x.mu.Unlock()
	}
	return nil
}

var noCauseYet = unique.Make(schema.Cause(""))
