package scheduler

import (
	"context"
	"iter"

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
	return m.s.statuses(ctx, func(names []string) ([]index.Summary, error) {
		return m.index.Summaries(ctx, names, m.s.now())
	})
}

// Totals counts the jobs of all the queues together, by state.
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

// each calls visit with each of a queue's jobs that match, oldest first, and with the cause of one that has failed, if
// that is needed.
func (m *QueuesMirror) each(ctx context.Context, queue string, f Filter, needCauses bool, visit func(*schema.Job, schema.Cause)) error {
	q := m.s.Queue(queue)
	err := q.check()
	if err == nil && (needCauses || f.Cause != "") {
		err = q.loadCauses(ctx, m.index)
	}
	if err != nil {
		return q.wrap("read", err)
	}
	match := f.at(m.s.now())
	return q.wrap("read", m.index.Each(ctx, q.name, func(j *schema.Job, cause schema.Cause) {
		if match.matches(j, cause) {
			visit(j, cause)
		}
	}))
}

// CountByState counts a queue's jobs that match.
func (m *QueuesMirror) CountByState(ctx context.Context, queue string, f Filter) (map[State]int, error) {
	var counts index.Phases
	now := m.s.now()
	err := m.each(ctx, queue, f, false, func(j *schema.Job, _ schema.Cause) { counts.Add(j.Phase(now)) })
	return byState(counts.Map()), err
}

// IDs returns the ids of a queue's jobs that match, oldest first. With [Filter.IDs], an action can then be
// limited to the jobs that someone has confirmed.
func (m *QueuesMirror) IDs(ctx context.Context, queue string, f Filter) (ids []string, err error) {
	err = m.each(ctx, queue, f, false, func(j *schema.Job, _ schema.Cause) { ids = append(ids, j.ID) })
	return ids, err
}

// DeadLetters is [QueueRef.DeadLetters]. It reads each job's errors only once.
func (m *QueuesMirror) DeadLetters(ctx context.Context, queue string, f Filter) ([]DeadLetters, error) {
	f.States = []State{Failed}
	groups := deadLetterGroups{}
	err := m.each(ctx, queue, f, true, func(j *schema.Job, cause schema.Cause) {
		if cause != "" { // or it has failed in this very moment
			groups.add(j, cause)
		}
	})
	return groups.sorted(), err
}

// Why is [JobRef.Why].
func (m *QueuesMirror) Why(ctx context.Context, queue, id string) (Why, error) {
	return m.s.Queue(queue).Job(id).why(ctx, m.eachRecord(ctx, queue))
}

func (m *QueuesMirror) eachRecord(ctx context.Context, queue string) eachRecord {
	return func(visit func(*schema.Job)) error {
		return m.index.Each(ctx, m.s.Queue(queue).name, func(j *schema.Job, _ schema.Cause) { visit(j) })
	}
}

// Tenants is [QueueRef.Tenants].
func (m *QueuesMirror) Tenants(ctx context.Context, queue string) ([]TenantStatus, error) {
	q := m.s.Queue(queue)
	return q.tenants(func() ([]index.Summary, error) { return m.index.Summaries(ctx, []string{q.name}, m.s.now()) })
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
	return count.infos(q.name), nil
}

func (q QueueRef) loadCauses(ctx context.Context, x *index.Index) error {
	return x.LoadCauses(ctx, q.name, func(ids []string) ([]schema.Cause, error) {
		return q.stored.ReadCauses(ctx, q.s.db.Reader(), ids)
	})
}

// finder is embedded in a [QueuesMirror], for the dashboard's search.
type finder = index.Finder
