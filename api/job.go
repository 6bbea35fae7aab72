package api

import (
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/scheduler"
)

// The operations on one job, and on lists of jobs.
var (
	JobsEnqueue     = write[NewJob, Receipt]("jobs/enqueue", "Enqueue a job").large()
	JobsEnqueueMany = write[ManyJobs, []Receipt]("jobs/enqueue-many", "Check many jobs, and enqueue them in order").large()
	JobsGet         = read[JobLookup, Job]("jobs/get", "Show a job, and why it waits")
	JobsLogs        = read[JobLookup, JobLog]("jobs/logs", "Show what a job or a run has logged")
	JobsWait        = read[JobWait, Job]("jobs/wait", "Wait for a job's outcome")
	JobsList        = list[JobQuery, Job]("jobs/list", "List jobs").after(afterJob)
	JobsCounts      = read[Filter, map[scheduler.State]int]("jobs/counts", "Count the jobs that match, by state")
	JobsIDs         = read[Filter, JobIDs]("jobs/ids", "List the ids of the jobs that match")
	JobsDeadLetters = list[DeadLetterQuery, DeadLetters]("jobs/dead-letters", "Group the failed jobs by their kind and cause")
	JobsCancel      = write[JobRef, Nothing]("jobs/cancel", "Cancel a job, even one that is running")
	JobsRetry       = write[JobRetry, Nothing]("jobs/retry", "Run a job now, even one that has failed")
	JobsFinish      = write[JobOutcome, Nothing]("jobs/finish", "Give its outcome to a job that has handed that off").large()
	JobsDelete      = write[JobDeletion, Nothing]("jobs/delete", "Delete a job, and free its id")
)

func afterJob(q *JobQuery, last Job) {
	q.After = last.ID
	q.AfterIncarnation = last.Incarnation
}

// Work is what a job and a schedule have in common.
type Work struct {
	Queue       string          `json:"queue,omitempty" main:"true" doc:"the queue (default: the kind's own, or else default)"`
	Kind        string          `json:"kind" required:"true" main:"true" label:"Kind" doc:"the kind of job"`
	Args        json.RawMessage `json:"args,omitempty" private:"true" main:"true" label:"Arguments" doc:"the job's arguments"`
	Workflow    bool            `json:"workflow,omitempty" label:"It is a workflow’s run" doc:"the job is the run of a workflow"`
	Tenant      string          `json:"tenant,omitempty" label:"Tenant" doc:"the customer that the job is for"`
	Labels      Labels          `json:"labels,omitempty" as:"label" label:"Labels" doc:"a label to find the job by; its follow-ups and children inherit it"`
	Expires     Expiry          `json:"expires,omitzero" go:",inline" label:"Expires" doc:"when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time"`
	Priority    int             `json:"priority,omitempty" label:"Priority" doc:"higher starts first"`
	Key         string          `json:"concurrency_key,omitempty" label:"Concurrency key" doc:"jobs that share it run one at a time"`
	KeyLimit    int             `json:"key_limit,omitempty" label:"Jobs of that key at once" doc:"how many jobs of the concurrency key run at once (default 1, in order)"`
	Timeout     Duration        `json:"timeout,omitempty" label:"Timeout of each attempt" doc:"the limit on each attempt"`
	MaxAttempts int             `json:"max_attempts,omitempty" label:"Attempts" doc:"how many attempts may fail (default 20)"`
	Backoff     Duration        `json:"backoff,omitempty" label:"First back-off" doc:"the wait after the first failure, which doubles (default 1s)"`
	MaxBackoff  Duration        `json:"max_backoff,omitempty" label:"Longest back-off" doc:"the longest wait (default 1h)"`
	MaxLost     int             `json:"max_lost,omitempty" label:"Attempts that may be lost" doc:"how many attempts may be lost with their worker (default 10)"`
	OnFailure   *NewJob         `json:"on_failure,omitempty" label:"Job to enqueue on failure" doc:"a job to enqueue if this job fails for good or expires"`
	OnCancel    *NewJob         `json:"on_cancel,omitempty" label:"Job to enqueue on cancel" doc:"a job to enqueue if this job is cancelled"`
}

// A NewJob is a job to enqueue.
type NewJob struct {
	Work
	ID    string    `json:"id,omitempty" main:"true" label:"Id" doc:"an id, which deduplicates (default: generated)"`
	Batch string    `json:"batch,omitempty" label:"Batch" doc:"a batch to join, which is opened if need be"`
	At    time.Time `json:"at,omitzero" doc:"do not start before this time, in RFC 3339"`
	In    Duration  `json:"in,omitempty" go:"After" main:"true" label:"Start in" doc:"do not start for this long"`
	Merging
}

