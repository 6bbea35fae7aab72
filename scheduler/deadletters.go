package scheduler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// DeadLetters is the failed jobs of one kind whose last errors are alike.
type DeadLetters struct {
	Kind string
	// Cause is the first line of the jobs' last errors, with "…" for ids, numbers and quoted text. With the
	// kind, it selects these jobs: see [Filter.Cause].
	Cause string
	Count int
	// First and Last are when the earliest and the latest of them failed, and LastJob is the id of the latest.
	First, Last time.Time
	LastJob     string
}

// DeadLetters groups the queue's failed jobs that match, the largest group first, so that an outage is
// one group. It reads all their errors: to ask often, use a [QueuesMirror].
func (q QueueRef) DeadLetters(ctx context.Context, f Filter) ([]DeadLetters, error) {
	f.States = []State{Failed}
	groups := deadLetterGroups{}
	for j, err := range q.withCauses(ctx, q.records(ctx, f)) {
		if err != nil {
			return nil, q.wrap("group the failed jobs of", err)
		}
		groups.add(&j.Job, j.cause)
	}
	return groups.sorted(), nil
}

type deadLetterKey struct {
	kind  string
	cause schema.Cause
}

type deadLetterGroups map[deadLetterKey]*DeadLetters

func (groups deadLetterGroups) add(j *schema.Job, cause schema.Cause) {
	key := deadLetterKey{kind: j.Kind, cause: cause}
	failed := j.Finished.Time()
	g := groups[key]
	if g == nil {
		g = &DeadLetters{Kind: j.Kind, Cause: string(cause), First: failed}
		groups[key] = g
	}
	g.Count++
	if failed.Before(g.First) {
		g.First = failed
	}
	if !failed.Before(g.Last) {
		g.Last = failed
		g.LastJob = j.ID
	}
}

func (groups deadLetterGroups) sorted() (all []DeadLetters) {
	for g := range maps.Values(groups) {
		all = append(all, *g)
	}
	slices.SortFunc(all, func(a, b DeadLetters) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cause, b.Cause))
	})
	return all
}
