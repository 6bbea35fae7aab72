package scheduler

import (
	"context"
	"iter"
	"slices"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A QueuesMirror is a [Mirror] of all the queues on one watch, so that a queue without jobs
// costs next to nothing. Where a method takes a queue's name, an empty one is the default queue.
type QueuesMirror struct {
	finder
	s     *Scheduler
	index *index.Index
}

// MirrorQueues returns a mirror of all the queues. Its methods wait until it runs.
func (s *Scheduler) MirrorQueues() *QueuesMirror {
	root := s.db.Root()
	x := index.New(s.db.Feeds(), root, schema.AllQueuesSpan(root))
	return &QueuesMirror{finder: index.NewFinder(x, s.now), s: s, index: x}
}

// Run is [Mirror.Run].
func (m *QueuesMirror) Run(ctx context.Context) error { return m.index.Run(ctx) }

// Statuses is [Scheduler.Statuses].
func (m *QueuesMirror) Statuses(ctx context.Context) ([]QueueStatus, error) {
	return m.s.statuses(ctx, func(names []string, archived *schema.Overlap) ([]index.Summary, error) {
		return m.index.Summaries(ctx, names, m.s.now(), archived)
	})
}

// Totals counts the jobs that all the queues together have in etcd, by state.
func (m *QueuesMirror) Totals(ctx context.Context) (map[State]int, error) {
	jobs, err := m.index.Total(ctx, m.s.now())
	return byState(jobs.Phases.Map()), err
}

// Outcomes is [Mirror.Outcomes], for all the queues together.
func (m *QueuesMirror) Outcomes() map[State]int64 { return byState(m.index.Outcomes()) }

// Jobs is [Mirror.Jobs].
func (m *QueuesMirror) Jobs(ctx context.Context, queue string, f Filter) iter.Seq2[JobInfo, error] {
	return m.s.Queue(queue).indexedJobs(ctx, m.index, f)
}

// count counts a queue's jobs that match in the archive, and calls visit with each of the others, and with the cause of one that
// has failed, if they are counted by that. Before it goes through them it calls begin, which it may do more than once.
func (m *QueuesMirror) count(ctx context.Context, queue string, f Filter, byCause bool, begin func(), visit func(*schema.Job, schema.Cause)) ([]history.Group, error) {
	q := m.s.Queue(queue)
	match := q.matcher(f)
	groups, err := q.countBoth(ctx, f, byCause, func(archived *schema.Overlap) error {
		if byCause || f.Cause != "" {
			if err := q.loadCauses(ctx, m.index); err != nil {
				return err
			}
		}
		begin()
		return m.index.Each(ctx, q.name, func(j *schema.Job, cause schema.Cause) {
			if !archived.Has(q.name, j) && match.matches(j, cause) {
				visit(j, cause)
			}
		})
	})
	return groups, q.wrap("read", err)
}

// CountByState counts a queue's jobs that match.
func (m *QueuesMirror) CountByState(ctx context.Context, queue string, f Filter) (map[State]int, error) {
	var live index.Phases
	now := m.s.now()
	archived, err := m.count(ctx, queue, f, false, func() { live = index.Phases{} }, func(j *schema.Job, _ schema.Cause) { live.Add(j.Phase(now)) })
	counts := byState(live.Map())
	for _, g := range archived {
		counts[State(g.State)] += g.Count
	}
	return counts, err
}

// MaxIDs is how many [QueuesMirror.IDs] returns at most.
const MaxIDs = 1_000_000

// IDs returns the ids of a queue's latest jobs that match, oldest first. With [Filter.IDs], an action can then be
// limited to the jobs that someone has confirmed.
func (m *QueuesMirror) IDs(ctx context.Context, queue string, f Filter) (ids []string, err error) {
	q := m.s.Queue(queue)
	if err := q.check(); err != nil {
		return nil, q.wrap("read", err)
	}
	f.After = ""
	for j, err := range q.newestFirst(ctx, m.index, f) {
		if err != nil {
			return nil, q.wrap("read", err)
		}
		ids = append(ids, j.ID)
		if len(ids) == MaxIDs {
			break
		}
	}
	slices.Reverse(ids)
	return ids, nil
}

// DeadLetters is [QueueRef.DeadLetters]. It reads each job's errors only once.
func (m *QueuesMirror) DeadLetters(ctx context.Context, queue string, f Filter) ([]DeadLetters, error) {
	f.States = []State{Failed}
	groups := deadLetterGroups{}
	archived, err := m.count(ctx, queue, f, true, func() { clear(groups) }, func(j *schema.Job, cause schema.Cause) {
		if cause != "" { // or it has failed in this very moment
			groups.add(j, cause)
		}
	})
	return m.s.Queue(queue).deadLetters(ctx, groups, archived), err
}

// Why is [JobRef.Why].
func (m *QueuesMirror) Why(ctx context.Context, queue, id string) (Why, error) {
	return m.s.Queue(queue).Job(id).why(ctx, m.s.Queue(queue).eachIndexed(ctx, m.index))
}

// Tenants is [QueueRef.Tenants].
func (m *QueuesMirror) Tenants(ctx context.Context, queue string) ([]TenantStatus, error) {
	q := m.s.Queue(queue)
	return q.tenants(func() ([]index.Summary, error) { return m.index.Summaries(ctx, []string{q.name}, m.s.now(), nil) })
}

// Batches is [QueueRef.Batches].
func (m *QueuesMirror) Batches(ctx context.Context, queue string) ([]BatchInfo, error) {
	q := m.s.Queue(queue)
	if err := q.check(); err != nil {
		return nil, q.wrap("list the batches of", err)
	}
	var count *memberCount
	err := m.index.EachMember(ctx, q.name,
		func(batches []schema.Batch) (wanted bool) {
			count = newMemberCount(batches)
			return count.isNeeded()
		},
		func(j *schema.Job) { count.add(j) })
	if err != nil {
		return nil, q.wrap("list the batches of", err)
	}
	infos, err := q.withArchivedBatches(ctx, count.infos(q.name))
	return infos, q.wrap("list the batches of", err)
}

func (q QueueRef) loadCauses(ctx context.Context, x *index.Index) error {
	return x.LoadCauses(ctx, q.name, func(ids []string) ([]schema.Cause, error) {
		return q.stored.ReadCauses(ctx, q.s.db.Reader(), ids)
	})
}

// finder is embedded in a [QueuesMirror], for the dashboard's search.
type finder = index.Finder
