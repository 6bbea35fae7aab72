// Package handler is the contract between a job's handler and whatever calls it: what the
// handler is given, what it leaves behind, and how its error says what happens next.
//
// It is the inside of a scheduler.Attempt. Package worker makes real calls, and package
// schedulertest makes them up. It stores nothing itself.
package handler

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv/process"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

// A Call is one call of a handler.
type Call struct {
	Args json.RawMessage
	// IsUndo says that the job undoes a step of a run.
	IsUndo bool

	ID          string
	Kind        string
	Queue       string
	Schedule    string
	Tenant      string
	Labels      label.Set // as the attempt began
	Number      int
	Token       int64
	Seed        schema.Seed
	ScheduledAt time.Time
	Expires     stamp.Time
	Batch       string
	Follows     *schema.BatchResult
	Run         *RunInput // nil unless the job is marked as a workflow's run
	Committer   Committer
	Process     *process.Process // for its loggers; nil in a test

	// IsPrivate says that content is encrypted, and so must stay out of the process's log.
	IsPrivate bool
	// Logged, unless it is nil, is called when the log has a new line.
	Logged func()
	// Stream is the job's.
	Stream Stream

	labelling sync.Mutex // held while a label is saved

	mu      sync.Mutex
	output  Output
	partial []byte // the start of a line that is being written
}

// A Committer makes a running handler's commits.
type Committer interface {
	// Fence holds while the job is this attempt's.
	Fence() store.Write
	// Commit applies writes under the fence. It also saves progress, unless that is nil.
	Commit(ctx context.Context, progress json.RawMessage, writes []store.Write) (int64, error)
	// SaveLabels stores all the labels that the job's handlers have added.
	SaveLabels(ctx context.Context, added label.Set) error
	// SaveChunks adds to the job's stream. It keeps trying while etcd does not answer.
	SaveChunks(ctx context.Context, next schema.Append) error
	// HandOff returns the token by which the job can be finished, for so long.
	HandOff(ctx context.Context, within time.Duration) (token string, _ error)
	// CheckSize is [payload.Keeper.CheckSize].
	CheckSize(what string, size, inline int) error
}

// Output is what a handler leaves behind.
type Output struct {
	Progress json.RawMessage
	Result   json.RawMessage
	Staged   []store.Write
	// Added is the labels that this attempt and earlier ones have added.
	Added label.Set
	Log   schema.AttemptLog
	// Needs is what it takes to read the steps that it has stored.
	Needs payload.Needs
	// HandedOff says that the job is to wait for an outcome from outside.
	HandedOff bool
	// Run is set by the handler of a workflow.
	Run *RunOutput
}

// Edit changes the output.
func (c *Call) Edit(change func(*Output)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.output)
}

// Output returns the output as it stands.
func (c *Call) Output() Output {
	c.mu.Lock()
	defer c.mu.Unlock()
	output := c.output
	output.Staged = slices.Clone(output.Staged)
	return output
}

// Args decodes a job's arguments. A job without any has the zero A.
func Args[A any](data json.RawMessage) (A, error) {
	var args A
	if len(data) == 0 {
		return args, nil
	}
	if err := lossless.Unmarshal(data, &args); err != nil {
		return args, fmt.Errorf("the arguments do not decode: %w", err)
	}
	return args, nil
}
