package client

import (
	"cmp"
	"context"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// Enqueue stores a job, or starts a workflow's run.
func (c *Client) Enqueue(ctx context.Context, job scheduler.Job) (api.Receipt, error) {
	if err := job.Validate(); err != nil {
		return api.Receipt{}, api.ErrorOf(err)
	}
	receipt, err := Call(ctx, c, api.JobsEnqueue, api.NewJobOf(job))
	receipt.Queue = cmp.Or(receipt.Queue, job.Queue, scheduler.DefaultQueue)
	return receipt, err
}

// Wait returns a job once it has an outcome, whichever that is.
func (c *Client) Wait(ctx context.Context, queue, id string) (api.Job, error) {
	request := api.JobWait{JobName: api.JobName{InQueue: api.InQueue{Queue: queue}, ID: id}}
	for {
		job, err := Call(ctx, c, api.JobsWait, request) // the server holds it for a while
		if err != nil || job.State.Final() {
			return job, err
		}
	}
}

// Publish stores an event.
func (c *Client) Publish(ctx context.Context, event webhook.Event) (api.Receipt, error) {
	if err := event.Validate(); err != nil {
		return api.Receipt{}, api.ErrorOf(err)
	}
	request := bind.Out[api.NewEvent](event)
	request.Bytes = append([]byte{}, event.Payload...)
	return Call(ctx, c, api.EventsPublish, request)
}
