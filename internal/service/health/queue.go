package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/scheduler"
)

const (
	// A job that is ready for longer than a handover takes should have had a leader.
	leaderGrace = 2 * time.Second
	// A queue with ready jobs that starts none for this long is standing still.
	startGrace = 5 * time.Minute
	// A key that holds back this many jobs, or any for this long, is more than a passing retry.
	manyHeld  = 10
	heldGrace = time.Minute
	// A batch that has been open for this long has probably been forgotten.
	openGrace = time.Hour
)

// Queue judges one. led says that it has a leader.
func Queue(q scheduler.QueueStatus, led bool, now time.Time) []api.Finding {
	name := show.ShellWord(q.Info.Name)
	states := q.Counts.States
	r := report{subject: fmt.Sprintf("queue %q", q.Info.Name), about: api.Subject{Queue: q.Info.Name}}
	if q.Info.Deleting {
		r.add(api.Problem, "it is being deleted, and refuses jobs", `unless "tenure actions list" shows that running, finish it: tenure queues delete `+name+" --force")
		return r.findings
	}
	if q.Err != nil {
		r.add(api.Problem, q.Err.Error(), "store its settings again: tenure queues set "+name)
	}
	if len(q.Info.Workers) == 0 {
		r.addAbsent(api.Warning, "it has no worker", "start a process that works it")
	}
	if q.Info.Full && q.DeadLetterFill < 1 {
		r.add(api.Problem, "it is full, and refuses jobs", "add workers, or raise the cap: tenure queues set "+name+" --max-backlog N")
	}

	r.about.State = scheduler.Ready
	r.judgeReady(q, led, now)

	r.judgeDeadLetters(q)
	if n := states[scheduler.Corrupt]; n > 0 {
		r.about.State = scheduler.Corrupt
		r.add(api.Problem, fmt.Sprintf("%d of its jobs are corrupt", n), "tenure jobs purge --queue "+name+" --state corrupt")
	}
	r.judgeBlocked(q)
	r.judgeTenants(q)
	r.judgeBatches(q, now)
	for _, key := range q.HeldKeys {
		r.about = api.Subject{Queue: q.Info.Name, Job: key.Job}
		if key.Waiting {
			r.add(api.Warning, fmt.Sprintf("%d ready jobs of concurrency key %q wait behind run %q, which is waiting itself", key.Ready, key.Key, key.Job),
				"see what it waits for: tenure workflows get "+show.ShellWord(key.Job)+" --queue "+name)
			continue
		}
		level := api.Warning
		if key.Ready >= manyHeld || key.Until.Sub(now) > heldGrace {
			level = api.Problem
		}
		job := show.ShellWord(key.Job) + " --queue " + name
		r.add(level,
			fmt.Sprintf("%d ready jobs of concurrency key %q wait behind job %q, which is tried again in %s", key.Ready, key.Key, key.Job, span(key.Until.Sub(now))),
			"mend what it fails on, then run: tenure jobs retry "+job+"; or: tenure jobs cancel "+job)
	}
	return r.findings
}

// judgeReady says why jobs that are due do not start.
func (r *report) judgeReady(q scheduler.QueueStatus, led bool, now time.Time) {
	name := show.ShellWord(q.Info.Name)
	ready := q.Counts.States[scheduler.Ready]
	running := q.Counts.States[scheduler.Running]
	unexplained := ready
	for _, kind := range slices.Sorted(maps.Keys(q.Counts.Unserved)) {
		unexplained -= q.Counts.Unserved[kind]
		r.addAbsent(api.Problem, fmt.Sprintf("no worker handles kind %q, of which %d are ready", kind, q.Counts.Unserved[kind]),
			"start a process that handles it; to see those jobs: tenure jobs list --queue "+name+" --state ready --kind "+show.ShellWord(kind))
	}
	for _, jobs := range q.Unreadable {
		unexplained -= jobs.Count
		r.add(api.Problem, fmt.Sprintf("no worker can read %d ready jobs of kind %q, since all lack %s", jobs.Count, jobs.Kind, jobs.Lacks),
			"start a worker with --payload-key-file, --blobs or --archive, or mend what is down; the jobs lose no attempt meanwhile")
	}
	for _, key := range q.HeldKeys {
		unexplained -= key.Ready
	}
	for _, t := range q.HeldTenants {
		unexplained -= t.Ready
	}
	waited := now.Sub(q.ReadySince)
	switch {
	case q.Info.Paused:
		r.add(api.Warning, fmt.Sprintf("it is paused, with %d ready", ready), "tenure queues resume "+name)
	case unexplained <= 0:
	case !led && waited > leaderGrace:
		r.addAbsent(api.Problem, fmt.Sprintf("it has no leader, and %d are ready", ready), startANode)
	case q.Isolated > 0:
		r.add(api.Warning, fmt.Sprintf("%d ready jobs have lost attempts with their workers, and run one at a time in each process, to find which kills it", q.Isolated),
			"see why the workers die; more processes run them sooner")
	case waited < startGrace || now.Sub(q.LastStart) < startGrace:
	case running > 0:
		r.add(api.Warning, fmt.Sprintf("%d are ready, one for %s, and none has started lately: %d that are running hold the slots or the keys", ready, span(waited), running),
			"cancel those that hang, and give such jobs a timeout: tenure jobs list --queue "+name+" --state running")
	case q.Info.Config.Rate == 0:
		r.add(api.Problem, fmt.Sprintf("%d are ready, one for %s, and none is running", ready, span(waited)),
			`read the log of the queue's leader, which "tenure leaders" names, and check its clock`)
	}
}

