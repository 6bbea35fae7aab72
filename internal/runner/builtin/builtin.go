// Package builtin is the two kinds of job that "tenure serve" works by itself.
package builtin

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// PublishKind is the kind of job that publishes an event.
const PublishKind = "publish"

// HandlePublish has a process work that kind.
func HandlePublish(jobs *scheduler.Scheduler, hooks *webhook.Registry) error {
	return scheduler.Handle(jobs, scheduler.NewKind[json.RawMessage](PublishKind), func(_ context.Context, job *scheduler.Attempt, args json.RawMessage) error {
		event, err := parsePublish(args)
		if err != nil {
			return scheduler.Permanent(err)
		}
		event.Labels = webhook.Labels(job.Labels())
		job.OnSuccess(hooks.PublishWrite(event))
		return nil
	})
}

// parsePublish reads the arguments of a job of that kind.
func parsePublish(args json.RawMessage) (event webhook.Event, _ error) {
	var p struct {
		Topic       string          `json:"topic"`
		Type        string          `json:"type"`
		Data        json.RawMessage `json:"data"`
		OrderingKey string          `json:"ordering_key"`
	}
	err := lossless.UnmarshalStrict(args, &p)
	if err == nil {
		event, _ = api.NewEvent{Topic: p.Topic, Type: p.Type, OrderingKey: p.OrderingKey, Data: p.Data}.Event() // it has only one payload
		err = event.Validate()
	}
	if err != nil {
		return event, fmt.Errorf(`the arguments must be {"topic": …, "type": …, "data": …}: %w`, err)
	}
	return event, nil
}

// A Reach is what a job uses beyond its queue.
type Reach struct{ Topic, Credential string }

// Check checks the arguments of a job, if it is of a built-in kind.
func Check(kind string, args json.RawMessage) (Reach, error) {
	switch kind {
	case PublishKind:
		event, err := parsePublish(args)
		return Reach{Topic: event.Topic}, err
	case httpjob.Kind.Name():
		request, err := runner.DecodeRequest[httpjob.Request](args)
		if err != nil {
			return Reach{}, err
		}
		return Reach{Credential: request.Credential}, request.Validate()
	}
	return Reach{}, nil
}
