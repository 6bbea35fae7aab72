package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// Why is the reason that a job has not started. It is zero for a job that is running, or has an outcome.
type Why struct {
	// Reason is one sentence, for people.
	Reason string
	// Behind is the id of the job that it waits for, if there is one.
	Behind string
}

// Why says why the job is waiting. For one that is ready, it may read the records of all the queue's jobs: to
// ask often, use a [QueuesMirror].
func (r JobRef) Why(ctx context.Context) (Why, error) {
	return r.why(ctx, r.queue.eachRecord(ctx))
}

func (r JobRef) why(ctx context.Context, each eachRecord) (why Why, _ error) {
	j, err := r.record(ctx)
	if err != nil || j.State != schema.Pending {
		return Why{}, r.wrap("explain", err)
	}
	if j.Phase(r.queue.s.now()) != schema.Ready {
		return whyNotDue(&j), nil
	}
	w := waiter{job: &j, runningOfKind: map[string]int{}}
	err = w.readSetup(ctx, r.queue)
	why = w.whyStopped()
	if err == nil && why == (Why{}) {
		err = each(func(other *schema.Job) { w.count(other, other.Phase(w.now)) })
		why = w.whyBehind()
	}
	if err != nil {
		return Why{}, r.wrap("explain", err)
	}
	return why, nil
}

func whyNotDue(j *schema.Job) Why {
	due := j.Due().Time().Format(time.RFC3339)
	var text string
	switch {
	case j.IsBlocked():
		text = "It is blocked, since " + j.Run.Blocked.Why + ". It goes on by itself after a deploy or a rollback that mends this."
	case j.IsParked() && j.IsEnding():
		text = `It is being undone, and waits for a child to stop or for an undo: "tenure workflows get" says which.`
	case j.IsParked() && j.Due() == schema.Never:
		text = "It waits for a signal or a child, without a time limit."
	case j.IsParked():
		text = "It waits in one of its steps, until " + due + " at the latest."
	case j.HandedOff:
		text = "It has handed its outcome to another system, which has until " + due + " to finish it."
	case j.Failures > 0:
		text = fmt.Sprintf("It is retried at %s. Attempts that have failed: %d.", due, j.Failures)
	case j.Started != 0:
		text = "Its last attempt was put off or lost, so it is tried again at " + due + "."
	case j.Debounce != "":
		text = "It is debounced, and starts at " + due + " unless another enqueue puts it off."
	default:
		text = "It is scheduled for " + due + "."
	}
	return Why{Reason: text}
}

// A waiter is a job that is ready, and what may hold it back.
type waiter struct {
	job    *schema.Job
	now    stamp.Time
	queue  QueueInfo
	tenant schema.TenantLimits
	led    bool
	// lacks is what the best worker of its kind lacks to read it.
	lacks payload.Needs

	running, runningOfTenant, runningOfKey int
	runningOfKind                          map[string]int
	ahead                                  int        // ready jobs that start first, or share the slots with it
	inFront                                int        // of those, the jobs of its kind that are sure to start first
	keyHolder                              schema.Job // the job of its key that it waits for
}

func (w *waiter) readSetup(ctx context.Context, q QueueRef) (err error) {
	w.now = q.s.now()
	w.queue, err = q.Get(ctx)
	if err != nil && !errors.Is(err, kv.ErrCorrupt) {
		return err
	}
	if w.job.Tenant != "" {
		stored, err := q.stored.ReadTenant(ctx, q.s.db.Reader(), w.job.Tenant)
		if err != nil {
			return err
		}
		w.tenant = stored.Limits.InQueue(w.job.Tenant, w.queue.Config.TenantDefaults.stored())
	}
	if w.job.Needs != 0 {
		workers, err := q.stored.ReadWorkers(ctx, q.s.db.Reader())
		if err != nil {
			return err
		}
		w.lacks = schema.Lacked(workers, w.job.Kind, w.job.Needs)
	}
	seat, err := dispatchElection(q.s.db, q.stored.Gate()).Seat(ctx)
	w.led = seat.Token != 0
	return err
}

// whyStopped is what keeps the job from starting whatever the other jobs do.
func (w *waiter) whyStopped() Why {
	switch {
	case w.queue.Paused:
		return Why{Reason: fmt.Sprintf("Its queue, %q, is paused.", w.queue.Name)}
	case w.tenant.Paused:
		return Why{Reason: fmt.Sprintf("Its tenant, %q, is paused.", w.job.Tenant)}
	case len(w.workers()) == 0:
		return Why{Reason: fmt.Sprintf("No worker of queue %q handles its kind, %q.", w.queue.Name, w.job.Kind)}
	case w.lacks != 0:
		return Why{Reason: fmt.Sprintf("No worker of its kind, %q, can read it, since they lack %s.", w.job.Kind, w.lacks)}
	case !w.led:
		return Why{Reason: "Its queue has no leader just now, so no job is assigned."}
	}
	return Why{}
}

