package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func (s *Service) addMessages() {
	act(s, api.WorkflowsSignal, func(ctx context.Context, signal api.NewSignal) error {
		options, err := s.sendOptions(ctx, signal.JobName, signal.Message)
		if err != nil {
			return err
		}
		return workflow.NewSignal[json.RawMessage](signal.Signal).Send(ctx, s.job(signal.JobName), signal.Payload, options)
	})
	handle(s, api.WorkflowsAsk, s.ask)
	handle(s, api.WorkflowsAnswer, s.awaitAnswer)
}

func (s *Service) sendOptions(ctx context.Context, to api.JobName, m api.Message) (workflow.SendOptions, error) {
	options := workflow.SendOptions{RequestID: m.RequestID, NoReuse: m.NoReuse}
	if m.Start == nil {
		return options, nil
	}
	start, err := jobIn(ctx, s.kinds(ctx), *m.Start, cmp.Or(to.Queue, scheduler.DefaultQueue))
	options.Start = &start
	return options, err
}

func (s *Service) ask(ctx context.Context, q api.NewQuestion) (api.Answer, error) {
	_, badWait := timeoutOf(q.Waiting)
	options, err := s.sendOptions(ctx, q.JobName, q.Message)
	if err := cmp.Or(badWait, err); err != nil {
		return api.Answer{}, err
	}
	open := api.Answer{Outcome: api.QuestionOpen}
	open.RequestID, err = workflow.NewQuestion[json.RawMessage, json.RawMessage](q.Question).Send(ctx, s.job(q.JobName), q.Payload, options)
	if err != nil {
		return open, err
	}
	answer, err := s.awaitAnswer(ctx, api.AnswerWait{JobName: q.JobName, RequestID: open.RequestID, Waiting: q.Waiting})
	if err != nil {
		return open, nil //nolint:nilerr // it has been asked, so the caller needs the id, and meets the error when it comes for the answer
	}
	return answer, nil
}

func (s *Service) awaitAnswer(ctx context.Context, w api.AnswerWait) (api.Answer, error) {
	if err := check.Name("RequestID", w.RequestID); err != nil {
		return api.Answer{}, err
	}
	queue := kv.Reveal(s.job(w.JobName)).Queue
	var ended *schema.Question
	wait := func(ctx context.Context) (found schema.Question, err error) {
		found, err = queue.AwaitAnswer(ctx, w.ID, w.RequestID)
		if err == nil {
			ended = &found
		}
		return found, err
	}
	found, err := longPoll(ctx, s, w.Waiting, wait, func(ctx context.Context) (schema.Question, error) {
		if ended != nil {
			return *ended, nil
		}
		return queue.Question(ctx, w.ID, w.RequestID)
	})
	if tenant := visitOf(ctx).Tenant; tenant != "" && found.Run.State != "" && found.Run.Tenant != tenant {
		err = store.ErrNotFound // another's run has taken the id since the request was let in
	}
	if err != nil {
		return api.Answer{}, fmt.Errorf("read an answer of run %.300q: %w", w.ID, err)
	}

	answer := api.Answer{RequestID: w.RequestID, Outcome: api.QuestionUnanswered}
	switch {
	case found.Open:
		answer.Outcome = api.QuestionOpen
	case found.Answer == nil:
	case found.Answer.Refusal != "":
		answer.Outcome = api.QuestionRefused
		answer.Reason = found.Answer.Refusal
	default:
		answer.Outcome = api.QuestionAnswered
		answer.Value = asJSON(found.Answer.Value)
	}
	return answer, nil
}
