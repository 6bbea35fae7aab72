package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/kinds"
	"github.com/tenure/tenure/scheduler"
)

// kinds completes the jobs of one request, within its caller's scope.
func (s *Service) kinds(ctx context.Context) kinds.Known {
	return kinds.New(s.Jobs, visitOf(ctx).confineJob)
}

// jobIn refuses one whose secrets were masked when it was read.
func jobIn(ctx context.Context, known kinds.Known, given api.NewJob, queue string) (scheduler.Job, error) {
	if err := restore(&given.Work, &api.Work{}); err != nil {
		return scheduler.Job{}, err
	}
	if err := kinds.CheckNesting(&given.Work); err != nil {
		return scheduler.Job{}, err
	}
	return known.Complete(ctx, given.Job(), queue)
}

func (s *Service) enqueue(ctx context.Context, given api.NewJob) (api.Receipt, error) {
	job, err := jobIn(ctx, s.kinds(ctx), given, "")
	if err != nil {
		return api.Receipt{}, err
	}
	receipt, err := s.Jobs.Enqueue(ctx, job)
	return receiptOf(receipt, given.Queue), err
}

func (s *Service) enqueueMany(ctx context.Context, many api.ManyJobs) (_ []api.Receipt, err error) {
	known := s.kinds(ctx)
	jobs := make([]scheduler.Job, len(many.Jobs))
	for i, given := range many.Jobs {
		jobs[i], err = jobIn(ctx, known, given, "")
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
