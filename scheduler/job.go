package scheduler

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/kv"
)

// DefaultQueue is the queue of a job that names none.
const DefaultQueue = "default"

// A Kind is a type of job, whose arguments are an A, stored as JSON.
type Kind[A any] struct {
	name    string
	options Options
	opaqueMessages
}

// opaqueMessages is what a workflow has declared.
type opaqueMessages = kv.Opaque[[]byte]

// NewKind returns the kind of that name: 1 to 256 bytes of any UTF-8.
func NewKind[A any](name string) Kind[A] { return Kind[A]{name: name} }

// Name is the kind's name.
func (k Kind[A]) Name() string { return k.name }

// With returns the kind with defaults for its jobs. A process that handles the kind stores them, so that they also hold for the
// jobs that come through the command or the API. Its timeout and retry settings apply to any job that was stored without any.
func (k Kind[A]) With(o Options) Kind[A] {
	k.options = k.options.with(o)
	return k
}

// Job returns a job of this kind. It is not stored until it is enqueued.
func (k Kind[A]) Job(args A) Job {
	data, err := lossless.Encode(args, nil)
	if err != nil {
		err = fmt.Errorf("the arguments: %w", err)
	}
	return Job{Kind: k.name, Args: data, Options: k.options, err: err}
}

// A Job is something to be enqueued. [Kind.Job] makes one with typed arguments.
type Job struct {
	Kind string
	// Args is JSON, nested at most 1,000 deep. It can have 16 MiB, or 512 KiB if the store has no place for large
	// payloads: see [store.PayloadConfig].
	Args json.RawMessage
	Options

	err error
	opaqueOrigin
}

type opaqueOrigin = kv.Opaque[*engine.Origin]

// With returns the job with those of the options that are not zero. Labels are added to those that it has.
func (j Job) With(o Options) Job {
	j.Options = j.with(o)
	return j
}

// Labels are names with values. A job can be given 8, and has at most 16 with those that it inherits or that its handler adds.
// A name has up to 64 bytes, without a space or "=", and a value 1 to 128.
type Labels map[string]string

// with returns both, where over wins.
func (l Labels) with(over Labels) Labels {
	if len(l)+len(over) == 0 {
		return nil
	}
	both := Labels{}
	maps.Copy(both, l)
	maps.Copy(both, over)
	return both
}