// deadLetterNotice is the part of their cap from which dead letters are said to near it.
const deadLetterNotice = 0.5

func (r *report) judgeDeadLetters(q scheduler.QueueStatus) {
	name := show.ShellWord(q.Info.Name)
	remedy := "see why, then retry or purge them: tenure jobs dead-letters --queue " + name
	orRaise := remedy + "; or raise the cap: tenure queues set " + name + " --max-dead-letters N --max-dead-letter-bytes N"
	r.about.State = scheduler.Failed
	count := q.Counts.States[scheduler.Failed]
	for _, source := range q.Refused {
		r.add(api.Problem, fmt.Sprintf("its dead letters are at their cap, so it refuses the jobs of %v", schema.Source(source)), orRaise)
	}
	switch {
	case count == 0 || len(q.Refused) > 0:
	case q.Info.Full && q.DeadLetterFill >= 1:
		r.add(api.Problem, fmt.Sprintf("it is full, with %d dead letters past their cap, and refuses jobs", count), orRaise)
	case q.DeadLetterFill >= deadLetterNotice:
		r.add(api.Warning, fmt.Sprintf("%d of its jobs failed for good, which is %.0f%% of the cap at which new jobs are refused", count, 100*q.DeadLetterFill), orRaise)
	default:
		r.add(api.Warning, fmt.Sprintf("%d of its jobs failed for good", count), remedy)
	}
}

func (r *report) judgeBlocked(q scheduler.QueueStatus) {
	for _, run := range q.BlockedRuns {
		r.about = api.Subject{Queue: q.Info.Name, Job: run.ID}
		r.add(api.Problem, fmt.Sprintf("run %q of workflow %q is blocked: %s", run.ID, run.Workflow, run.Why),
			BlockedRemedy(q.Info.Name, run.ID))
	}
	if more := q.Blocked - len(q.BlockedRuns); more > 0 {
		r.about = api.Subject{Queue: q.Info.Name, State: scheduler.Waiting}
		r.add(api.Problem, fmt.Sprintf("%d more of its runs are blocked", more), "tenure workflows list --state waiting --queue "+show.ShellWord(q.Info.Name))
	}
}

// maxTenantFindings bounds what is said of one queue's tenants.
const maxTenantFindings = 20

func (r *report) judgeTenants(q scheduler.QueueStatus) {
	r.about = api.Subject{Queue: q.Info.Name}
	queue := " --queue " + show.ShellWord(q.Info.Name)
	before := len(r.findings)
	for _, t := range q.HeldTenants {
		name := t.Info.Name
		r.about.Tenant = name
		switch {
		case len(r.findings) == before+maxTenantFindings:
			r.add(api.Warning, "more of its tenants are held back", "tenure tenants list"+queue)
			return
		case t.Err != nil:
			r.add(api.Problem, t.Err.Error(), "store its settings again: tenure tenants set "+show.ShellWord(name)+queue)
		case t.Info.Full:
			r.add(api.Problem, fmt.Sprintf("tenant %q is full, and its jobs are refused", name),
				"work its backlog off, or raise the cap: tenure tenants set "+show.ShellWord(name)+queue+" --max-backlog N")
		case t.Info.Paused:
			r.add(api.Warning, fmt.Sprintf("tenant %q is paused, with %d ready", name, t.Ready), "tenure tenants resume "+show.ShellWord(name)+queue)
		}
	}
}

func (r *report) judgeBatches(q scheduler.QueueStatus, now time.Time) {
	r.about = api.Subject{Queue: q.Info.Name}
	for _, b := range q.UnclosedBatches {
		r.about.Batch = b.Name
		batch := show.ShellWord(b.Name) + " --queue " + show.ShellWord(q.Info.Name)
		switch open := now.Sub(b.OpenedAt); {
		case b.TimedOut:
			r.add(api.Warning, fmt.Sprintf("batch %q was never closed, and so fails", b.Name),
				"close each batch once its jobs are enqueued; when this one has ended: tenure batches delete "+batch)
		case open > openGrace:
			r.add(api.Warning, fmt.Sprintf("batch %q has been open for %s, and cannot end until it is closed", b.Name, span(open)),
				"if it has all its jobs: tenure batches close "+batch)
		}
	}
}
