package api

// WorkersConnect opens the WebSocket of a remote worker. Its request is the first message there, a [WorkerHello].
var WorkersConnect = Route{Name: "workers/connect", Summary: "Work jobs over a WebSocket", Write: true}

// A WorkerHello says what a remote worker works.
type WorkerHello struct {
	Protocol int          `json:"protocol" required:"true" doc:"the version of the protocol that it speaks"`
	Name     string       `json:"name" required:"true" doc:"its name among the nodes"`
	Queues   []string     `json:"queues,omitzero" doc:"the queues that it works (default: all that its key reaches)"`
	Capacity int          `json:"capacity" required:"true" doc:"how many jobs it runs at once, in all queues together"`
	Busy     int          `json:"busy,omitempty" doc:"how much of its capacity the handlers of its earlier connections still hold"`
	Grace    *Duration    `json:"grace,omitempty" doc:"how long running jobs get to finish when it stops (default 20s)"`
	Kinds    []WorkerKind `json:"kinds" required:"true" doc:"the kinds that it works"`
}

// A WorkerKind is one kind of job, or one workflow.
type WorkerKind struct {
	Name     string `json:"name" required:"true" doc:"its name"`
	Workflow bool   `json:"workflow,omitempty" doc:"it is a workflow"`
	Version  int    `json:"version,omitempty" doc:"the version of the workflow's code"`
	Policy
}

// A Policy times the attempts at a step, or at a job that has no such options of its own.
type Policy struct {
	Timeout     Duration `json:"timeout,omitempty" doc:"the limit on each attempt"`
	MaxAttempts int      `json:"max_attempts,omitempty" doc:"how many attempts may fail (default 20)"`
	Backoff     Duration `json:"backoff,omitempty" doc:"the wait after the first failure, which doubles (default 1s)"`
	MaxBackoff  Duration `json:"max_backoff,omitempty" doc:"the longest wait (default 1h)"`
}

// A Write is one that a remote worker stages or commits. It has exactly one of its fields.
type Write struct {
	Enqueue *NewJob    `json:"enqueue,omitempty" doc:"a job to enqueue"`
	Publish *NewEvent  `json:"publish,omitempty" doc:"an event to publish"`
	Signal  *NewSignal `json:"signal,omitempty" doc:"a signal to send"`
}