// Options say where, when and how a job runs. The zero value of each is its
// default.
type Options struct {
	// Queue is [DefaultQueue] by default.
	Queue string
	// ID deduplicates: the queue takes no other job with it while this one is
	// stored, which is at least for [QueueConfig.Dedup]. By default it is
	// generated. A job of another kind or tenant with the same id fails with [ErrIDTaken]. Ids that start with "tenure:" are the library's own.
	ID string
	// Tenant names the customer that the job is for. Within one priority, the tenants that have ready
	// jobs share the queue's slot time by their weights: see [TenantConfig]. The jobs that name none
	// count as one more tenant.
	Tenant string

	// Labels are for finding the job again, as by an order's number: see [Filter.Labels]. A follow-up, and the child of a
	// workflow's run, inherit them.
	Labels Labels

	// Batch makes the job a member of that batch of its queue, which it opens if need be. A batch that is
	// closed takes a job only in a commit under the fence of one of its members, and otherwise fails
	// with [ErrBatchClosed]. A job that is a duplicate joins nothing.
	Batch string
	// Workflow marks the job as a workflow's run. Package workflow sets the mark. An unmarked job
	// whose kind is a workflow is marked when it is first assigned.
	Workflow bool

	// UniqueKey keeps the job out while an unfinished one of its queue and tenant has that key. The receipt is
	// then a [store.Duplicate], and refers to that job. The key is free again at the job's outcome.
	// UniqueArgs does the same by the job's kind, tenant and arguments. Set at most one.
	UniqueKey  string
	UniqueArgs bool

	// Debounce starts the job once no other with its DebounceKey, kind and tenant has been enqueued for
	// this long. Each such enqueue takes the place of the waiting job, keeps its id, and is
	// [store.Replaced]. The start is put off for no more than DebounceMax from the first, by default
	// ten times Debounce. From then on an enqueue replaces only the arguments, the timing of attempts
	// and the follow-ups. Enqueues that come while the job runs make one more job. That job waits for the
	// first.
	//
	// DebounceKey is by default the Key. A debounced job cannot have an ID, At, After, a unique key or a KeyLimit above 1.
	Debounce, DebounceMax time.Duration
	DebounceKey           string

	// At and After hold the job back until a time, or for a while. Set at most
	// one. A time in the past means now. Times are kept to the microsecond.
	At    time.Time
	After time.Duration
	// ExpiresAt and ExpiresAfter, which counts from the enqueuing, say when it is too late to start the
	// job or a retry of it. Its outcome is then [Expired], and its OnFailure runs. An attempt that is
	// running is not interrupted. Set at most one, later than the job's time.
	ExpiresAt    time.Time
	ExpiresAfter time.Duration
	// Priority orders the jobs that are due, highest first. Within one priority,
	// a tenant's job that was due first starts first.
	Priority int

	// Key is a concurrency key: at most KeyLimit jobs of the queue that share it
	// run at once. At the default limit of 1 they also run in the order in which
	// they were enqueued, whatever their priority, and one that is waiting for a
	// retry holds back the rest. A job joins that order when it is first due.
	Key      string
	KeyLimit int

	// Timeout ends each attempt's context. By default there is none.
	Timeout time.Duration
	// MaxAttempts is how many attempts may fail. The default is 20.
	MaxAttempts int
	// Backoff is the longest wait after the first failure. It doubles after each,
	// up to MaxBackoff, and jitter takes off up to half. The defaults are a second
	// and an hour.
	Backoff, MaxBackoff time.Duration
	// MaxLost is how many attempts may be lost with their worker, which is counted
	// apart from failures. The default is 10.
	//
	// To find a job that kills its process, one that has lost three attempts, or has one left
	// to lose, runs beside no other that has lost any. At 1 there is no attempt to spare for
	// that, so every job in a process that dies fails.
	MaxLost int
	// OnFailure is enqueued in the commit that records the job as failed for good or
	// expired, even if its queue is full. If a job of its kind and tenant has its id by then, it is not, and the
	// last of the job's errors says so. If another job has, it gets a generated id.
	OnFailure *Job
	// OnCancel is the same for the commit that cancels the job, whose handler may still be
	// running then. Deleting a job or its queue is no cancel.
	OnCancel *Job
}

func (o Options) with(over Options) Options {
	if !over.At.IsZero() || over.After != 0 {
		o.At = over.At
		o.After = over.After
	}
	if !over.ExpiresAt.IsZero() || over.ExpiresAfter != 0 {
		o.ExpiresAt = over.ExpiresAt
		o.ExpiresAfter = over.ExpiresAfter
	}
	if over.UniqueKey != "" || over.UniqueArgs {
		o.UniqueKey = over.UniqueKey
		o.UniqueArgs = over.UniqueArgs
	}
	return Options{
		Tenant:       cmp.Or(over.Tenant, o.Tenant),
		Labels:       o.Labels.with(over.Labels),
		Batch:        cmp.Or(over.Batch, o.Batch),
		Workflow:     over.Workflow || o.Workflow,
		UniqueKey:    o.UniqueKey,
		UniqueArgs:   o.UniqueArgs,
		Debounce:     cmp.Or(over.Debounce, o.Debounce),
		DebounceMax:  cmp.Or(over.DebounceMax, o.DebounceMax),
		DebounceKey:  cmp.Or(over.DebounceKey, o.DebounceKey),
		ExpiresAt:    o.ExpiresAt,
		ExpiresAfter: o.ExpiresAfter,
		Queue:        cmp.Or(over.Queue, o.Queue),
		ID:           cmp.Or(over.ID, o.ID),
		At:           o.At,
		After:        o.After,
		Priority:     cmp.Or(over.Priority, o.Priority),
		Key:          cmp.Or(over.Key, o.Key),
		KeyLimit:     cmp.Or(over.KeyLimit, o.KeyLimit),
		Timeout:      cmp.Or(over.Timeout, o.Timeout),
		MaxAttempts:  cmp.Or(over.MaxAttempts, o.MaxAttempts),
		Backoff:      cmp.Or(over.Backoff, o.Backoff),
		MaxBackoff:   cmp.Or(over.MaxBackoff, o.MaxBackoff),
		MaxLost:      cmp.Or(over.MaxLost, o.MaxLost),
		OnFailure:    cmp.Or(over.OnFailure, o.OnFailure),
		OnCancel:     cmp.Or(over.OnCancel, o.OnCancel),
	}
}
