package scheduler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
)

// DeadLetters is the failed jobs of one kind whose last errors are alike.
type DeadLetters struct {
	Kind string
	// Cause is the first line of the jobs' last errors, or a traceback's exception, with "…" for ids, numbers and quoted text. With the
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
	archived, err := q.countBoth(ctx, f, true, func(overlap *schema.Overlap) error {
		clear(groups)
		match := q.matcher(f)
		uncounted := seq.Where(q.records(ctx, Filter{IDs: f.IDs}), func(j schema.Job) bool { return !overlap.Has(q.name, &j) && match.matchesRecord(&j) })
		for j, err := range q.withCauses(ctx, uncounted) {
			if err != nil {
				return err
			}
			if match.matches(&j.Job, j.cause) {
				groups.add(&j.Job, j.cause)
			}
		}
		return nil
	})
	if err != nil {
		return nil, q.wrap("group the failed jobs of", err)
	}
	return q.deadLetters(ctx, groups, archived), nil
}

type deadLetterKey struct {
	kind  string
	cause schema.Cause
}

type deadLetterGroups map[deadLetterKey]*DeadLetters

func (groups deadLetterGroups) add(j *schema.Job, cause schema.Cause) {
	groups.addGroup(history.Group{Kind: j.Kind, Cause: string(cause), Count: 1, First: j.Finished, Last: j.Finished, LastJob: j.ID})
}

func (groups deadLetterGroups) addGroup(more history.Group) {
	key := deadLetterKey{kind: more.Kind, cause: schema.Cause(more.Cause)}
	first := more.First.Time()
	last := more.Last.Time()
	g := groups[key]
	if g == nil {
		g = &DeadLetters{Kind: more.Kind, Cause: more.Cause, First: first}
		groups[key] = g
	}
	g.Count += more.Count
	if first.Before(g.First) {
		g.First = first
	}
	if !last.Before(g.Last) {
		g.Last = last
		g.LastJob = more.LastJob
	}
}

// deadLetters returns the groups together with the archive's, the largest first.
func (q QueueRef) deadLetters(ctx context.Context, groups deadLetterGroups, archived []history.Group) (all []DeadLetters) {
	for _, g := range archived {
		groups.addGroup(g)
	}
	for g := range maps.Values(q.withReadableCauses(ctx, groups)) {
		all = append(all, *g)
	}
	slices.SortFunc(all, func(a, b DeadLetters) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cause, b.Cause))
	})
	return all
}

// withReadableCauses gives each group of encrypted jobs the cause of its last job. One whose job cannot be read keeps the digest, which
// selects its jobs as well.
func (q QueueRef) withReadableCauses(ctx context.Context, groups deadLetterGroups) deadLetterGroups {
	k := q.s.payloads()
	if !k.Encrypts() {
		return groups
	}
	var reads errgroup.Group
	reads.SetLimit(16)
	for key, g := range groups {
		if !key.cause.IsKeyed() {
			continue
		}
		reads.Go(func() error {
			info, _ := q.Job(g.LastJob).Get(payload.WithoutBlobs(ctx))
			for _, e := range info.Errors {
				if cause := schema.CauseOf(e.Text); cause.Keyed(k) == key.cause {
					g.Cause = string(cause)
				}
			}
			return nil
		})
	}
	_ = reads.Wait() // none fails
	readable := deadLetterGroups{}
	for _, g := range groups {
		readable.addGroup(history.Group{Kind: g.Kind, Cause: g.Cause, Count: g.Count, First: stamp.Of(g.First), Last: stamp.Of(g.Last), LastJob: g.LastJob})
	}
	return readable
}