// Merging is how a job deals with an unfinished one like it.
type Merging struct {
	UniqueKey   string   `json:"unique_key,omitempty" label:"Unique key" doc:"enqueue nothing while an unfinished job has this key"`
	UniqueArgs  bool     `json:"unique_args,omitempty" doc:"enqueue nothing while an unfinished job has this kind, tenant and arguments"`
	Debounce    Duration `json:"debounce,omitempty" doc:"start once no job with its debounce key has been enqueued for this long"`
	DebounceKey string   `json:"debounce_key,omitempty" doc:"the key by which it replaces a waiting job (default: the concurrency key)"`
	DebounceMax Duration `json:"debounce_max,omitempty" doc:"the longest that the job's start is put off (default: ten times the debounce)"`
}

// Job converts it.
func (n NewJob) Job() scheduler.Job { return bind.In[scheduler.Job](n) }

// NewJobOf is the inverse of [NewJob.Job].
func NewJobOf(job scheduler.Job) NewJob { return bind.Out[NewJob](job) }

// All yields the work, and then that of its follow-ups.
func (w *Work) All() iter.Seq[*Work] {
	all := []*Work{w}
	for i := 0; i < len(all); i++ {
		for _, next := range []*NewJob{all[i].OnFailure, all[i].OnCancel} {
			if next != nil {
				all = append(all, &next.Work)
			}
		}
	}
	return slices.Values(all)
}

// ManyJobs is jobs to enqueue.
type ManyJobs struct {
	Jobs []NewJob `json:"jobs" required:"true" doc:"the jobs"`
}

// A JobName names a job, or a workflow's run.
type JobName struct {
	InQueue
	ID string `json:"id" required:"true" doc:"its id"`
}

// A JobLookup names one to read.
type JobLookup struct {
	JobName
	Incarnation int64 `json:"incarnation,omitempty" doc:"which of the jobs that have had this id (default: the latest)"`
}

// A JobWait waits for one.
type JobWait struct {
	JobName
	Waiting
}

// A JobRef names one to act on.
type JobRef struct {
	JobName
	Seen
	IfState scheduler.State `json:"if_state,omitempty" doc:"act only if it is still in this state"`
}

// A JobRetry retries one.
type JobRetry struct {
	JobRef
	Again bool `json:"again,omitempty" doc:"even if the job has succeeded, so that its work is done a second time"`
}

// A JobDeletion deletes one.
type JobDeletion struct {
	JobRef
	Force bool `json:"force,omitempty" doc:"also delete a run that owes an undo, which then never runs"`
}

// A JobOutcome finishes the attempt that has given out a token. Without an error it is a success.
type JobOutcome struct {
	Token     string          `json:"token,omitempty" secret:"true" private:"true" doc:"the job's token, unless it is given in place of an API key"`
	Result    json.RawMessage `json:"result,omitempty" private:"true" doc:"the job's result"`
	Error     string          `json:"error,omitempty" private:"true" doc:"why the attempt has failed"`
	Permanent bool            `json:"permanent,omitempty" doc:"do not retry the job after that error"`
}

// A Filter selects jobs of one queue.
type Filter struct {
	InQueue
	States         []scheduler.State `json:"states,omitempty" as:"state" enum:"scheduled,ready,running,waiting,succeeded,failed,cancelled,expired,corrupt" doc:"only jobs in these states"`
	Kind           string            `json:"kind,omitempty" doc:"only jobs of this kind; the kind of a run is the name of its workflow"`
	Schedule       string            `json:"schedule,omitempty" doc:"only the jobs of this schedule"`
	Tenant         string            `json:"tenant,omitempty" doc:"only the jobs of this tenant"`
	Batch          string            `json:"batch,omitempty" doc:"only the jobs of this batch"`
	Search         string            `json:"search,omitempty" doc:"only jobs with this text in their kind, schedule, tenant or batch, in any letter case"`
	Cause          string            `json:"cause,omitempty" private:"true" doc:"only the failed jobs with this cause, as the dead letters show it"`
	OnlyWorkflows  bool              `json:"only_workflows,omitempty" doc:"only the runs of workflows"`
	Labels         Labels            `json:"labels,omitempty" as:"label" doc:"only jobs with this label, as order=1234"`
	Since          Past              `json:"since,omitzero" doc:"only jobs that finished (or, if they have not, were enqueued) from this time on, or in this last duration, such as 2h"`
	Until          Past              `json:"until,omitzero" doc:"likewise up to this time, or this long ago"`
	IDs            []string          `json:"ids,omitzero" doc:"only the jobs with these ids"`
	MinIncarnation int64             `json:"min_incarnation,omitempty" doc:"only jobs made from this incarnation on, such as that of their batch"`
	MaxIncarnation int64             `json:"max_incarnation,omitempty" doc:"only jobs made up to this incarnation, and so none that has taken an id since"`
	EtcdOnly
}

