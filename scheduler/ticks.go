package scheduler

import (
	"context"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
)

// History yields what became of the schedule's ticks, latest first: [ScheduleInfo.Recent], and then what the archive has. An error ends it.
func (r ScheduleRef) History(ctx context.Context) iter.Seq2[TickStretch, error] {
	return func(yield func(TickStretch, error) bool) {
		info, err := r.Get(ctx)
		if err != nil {
			yield(TickStretch{}, err)
			return
		}
		query := history.TickQuery{Queue: r.queue.name, Schedule: r.name, Incarnation: info.Incarnation}
		for _, s := range slices.Backward(info.Recent) {
			query.Before = stamp.Earliest(query.Before, stamp.Of(s.First))
			if !yield(s, nil) {
				return
			}
		}
		archive, err := history.Find(ctx, r.queue.s.db)
		archived := seq.Of[history.Ticks](nil, err)
		if archive != nil {
			archived = archive.Ticks(ctx, query)
		}
		for s, err := range archived {
			if !yield(TickStretch{Fate: TickFate(s.Fate), First: s.First.Time(), Last: s.Last.Time(), Count: s.Count}, r.wrap("read the history of", err)) {
				return
			}
		}
	}
}
