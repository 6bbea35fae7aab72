package api

import (
	"encoding/json"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// The operations that talk to a run.
var (
	WorkflowsSignal = write[NewSignal, Nothing]("workflows/signal", "Send a signal to a run").large()
	WorkflowsAsk    = write[NewQuestion, Answer]("workflows/ask", "Ask a run a question, and wait for its answer").large()
	WorkflowsAnswer = read[AnswerWait, Answer]("workflows/answer", "Wait for the answer to a question that has been asked")
	WorkflowsState  = read[StateWait, RunState]("workflows/state", "Show the state that a run has published, or wait for its next")
)

// A NewSignal is one to send.
type NewSignal struct {
	JobName
	Signal string `json:"signal" required:"true" main:"true" doc:"the signal's name"`
	Message
}

// A NewQuestion is one to ask.
type NewQuestion struct {
	JobName
	Question string `json:"question" required:"true" main:"true" doc:"the question's name"`
	Message
	Waiting
}

// A Message is what a signal and a question have in common.
type Message struct {
	Payload   json.RawMessage `json:"data,omitempty" private:"true" main:"true" label:"Payload" doc:"its payload"`
	RequestID string          `json:"request_id,omitempty" label:"Request id" doc:"an id with which it is sent only once, however often this is repeated"`
	Start     *NewJob         `json:"start,omitempty" label:"Run to start" doc:"a run to start under that id, if there is none or it has ended"`
	NoReuse   bool            `json:"no_reuse,omitempty" label:"Start none if one has ended" doc:"start a run only if there is none, and not if one has ended"`
}

// NewSignalOf converts a message.
func NewSignalOf(m workflow.Message) NewSignal {
	signal := NewSignal{
		JobName: JobName{InQueue: InQueue{Queue: m.Queue}, ID: m.ID},
		Signal:  m.Signal,
		Message: Message{Payload: m.Payload, RequestID: m.RequestID, NoReuse: m.NoReuse},
	}
	if m.Start != nil {
		signal.Start = new(NewJobOf(*m.Start))
	}
	return signal
}

// An AnswerWait waits for an answer.
type AnswerWait struct {
	JobName
	RequestID string `json:"request_id" required:"true" doc:"the question's request id"`
	Waiting
}

// An AnswerOutcome says how a question stands.
type AnswerOutcome string

// The outcomes.
const (
	QuestionOpen       AnswerOutcome = "open" // the wait has timed out, and an answer can still come
	QuestionAnswered   AnswerOutcome = "answered"
	QuestionRefused    AnswerOutcome = "refused"
	QuestionUnanswered AnswerOutcome = "unanswered" // the run has ended or continued first
)

// An Answer is what has become of a question.
type Answer struct {
	RequestID string          `json:"request_id"`
	Outcome   AnswerOutcome   `json:"outcome"`
	Value     json.RawMessage `json:"value,omitempty" private:"true"`
	// Reason is that of a refusal.
	Reason string `json:"reason,omitempty" private:"true"`
}

// A StateWait reads a run's state. With a revision, it waits for another or for the run's outcome.
type StateWait struct {
	JobName
	After *int64 `json:"after,omitempty" doc:"wait until the state has another revision than this"`
	Waiting
}

// A RunState is what a run has last published.
type RunState struct {
	// Value is missing, and Revision zero, if it has published nothing.
	Value    json.RawMessage `json:"value,omitempty" private:"true"`
	Revision int64           `json:"revision"`
	// Outcome is set once the run has one.
	Outcome scheduler.State `json:"outcome,omitempty"`
}
