package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/store"
)

const patienceHelp = "give up after this `duration`, which leaves the question asked; 0s means never"

func (a *app) askCommand() *cobra.Command {
	var timeout api.Duration
	cmd := command("ask ID QUESTION", api.WorkflowsAsk.Summary, func(ctx context.Context, q api.NewQuestion) error {
		q.Timeout = new(api.Duration(0)) // so that its id is known, whatever ends the wait
		asked, err := ask(ctx, a, api.WorkflowsAsk, q)
		if errors.Is(err, store.ErrUnknown) && asked.RequestID != "" {
			return fmt.Errorf("%w; to ask it no more than once, try again with --request-id %s", err, asked.RequestID)
		}
		if err != nil {
			return err
		}
		return a.awaitAnswer(ctx, api.AnswerWait{JobName: q.JobName, RequestID: asked.RequestID}, time.Duration(timeout))
	}, "timeout")
	cmd.Flags().TextVar(&timeout, "timeout", timeout, patienceHelp)
	return cmd
}

func (a *app) answerCommand() *cobra.Command {
	var timeout api.Duration
	cmd := command("answer ID REQUEST", api.WorkflowsAnswer.Summary, func(ctx context.Context, w api.AnswerWait) error {
		return a.awaitAnswer(ctx, w, time.Duration(timeout))
	}, "timeout")
	cmd.Flags().TextVar(&timeout, "timeout", timeout, patienceHelp)
	return cmd
}

// awaitAnswer prints an answer, and fails if there is none.
func (a *app) awaitAnswer(ctx context.Context, w api.AnswerWait, timeout time.Duration) error {
	began := time.Now()
	var answer api.Answer
	err := repeatPoll(ctx, func() (again bool, err error) {
		if timeout > 0 {
			w.Timeout = new(api.Duration(min(max(timeout-time.Since(began), 0), longestPoll)))
		}
		answer, err = ask(ctx, a, api.WorkflowsAnswer, w)
		isLate := timeout > 0 && time.Since(began) >= timeout
		return answer.Outcome == api.QuestionOpen && !isLate, err
	})
	if err == nil && a.json {
		err = printJSON(a.printer, answer)
	}
	later := fmt.Sprintf(`"tenure workflows answer" waits for it with the request id %q`, w.RequestID)
	switch {
	case errors.Is(err, store.ErrUnavailable):
		return fmt.Errorf("%w; the question stays asked, and %s", err, later)
	case err != nil:
		return err
	case answer.Outcome == api.QuestionOpen:
		return fmt.Errorf("run %q has not answered after %v; %s", w.ID, timeout, later)
	case answer.Outcome == api.QuestionRefused:
		return fmt.Errorf("run %q has refused: %s", w.ID, show.Printable(answer.Reason))
	case answer.Outcome != api.QuestionAnswered:
		return fmt.Errorf("run %q has ended, or has started afresh, without answering", w.ID)
	case a.json:
		return nil
	}
	return printJSON(a.printer, answer.Value)
}