func (w *waiter) workers() []WorkerInfo {
	return slices.DeleteFunc(slices.Clone(w.queue.Workers), func(worker WorkerInfo) bool { return !w.suits(worker) })
}

func (w *waiter) suits(worker WorkerInfo) bool {
	return slices.Contains(worker.Kinds, w.job.Kind) && (worker.Tenant == "" || worker.Tenant == w.job.Tenant)
}

func (w *waiter) count(other *schema.Job, phase schema.Phase) {
	j := w.job
	if other.ID == j.ID || other.State.Final() {
		return
	}
	sameKey := j.Key != "" && other.Key == j.Key
	earlier := other.Precedes(j)
	if other.State == schema.Running {
		w.running++
		w.runningOfKind[other.Kind]++
		if other.Tenant == j.Tenant {
			w.runningOfTenant++
		}
		if sameKey {
			w.runningOfKey++
			w.keyHolder = *other
		}
		return
	}
	if phase == schema.Ready && (other.Priority > j.Priority || other.Priority == j.Priority && earlier) {
		w.ahead++
		if other.Kind == j.Kind && (other.Priority > j.Priority || other.Tenant == j.Tenant) {
			w.inFront++
		}
	}
	// A job that has not been due yet holds nothing back.
	inLine := sameKey && j.Ordered() && other.Ordered() && other.IsAheadInKey(j) && (phase == schema.Ready || other.HoldsKey())
	first := w.keyHolder.ID == "" || other.IsAheadInKey(&w.keyHolder)
	if inLine && w.runningOfKey == 0 && first {
		w.keyHolder = *other
	}
}

// slots counts those of the workers for the job's kind, and how many of them must be taken. A mirror does not
// know which worker runs a job, so a job that another worker could be running is counted there first.
func (w *waiter) slots() (slots, taken int) {
	othersSlots := 0
	for _, worker := range w.queue.Workers {
		if w.suits(worker) {
			slots += worker.Capacity
		} else {
			othersSlots += worker.Capacity
		}
	}
	for kind, running := range w.runningOfKind {
		handledElsewhere := slices.ContainsFunc(w.queue.Workers, func(worker WorkerInfo) bool {
			return slices.Contains(worker.Kinds, kind) && !w.suits(worker)
		})
		if !handledElsewhere {
			taken += running
		}
	}
	return slots, max(taken, w.running-othersSlots)
}

// whyBehind is what the other jobs and the limits do to it.
func (w *waiter) whyBehind() Why {
	j := w.job
	config := w.queue.Config
	slots, taken := w.slots()
	var text string
	switch {
	case j.Ordered() && w.keyHolder.ID != "":
		text = fmt.Sprintf("It is behind job %q, which has the same concurrency key, %q, and is %s.", w.keyHolder.ID, j.Key, w.keyHolder.Phase(w.now))
		return Why{Reason: text, Behind: w.keyHolder.ID}
	case j.KeyLimit > 1 && w.runningOfKey >= int(j.KeyLimit):
		text = fmt.Sprintf("Its concurrency key, %q, is at its limit of %d running at once.", j.Key, j.KeyLimit)
		return Why{Reason: text, Behind: w.keyHolder.ID}
	case w.tenant.Concurrency > 0 && w.runningOfTenant >= w.tenant.Concurrency:
		text = fmt.Sprintf("Its tenant, %q, is at its limit of %d running at once.", j.Tenant, w.tenant.Concurrency)
	case config.Concurrency > 0 && w.running >= config.Concurrency:
		text = fmt.Sprintf("Its queue, %q, is at its limit of %d running at once.", w.queue.Name, config.Concurrency)
	case taken >= slots:
		text = fmt.Sprintf("All %d slots of the workers for its kind are taken, and %d ready jobs are older or have a higher priority.", slots, w.ahead)
	case w.tenant.Rate > 0:
		text = fmt.Sprintf("Its tenant, %q, is limited to %v starts a second.", j.Tenant, w.tenant.Rate)
	case config.Rate > 0:
		text = fmt.Sprintf("Its queue, %q, is limited to %v starts a second, and %d ready jobs are older or have a higher priority.", w.queue.Name, config.Rate, w.ahead)
	case j.Suspicion() == schema.Isolated:
		text = "It has lost attempts with their workers, so it waits until it can run in isolation from other such jobs."
	case taken+w.inFront >= slots: // a busy queue has free slots between jobs
		text = fmt.Sprintf("It is in a backlog: %d ready jobs of its kind start first, and its workers have %d slots.", w.inFront, slots)
	default:
		text = "Nothing holds it back, so it is about to start."
	}
	return Why{Reason: text}
}
