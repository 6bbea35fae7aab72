package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

// kinds knows the defaults of the kinds in one request.
type kinds struct {
	jobs     *scheduler.Scheduler
	defaults map[string]scheduler.Options
}

func (s *Service) kinds() kinds { return kinds{jobs: s.Jobs, defaults: map[string]scheduler.Options{}} }

// complete returns the job that Go code would make of its kind and these options, within the caller's scope. If neither names a
// queue, it is in the one given.
func (k kinds) complete(ctx context.Context, job scheduler.Job, queue string) (_ scheduler.Job, err error) {
	for _, next := range []**scheduler.Job{&job.OnFailure, &job.OnCancel} {
		if *next == nil {
			continue
		}
		whole, err := k.complete(ctx, **next, "")
		if err != nil {
			return job, err
		}
		*next = &whole
	}
	defaults, known := k.defaults[job.Kind]
	if !known {
		defaults, err = k.jobs.Defaults(ctx, job.Kind)
		k.defaults[job.Kind] = defaults
	}
	if err != nil {
		return job, err
	}
	whole := scheduler.Job{Kind: job.Kind, Args: job.Args, Options: defaults}.With(job.Options)
	whole.Queue = cmp.Or(whole.Queue, queue)
	err = visitOf(ctx).confineJob(ctx, job.Options, &whole)
	return whole, err
}

// job refuses one whose secrets were masked when it was read.
func (k kinds) job(ctx context.Context, given api.NewJob, queue string) (scheduler.Job, error) {
	if err := restore(&given.Work, &api.Work{}); err != nil {
		return scheduler.Job{}, err
	}
	if err := checkNesting(&given.Work); err != nil {
		return scheduler.Job{}, err
	}
	return k.complete(ctx, given.Job(), queue)
}

// checkNesting bounds the reads for one job. The library has a tighter limit.
func checkNesting(w *api.Work) error {
	const most = 100
	return check.Between("the number of follow-ups", len(slices.Collect(w.All()))-1, 0, most)
}

func (s *Service) enqueue(ctx context.Context, given api.NewJob) (api.Receipt, error) {
	job, err := s.kinds().job(ctx, given, "")
	if err != nil {
		return api.Receipt{}, err
	}
	receipt, err := s.Jobs.Enqueue(ctx, job)
	return receiptOf(receipt, given.Queue), err
}

func (s *Service) enqueueMany(ctx context.Context, many api.ManyJobs) (_ []api.Receipt, err error) {
	known := s.kinds()
	jobs := make([]scheduler.Job, len(many.Jobs))
	for i, given := range many.Jobs {
		jobs[i], err = known.job(ctx, given, "")
		if err == nil {
			err = jobs[i].Validate()
		}
		if err != nil && len(jobs) > 1 {
			err = fmt.Errorf("jobs[%d]: %w", i, err)
		}
		if err != nil {
			return nil, err
		}
	}
	stored, err := s.Jobs.EnqueueMany(ctx, jobs)
	receipts := make([]api.Receipt, len(stored))
	for i, r := range stored {
		receipts[i] = receiptOf(r, many.Jobs[i].Queue)
	}
	return receipts, partWay(err, receipts)
}

// receiptOf names the job's queue if that is not the one that the caller would look in.
func receiptOf(r scheduler.Receipt, askedFor string) api.Receipt {
	receipt := api.Receipt{ID: r.ID, Outcome: r.Outcome.String()}
	if queue := r.Queue().Name(); queue != cmp.Or(askedFor, scheduler.DefaultQueue) {
		receipt.Queue = queue
	}
	return receipt
}

// partWay has a failure say what was stored before it.
func partWay(err error, receipts []api.Receipt) error {
	if err == nil {
		return nil
	}
	failure := api.ErrorOf(err)
	failure.Receipts = receipts
	return failure
}
