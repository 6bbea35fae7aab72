package index

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

const (
	maxHeldKeys    = 10
	maxBlockedRuns = 10
)

// A Summary is a queue's settings and workers, and its jobs counted as of one time.
type Summary struct {
	Limits schema.Limits
	// LimitsErr says why the settings do not decode. Limits is then zero.
	LimitsErr error
	Workers   []schema.Worker // in the order of their ids
	Schedules int
	// Refused is the sources that their dead letters keep out.
	Refused []schema.Source
	// Unclosed is some of the batches that nobody has closed, oldest first.
	Unclosed []schema.Batch
	Tally

	tenants map[string]schema.StoredTenant
}

// A Tally counts jobs as of one time.
type Tally struct {
	Phases Phases
	// ReadySince is when the job that has been ready for longest became so.
	ReadySince stamp.Time
	// LastStart is when a job was last assigned.
	LastStart stamp.Time
	// Isolated is how many ready jobs are [schema.Isolated].
	Isolated int
	// Blocked is how many runs lack the code to go on, and BlockedRuns some of those.
	Blocked     int
	BlockedRuns []BlockedRun
	DeadLetters schema.DeadLetters

	now         stamp.Time
	queue       string
	archived    *schema.Overlap
	readyByKind map[tenantKind]int
	readyByNeed map[Need]int
	readyByKey  map[string]int // of the keys that keep their jobs in order
	retrying    []HeldKey
	byTenant    map[string]*TenantJobs // the empty name has the jobs without a tenant
}

// A HeldKey is a concurrency key whose first job waits for a retry, while later ones are ready.
type HeldKey struct {
	Key     string
	Job     string
	Until   time.Time
	Ready   int
	Waiting bool
}

// A BlockedRun is a run, and what it lacks.
type BlockedRun struct {
	ID, Workflow, Why string
}

// NewTally returns a tally of no jobs.
func NewTally(now stamp.Time) Tally {
	return Tally{
		now:         now,
		readyByKind: map[tenantKind]int{},
		readyByNeed: map[Need]int{},
		readyByKey:  map[string]int{},
		byTenant:    map[string]*TenantJobs{},
	}
}

// Without has the phases leave out those of a queue's jobs that a count of the archive has.
func (t Tally) Without(queue string, archived *schema.Overlap) Tally {
	t.queue = queue
	t.archived = archived
	return t
}

// Add counts a job.
func (t *Tally) Add(j *schema.Job) {
	phase := j.Phase(t.now)
	if !t.archived.Has(t.queue, j) {
		t.Phases.Add(phase)
	}
	t.addToTenant(j, phase)
	t.DeadLetters.Add(&j.Record, +1)
	t.LastStart = max(t.LastStart, j.Started)
	if (phase == schema.Scheduled || phase == schema.Waiting) && j.HoldsKey() {
		t.retrying = append(t.retrying, HeldKey{Key: j.Key, Job: j.ID, Until: j.Due().Time(), Waiting: phase == schema.Waiting})
	}
	if j.IsBlocked() {
		t.Blocked++
		if len(t.BlockedRuns) < maxBlockedRuns {
			t.BlockedRuns = append(t.BlockedRuns, BlockedRun{ID: j.ID, Workflow: j.Kind, Why: j.Run.Blocked.Why})
		}
	}
	if phase != schema.Ready {
		return
	}
	t.readyByKind[tenantKind{tenant: j.Tenant, kind: j.Kind}]++
	if j.Needs != 0 {
		t.readyByNeed[Need{Kind: j.Kind, Needs: j.Needs}]++
	}
	t.ReadySince = stamp.Earliest(t.ReadySince, max(j.Due(), j.Enqueued))
	if j.Ordered() {
		t.readyByKey[j.Key]++
	}
	if j.Suspicion() == schema.Isolated {
		t.Isolated++
	}
}

type tenantKind struct{ tenant, kind string }

// Unserved counts the ready jobs, by kind, that none of the workers handles.
func (t *Tally) Unserved(workers []schema.Worker) map[string]int {
	served := map[tenantKind]bool{} // for every tenant, if it names none
	for _, w := range workers {
		for _, kind := range w.Kinds {
			served[tenantKind{tenant: w.Tenant, kind: kind}] = true
		}
	}
	unserved := map[string]int{}
	for ready, count := range t.readyByKind {
		if !served[ready] && !served[tenantKind{kind: ready.kind}] {
			unserved[ready.kind] += count
		}
	}
	return unserved
}

// A Need is what some jobs of one kind need of their worker.
type Need struct {
	Kind  string
	Needs payload.Needs
}

// Unreadable counts the ready jobs whose kind some of the workers handle, though none of those can read them. It goes by what
// the best of those workers lacks.
func (t *Tally) Unreadable(workers []schema.Worker) map[Need]int {
	unreadable := map[Need]int{}
	for need, count := range t.readyByNeed {
		if lacked := schema.Lacked(workers, need.Kind, need.Needs); lacked != 0 {
			unreadable[Need{Kind: need.Kind, Needs: lacked}] += count
		}
	}
	return unreadable
}

// HeldKeys returns the keys that hold back the most ready jobs.
func (t *Tally) HeldKeys() (held []HeldKey) {
	for _, key := range t.retrying {
		key.Ready = t.readyByKey[key.Key]
		if key.Ready > 0 {
			held = append(held, key)
		}
	}
	slices.SortFunc(held, func(a, b HeldKey) int {
		return cmp.Or(cmp.Compare(b.Ready, a.Ready), strings.Compare(a.Job, b.Job))
	})
	return held[:min(len(held), maxHeldKeys)]
}

// Scan reads a part of [schema.AllQueuesSpan], and summarises the named queues.
func Scan(ctx context.Context, reader *kv.Reader, root kv.Root, span kv.Span, names []string, now stamp.Time, archived *schema.Overlap) ([]Summary, error) {
	type scanned struct {
		setup setup
		tally Tally
	}
	queues := map[string]*scanned{}
	for _, name := range names {
		queues[name] = &scanned{setup: newSetup(), tally: NewTally(now).Without(name, archived)}
	}
	for e, err := range reader.Scan(ctx, span) {
		if err != nil {
			return nil, err
		}
		queue, kind, name := schema.ParseAnyKey(root, e.Key)
		switch q := queues[queue]; {
		case q == nil:
		case kind == schema.JobKey:
			var j schema.Job
			_ = j.Decode(name, e) // its phase shows the error
			q.tally.Add(&j)
		default:
			q.setup.apply(kind, name, e)
		}
	}
	summaries := make([]Summary, len(names))
	for i, name := range names {
		summaries[i] = queues[name].setup.summary(queues[name].tally)
	}
	return summaries, nil
}
