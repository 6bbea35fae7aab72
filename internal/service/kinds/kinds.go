// Package kinds gives a job that does not come from Go the defaults of its kind.
package kinds

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

// Known reads the defaults of each kind once. Use one for a request, or for a batch of rows.
type Known struct {
	jobs     *scheduler.Scheduler
	confine  Confine
	defaults map[string]scheduler.Options
}

// Confine can refuse or change a job, and each of its follow-ups. given is the options that the job came with.
type Confine func(ctx context.Context, given scheduler.Options, whole *scheduler.Job) error

// New takes nil for no confining.
func New(jobs *scheduler.Scheduler, confine Confine) Known {
	return Known{jobs: jobs, confine: confine, defaults: map[string]scheduler.Options{}}
}

// Complete returns the job that Go code would make of its kind and these options. If neither names a queue, it is in the one given.
func (k Known) Complete(ctx context.Context, job scheduler.Job, queue string) (_ scheduler.Job, err error) {
	for _, next := range []**scheduler.Job{&job.OnFailure, &job.OnCancel} {
		if *next == nil {
			continue
		}
		whole, err := k.Complete(ctx, **next, "")
		if err != nil {
			return job, err
		}
		*next = &whole
	}
	defaults, isKnown := k.defaults[job.Kind]
	if !isKnown {
		defaults, err = k.jobs.Defaults(ctx, job.Kind)
		if err != nil {
			return job, err
		}
		k.defaults[job.Kind] = defaults
	}
	whole := scheduler.Job{Kind: job.Kind, Args: job.Args, Options: defaults}.With(job.Options)
	whole.Queue = cmp.Or(whole.Queue, queue)
	if k.confine != nil {
		err = k.confine(ctx, job.Options, &whole)
	}
	return whole, err
}

// CheckNesting bounds the reads for one job. The library has a tighter limit.
func CheckNesting(w *api.Work) error {
	const most = 100
	return check.Between("the number of follow-ups", len(slices.Collect(w.All()))-1, 0, most)
}
