package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/jobs/index"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv/gate"
)

// QueueStatus is how a queue is doing. Times are in UTC, and zero if there is none.
type QueueStatus struct {
	Info   QueueInfo
	Counts Counts
	// Err matches [store.ErrCorrupt] if the queue's settings do not decode.
	Err error
	// Schedules is how many the queue has.
	Schedules int
	// ReadySince is when the job that has been ready for longest became so, and LastStart
	// when a job that is still stored was last assigned.
	ReadySince, LastStart time.Time
	// HeldKeys is the concurrency keys that hold back the most ready jobs, at most ten.
	HeldKeys []HeldKey
	// HeldTenants is the tenants that are paused or full, have corrupt settings, or have ready jobs
	// that wait for a limit of their own.
	HeldTenants []TenantStatus
	// UnclosedBatches is the oldest batches that are open or have timed out, at most ten, without their counts.
	UnclosedBatches []BatchInfo
	// Isolated is how many ready jobs must run one at a time in each process, for the
	// attempts that they have lost: see [Options.MaxLost].
	Isolated int
	// Blocked is how many runs lack the code to go on, and BlockedRuns at most ten of those.
	Blocked     int
	BlockedRuns []BlockedRun
	// DeadLetterFill is the part of their cap that the dead letters take: see [QueueConfig.MaxDeadLetters].
	DeadLetterFill float64
	// Refused is whose jobs the queue refuses for their dead letters.
	Refused []Source
	// Unreadable is the ready jobs that no worker of their kind can read.
	Unreadable []UnreadableJobs
}

// UnreadableJobs is some of one kind. Lacks says in words what its workers lack: the payload key, the archive or the blob store.
type UnreadableJobs struct {
	Kind, Lacks string
	Count       int
}

// A Source is the jobs of one kind and one tenant, which is empty for none.
type Source struct{ Kind, Tenant string }

// A BlockedRun is a workflow's run that lacks the code to go on. Why is its [JobInfo.Blocked].
type BlockedRun struct {
	ID, Workflow, Why string
}

// A HeldKey is a concurrency key whose first job waits for a retry, while later ones are ready.
type HeldKey struct {
	Key string
	// Job is the id of that first job, and Until when it is due.
	Job   string
	Until time.Time
	// Ready is how many jobs are behind it.
	Ready int
	// Waiting says that the first job is a run in the state [Waiting], and not a job that waits for a retry.
	Waiting bool
}

// Statuses returns every queue's status, in the order of their names. It reads the records
// of all jobs, in a few requests however many queues there are. To ask often, use a
// [QueuesMirror].
func (s *Scheduler) Statuses(ctx context.Context) ([]QueueStatus, error) {
	return s.statuses(ctx, func(names []string, archived *schema.Overlap) ([]index.Summary, error) {
		summaries, err := index.Scan(ctx, s.db.Reader(), s.db.Root(), schema.AllQueuesSpan(s.db.Root()), names, s.now(), archived)
		if err != nil {
			return nil, fmt.Errorf("read the queues: %w", err)
		}
		return summaries, nil
	})
}

func (s *Scheduler) statuses(ctx context.Context, summarise func(names []string, archived *schema.Overlap) ([]index.Summary, error)) ([]QueueStatus, error) {
	gates, err := schema.Gates(s.db.Root()).All(ctx, s.db.Reader())
	if err != nil {
		return nil, err
	}
	names := make([]string, len(gates))
	for i, g := range gates {
		names[i] = g.Name
	}
	var summaries []index.Summary
	archived, err := s.countQueues(ctx, "", func(overlap *schema.Overlap) (err error) {
		summaries, err = summarise(names, overlap)
		return err
	})
	if err != nil {
		return nil, err
	}
	statuses := make([]QueueStatus, len(gates))
	for i, g := range gates {
		statuses[i] = newQueueStatus(g, &summaries[i])
		archived.addTo(&statuses[i].Counts, g.Name)
	}
	return statuses, nil
}

func newQueueStatus(g gate.Gate, s *index.Summary) QueueStatus {
	status := QueueStatus{
		Info:        newQueueInfo(g, s.Limits, s.Workers),
		Counts:      newCounts(&s.Tally, s.Workers),
		Err:         s.LimitsErr,
		Schedules:   s.Schedules,
		ReadySince:  s.ReadySince.Time(),
		LastStart:   s.LastStart.Time(),
		HeldTenants: tenantStatuses(g.Name, s.Tenants(s.IsHeld)),
		Isolated:    s.Isolated,
		Blocked:     s.Blocked,
	}
	status.DeadLetterFill = s.DeadLetters.Total.Fill(new(s.Limits.WithDefaults()))
	for _, source := range s.Refused {
		status.Refused = append(status.Refused, Source(source))
	}
	for need, count := range s.Unreadable(s.Workers) {
		status.Unreadable = append(status.Unreadable, UnreadableJobs{Kind: need.Kind, Lacks: need.Needs.String(), Count: count})
	}
	slices.SortFunc(status.Unreadable, func(a, b UnreadableJobs) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Lacks, b.Lacks))
	})
	for _, run := range s.BlockedRuns {
		status.BlockedRuns = append(status.BlockedRuns, BlockedRun(run))
	}
	for _, b := range s.Unclosed {
		status.UnclosedBatches = append(status.UnclosedBatches, newBatchInfo(g.Name, &b, 0))
	}
	for _, key := range s.HeldKeys() {
		status.HeldKeys = append(status.HeldKeys, HeldKey(key))
	}
	return status
}
