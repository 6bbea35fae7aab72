package scheduler

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A Filter selects jobs. The zero value selects all, and is refused by a purge and a cancel.
type Filter struct {
	// States, if not empty, is the states wanted.
	States []State
	// Kind, Schedule, Tenant and Batch, if not empty, must match. They are names, so Batch also selects
	// the jobs that a deleted batch of that name has left.
	Kind, Schedule, Tenant, Batch string
	// Search, if not empty, must be part of the job's kind, schedule, tenant or batch, in any letter case.
	Search string
	// Cause, if not empty, selects the failed jobs of one group of [QueueRef.DeadLetters]. The whole
	// error of any job in the group does as well.
	Cause string
	// Labels, if not empty, must all be among the job's.
	Labels Labels
	// Since and Until, unless they are zero, bound when the job finished or, if it has not, when it was enqueued. Both are included.
	Since, Until time.Time
	// IDs, if not empty, selects only among these jobs, and only they are read.
	IDs []string
	// MinIncarnation and MaxIncarnation, unless they are zero, bound the job's [JobInfo.Incarnation]. Incarnations grow with time, over all
	// jobs and batches. So a batch's own leaves out the jobs of an earlier one with its name, and the highest that someone has seen leaves
	// out a job that has taken an id since.
	MinIncarnation, MaxIncarnation int64
	// OnlyWorkflows selects only the runs of workflows.
	OnlyWorkflows bool
	// SkipArchive selects only among the jobs that are in etcd, and so works while the archive does not.
	SkipArchive bool

	// After is the id of the last job of the previous page. Give its [JobInfo.Incarnation] too if ids are used again, since
	// the archive can have several jobs with one id.
	After            string
	AfterIncarnation int64
}

// checkSelects refuses a filter that takes every job, for the acts that would make a slip costly.
func (f Filter) checkSelects() error {
	if len(f.States)+len(f.IDs)+len(f.Labels) > 0 || f.OnlyWorkflows || cmp.Or(f.Kind, f.Schedule, f.Tenant, f.Batch, f.Search, f.Cause) != "" {
		return nil
	}
	return check.Refuse("the filter is empty, and would take every job: name the States that are meant")
}

func (f Filter) check() error {
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return check.Refuse("the times run backwards: Until is before Since")
	}
	return label.Check("Labels", f.Labels)
}

// A matcher is a filter, made ready for many jobs.
type matcher struct {
	Filter
	search       search.Text
	cause        schema.Cause
	keyedCause   schema.Cause // the same, of a job that is encrypted
	labels       label.Set
	since, until stamp.Time
	now          stamp.Time
}

func (q QueueRef) matcher(f Filter) *matcher {
	m := &matcher{Filter: f, search: search.For(f.Search), labels: label.Of(f.Labels), now: q.s.now()}
	if !f.Since.IsZero() {
		m.since = stamp.NotBefore(f.Since)
	}
	if !f.Until.IsZero() {
		m.until = max(stamp.Of(f.Until), 1)
	}
	m.IDs = slices.Compact(slices.Sorted(slices.Values(f.IDs)))
	if f.Cause != "" {
		m.cause = schema.CauseOf(f.Cause)
		m.keyedCause = cmp.Or(m.cause.Keyed(q.s.payloads()), m.cause)
	}
	return m
}

// matchesRecord checks all but the cause, which a record does not have.
func (m *matcher) matchesRecord(j *schema.Job) bool {
	return (len(m.States) == 0 || slices.Contains(m.States, State(j.Phase(m.now)))) &&
		(m.Kind == "" || m.Kind == j.Kind) &&
		(m.Tenant == "" || m.Tenant == j.Tenant) &&
		(m.Batch == "" || m.Batch == j.Batch) &&
		(m.Schedule == "" || m.Schedule == j.Schedule) &&
		(!m.OnlyWorkflows || j.Run != nil) &&
		j.Labels.HasAll(m.labels) &&
		m.since <= j.Time() && (m.until == 0 || j.Time() <= m.until) &&
		m.MinIncarnation <= j.Created && (m.MaxIncarnation == 0 || j.Created <= m.MaxIncarnation) &&
		(m.cause == "" || j.State == schema.Failed) &&
		(m.search.Matches(j.Kind) || m.search.Matches(j.Tenant) || m.search.Matches(j.Schedule) || m.search.Matches(j.Batch)) &&
		(len(m.IDs) == 0 || m.hasID(j.ID))
}

func (m *matcher) hasID(id string) bool {
	_, found := slices.BinarySearch(m.IDs, id)
	return found
}

func (m *matcher) matches(j *schema.Job, cause schema.Cause) bool {
	return m.matchesCause(cause) && m.matchesRecord(j)
}

func (m *matcher) matchesCause(cause schema.Cause) bool {
	return m.cause == "" || m.cause == cause || m.keyedCause == cause
}

// records yields the records in etcd that match.
func (q QueueRef) records(ctx context.Context, f Filter) iter.Seq2[schema.Job, error] {
	m := q.matcher(f)
	candidates := func(yield func(schema.Job, error) bool) {
		if err := cmp.Or(q.check(), f.check()); err != nil {
			yield(schema.Job{}, err)
			return
		}
		all := q.stored.ScanJobs(ctx, q.s.db.Reader(), f.After)
		if len(m.IDs) > 0 {
			all = q.stored.ReadJobs(ctx, q.s.db.Reader(), m.IDs, f.After)
		}
		for j, err := range all {
			if (err != nil || m.matchesRecord(&j)) && !yield(j, err) {
				return
			}
		}
	}
	if m.cause == "" {
		return candidates
	}
	return func(yield func(schema.Job, error) bool) {
		for j, err := range q.withCauses(ctx, candidates) {
			if (err != nil || m.matchesCause(j.cause)) && !yield(j.Job, err) {
				return
			}
		}
	}
}

type jobWithCause struct {
	schema.Job
	cause schema.Cause
}

// withCauses reads why each of some failed jobs failed.
func (q QueueRef) withCauses(ctx context.Context, records iter.Seq2[schema.Job, error]) iter.Seq2[jobWithCause, error] {
	return func(yield func(jobWithCause, error) bool) {
		for jobs, err := range seq.Chunks(records, 128) {
			var causes []schema.Cause
			if err == nil {
				causes, err = q.stored.ReadCauses(ctx, q.s.db.Reader(), idsOf(jobs))
			}
			if err != nil {
				yield(jobWithCause{}, err)
				return
			}
			for i, j := range jobs {
				if !yield(jobWithCause{Job: j, cause: causes[i]}, nil) {
					return
				}
			}
		}
	}
}

func idsOf(jobs []schema.Job) []string {
	ids := make([]string, len(jobs))
	for i := range jobs {
		ids[i] = jobs[i].ID
	}
	return ids
}

// eachRecord calls visit with each job of a queue.
type eachRecord func(visit func(*schema.Job)) error

func (q QueueRef) eachRecord(ctx context.Context) eachRecord {
	return func(visit func(*schema.Job)) error {
		for j, err := range q.records(ctx, Filter{}) {
			if err != nil {
				return err
			}
			visit(&j)
		}
		return nil
	}
}
