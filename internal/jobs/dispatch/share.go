package dispatch

import "github.com/tenure/tenure/internal/base/stamp"

// A share is one tenant's jobs of one class that may start.
type share struct {
	rank
	index   int32 // in its class
	tenant  *tenant
	classID classID
	class   *class // nil while the tenant may start no job
	buckets heap[*bucket]
}

// A rank says how much a share deserves the next slot. It is a copy, which [tenants.refresh] keeps
// current, so that many changes to a tenant cost one move in the heap.
type rank struct {
	priority int32 // of its first job
	load     float64
	used     float64
	due      stamp.Time // of its first job
	created  int64
}

// share returns the tenant's share of a class.
func (t *tenant) share(id classID) *share {
	for _, s := range t.shares {
		if s.classID == id {
			return s
		}
	}
	s := &share{tenant: t, classID: id}
	s.buckets.less = func(a, b *bucket) bool { return a.jobs.top().outranks(b.jobs.top()) }
	s.buckets.index = func(b *bucket) *int32 { return &b.index }
	t.shares = append(t.shares, s)
	return s
}

func (s *share) firstJob() *job { return s.buckets.top().jobs.top() }

func (s *share) currentRank() rank {
	first := s.firstJob()
	t := s.tenant
	return rank{
		priority: first.Priority,
		load:     float64(t.running) / float64(t.limits.Weight),
		used:     t.used,
		due:      first.dueOrEnqueued(),
		created:  first.Created,
	}
}

// precedes is the order in which jobs start: by priority; then the tenant that holds the fewest
// slots for its weight; then the one that has used the least slot time for it; then by due time.
func (s *share) precedes(other *share) bool {
	switch {
	case s.priority != other.priority:
		return s.priority > other.priority
	case s.load != other.load:
		return s.load < other.load
	case s.used != other.used:
		return s.used < other.used
	case s.due != other.due:
		return s.due < other.due
	case s.created != other.created:
		return s.created < other.created
	case s.tenant != other.tenant:
		return s.tenant.name < other.tenant.name
	}
	return s.firstJob().outranks(other.firstJob()) // they are of two classes
}