// A JobQuery lists jobs.
type JobQuery struct {
	Filter
	Paging
	After            string `json:"after,omitempty" doc:"start after the job with this id"`
	AfterIncarnation int64  `json:"after_incarnation,omitempty" doc:"which of the jobs that have had that id"`
	Why              bool   `json:"why,omitempty" doc:"say what each waiting run waits for"`
	Whole            bool   `json:"whole,omitempty" doc:"list whole jobs in the order of their ids, and not summaries with the newest first"`
}

// A DeadLetterQuery lists groups of dead letters.
type DeadLetterQuery struct {
	Filter
	Paging
}

// JobIDs is up to 250,000 ids.
type JobIDs struct {
	IDs []string `json:"ids"`
	// Count is how many match, which can be more.
	Count int `json:"count"`
	// MaxIncarnation limits an action to these very jobs.
	MaxIncarnation int64 `json:"max_incarnation"`
}

// A Job is a stored one.
type Job struct {
	ID          string          `json:"id"`
	State       scheduler.State `json:"state"`
	Incarnation int64           `json:"incarnation"`
	Work
	Merging
	Batch       string          `json:"batch,omitempty"`
	Schedule    string          `json:"schedule,omitempty"`
	Worker      string          `json:"worker,omitempty"`
	EnqueuedAt  time.Time       `json:"enqueued_at"`
	ScheduledAt time.Time       `json:"scheduled_at"`
	DueAt       time.Time       `json:"due_at,omitzero"`
	StartedAt   time.Time       `json:"started_at,omitzero"`
	FinishedAt  time.Time       `json:"finished_at,omitzero"`
	Failures    int             `json:"failures"`
	Lost        int             `json:"lost"`
	Errors      []JobError      `json:"errors,omitempty"`
	Progress    json.RawMessage `json:"progress,omitempty" private:"true"`
	Result      json.RawMessage `json:"result,omitempty" private:"true"`
	Trimmed     bool            `json:"trimmed,omitempty"`
	// UnreadSignals counts those that a run has ended without receiving.
	UnreadSignals int    `json:"unread_signals,omitempty"`
	Blocked       string `json:"blocked,omitempty"`
	LastAct       *Act   `json:"last_act,omitempty"`
	// Parent is the run that has started it, and Follows the batch whose follow-up it is.
	Parent  *Link `json:"parent,omitempty"`
	Follows *Link `json:"follows,omitempty"`
	// Omitted says why some of its content is left out. Lists leave out what is large.
	Omitted string `json:"omitted,omitempty" go:"-"`

	// Why says why it waits, and Behind for which job. Lists leave both out.
	Why    string `json:"why,omitempty"`
	Behind string `json:"behind,omitempty"`
}

// A Link names a job or a batch that another has to do with.
type Link struct {
	Queue string `json:"queue"`
	Name  string `json:"name"`
}

// A JobError is why an attempt failed.
type JobError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Node    string    `json:"node"`
	Text    string    `json:"text" private:"true"`
	// Headline is the line of the text that says what went wrong.
	Headline string `json:"headline" private:"true" go:"-"`
}

// A JobLog is what a job has logged, oldest first. It is whole if the state is an outcome.
type JobLog struct {
	State       scheduler.State `json:"state"`
	Incarnation int64           `json:"incarnation"`
	Lines       []LogLine       `json:"lines"`
}

// A LogLine is one of its lines.
type LogLine struct {
	// Token tells the attempts apart, also those of a run between its waits.
	Attempt int    `json:"attempt"`
	Token   int64  `json:"token"`
	Node    string `json:"node"`
	// Number counts the attempt's lines from 1. Where it jumps, lines have been dropped.
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	Level  string    `json:"level,omitempty"`
	Step   string    `json:"step,omitempty"`
	Text   string    `json:"text" private:"true"`
}

// DeadLetters is the failed jobs of one kind and cause.
type DeadLetters struct {
	Kind    string    `json:"kind"`
	Cause   string    `json:"cause" private:"true"`
	Count   int       `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	LastJob string    `json:"last_job"`
}
