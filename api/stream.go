package api

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// The operations on the stream of a job or a run.
var (
	JobsTail      = read[TailQuery, Tail]("jobs/tail", "Follow the stream of a job or a run").streams()
	JobsTailToken = write[NewTailToken, TailToken]("jobs/tail-token", "Make a token with which a browser can follow one job or run, and do nothing else")
)

// A TailQuery waits until there is something new.
type TailQuery struct {
	JobName
	After         int64  `json:"after,omitempty" minimum:"0" doc:"start after the chunk with this number"`
	AfterWriter   int64  `json:"after_writer,omitempty" doc:"as the last answer had it, by which a stream that has started again is noticed"`
	AfterProgress int64  `json:"after_progress,omitempty" doc:"the revision of the progress that is known"`
	Token         string `json:"token,omitempty" secret:"true" private:"true" doc:"a token of jobs/tail-token, in place of an API key"`
	Waiting
}

// A Tail is what is new. Pass on After, AfterWriter and AfterProgress, to get what comes next.
type Tail struct {
	Chunks []Chunk `json:"chunks"`
	// Progress is missing unless it is new. That of a run is its state.
	Progress      json.RawMessage `json:"progress,omitempty" private:"true"`
	After         int64           `json:"after"`
	AfterWriter   int64           `json:"after_writer"`
	AfterProgress int64           `json:"after_progress"`
	// Outcome is set once the job has one, and nothing more will come.
	Outcome scheduler.State `json:"outcome,omitempty"`
}

// A Chunk is one entry of a stream, as [scheduler.Chunk] describes it.
type Chunk struct {
	Number   int64           `json:"number"`
	Step     string          `json:"step,omitempty"`
	Attempt  int             `json:"attempt"`
	Value    json.RawMessage `json:"value,omitempty" private:"true"`
	DropFrom int64           `json:"drop_from,omitempty"`
	// Writer goes into the id of its server-sent event.
	Writer int64 `json:"-"`
}

// A NewTailToken is one to make.
type NewTailToken struct {
	JobName
	Expires Duration `json:"expires,omitempty" doc:"for how long it works (default 15m, at most 24h)"`
}

// A TailToken lets whoever has it follow one job or run.
type TailToken struct {
	Token string `json:"token"`
	// Path is that of the stream under the server's address, with the token.
	Path      string    `json:"path"`
	ExpiresAt time.Time `json:"expires_at"`
}
