package workflow

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/engine"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
)

// Call is a step that enqueues a job, once, and waits for its result. The job can be a run of another workflow,
// or an ordinary one that uses [scheduler.SetResult]. Any outcome but success is a [*StepError].
//
// The child has the run's labels, and its tenant unless it names one. It is enqueued even if its queue or its tenant is full,
// and is cancelled if the run fails or is cancelled. It cannot be unique or debounced, nor have a concurrency
// key of limit 1 that the run holds.
func Call[T any](ctx context.Context, run *Run, name string, job scheduler.Job) (result T, err error) {
	template, err := childTemplate(job)
	if err != nil {
		return result, run.refuse(name, err)
	}
	record, err := run.inner().CallJob(ctx, name, template, handler.ShapeOf[T]())
	if err != nil {
		return result, stepError(err)
	}
	return decode[T](run, name, record)
}

// CallBatch is [Call] for any number of jobs of one queue. It enqueues them as a new batch, and waits for that to
// end. If any has not succeeded, it returns the batch and a [*StepError].
//
// If a job cannot be enqueued, as when its id is taken, the batch is cancelled, and the step fails once that has ended. The
// returned batch is then zero. So to go on only after members have failed, test for [scheduler.BatchFailed].
//
// It takes one step, however many the jobs are. They are enqueued in many commits, and an attempt goes on where
// the last has stopped, so the list must be the same on each call of the function.
func CallBatch(ctx context.Context, run *Run, name string, jobs []scheduler.Job) (scheduler.BatchInfo, error) {
	queue := run.Queue()
	templates := make([]schema.Template, len(jobs))
	for i, job := range jobs {
		var err error
		templates[i], err = childTemplate(job)
		queue = templates[0].Queue
		if err == nil && (job.Batch != "" || templates[i].Queue != queue) {
			err = check.Refuse("it has a Batch, or another Queue than the first")
		}
		if err != nil {
			return scheduler.BatchInfo{}, run.refuse(name, fmt.Errorf("job %d: %w", i, err))
		}
	}
	record, failure := run.inner().CallBatch(ctx, name, queue, templates)
	if record.Result == nil {
		return scheduler.BatchInfo{}, stepError(failure)
	}
	result, err := decode[schema.BatchResult](run, name, record)
	info := engine.NewBatchInfo[scheduler.BatchState](result.Queue, &schema.Batch{Name: result.Name, BatchRecord: result.BatchRecord}, 0)
	return scheduler.BatchInfo(info), cmp.Or(err, stepError(failure))
}

func childTemplate(job scheduler.Job) (t schema.Template, _ error) {
	data, err := job.Encode()
	if err == nil {
		err = lossless.Unmarshal(data, &t)
	}
	if err == nil && (t.Unique != "" || t.Debounce != nil) {
		err = check.Refuse("a child cannot be unique or debounced, as it would then be another's job")
	}
	return t, err
}

func undoTemplate(run *Run, job scheduler.Job) (schema.Template, error) {
	t, err := childTemplate(job)
	switch {
	case err != nil:
		return t, err
	case t.ID != "" || t.Batch != "":
		return t, check.Refuse("its job has an ID or a Batch, and must be a new job each time that the run is undone")
	case t.ExpiresAt != 0 || t.ExpiresAfter != 0:
		return t, check.Refuse("its job expires, and an undo stays owed")
	}
	return t, run.inner().Call.Committer.CheckSize("its job's arguments, with those of its follow-ups", t.ArgsSize(), payload.MaxOutput)
}
