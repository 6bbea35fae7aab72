package api

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/scheduler"
)

// The operations on batches.
var (
	BatchesOpen   = write[BatchSpec, Nothing]("batches/open", "Give a batch its options before it has all its jobs").large()
	BatchesClose  = write[BatchClosing, Nothing]("batches/close", "Say that a batch has all its jobs, and what follows them").large()
	BatchesGet    = read[NamedInQueue, Batch]("batches/get", "Show a batch and its progress")
	BatchesWait   = read[BatchWait, Batch]("batches/wait", "Wait for a batch to end")
	BatchesList   = list[BatchQuery, Batch]("batches/list", "List a queue's batches")
	BatchesCancel = write[BatchRef, Nothing]("batches/cancel", "Close a batch, and cancel its unfinished jobs").slow()
	BatchesRetry  = write[BatchRetry, Count]("batches/retry", "Retry a batch's jobs that did not succeed").slow()
	BatchesDelete = write[BatchRef, Nothing]("batches/delete", "Delete a batch that has ended, and free its name")
)

// A BatchSpec is what a batch is opened or closed with. A follow-up that names no queue is in its kind's, or else in the batch's.
type BatchSpec struct {
	NamedInQueue
	Then            *NewJob         `json:"then,omitempty" doc:"a job to enqueue when the batch ends"`
	OnSuccess       *NewJob         `json:"on_success,omitempty" doc:"a job to enqueue if every job of the batch succeeds"`
	OnFailure       *NewJob         `json:"on_failure,omitempty" doc:"a job to enqueue if the batch ends without succeeding"`
	Args            json.RawMessage `json:"args,omitempty" private:"true" doc:"the arguments of each follow-up that has none of its own"`
	CancelOnFailure bool            `json:"cancel_on_failure,omitempty" doc:"cancel the other jobs once one has failed for good"`
	OpenFor         Duration        `json:"open_for,omitempty" doc:"fail the batch unless it is closed this soon after its opening (default 1d)"`
}

// BatchSeen is [Seen] for a batch.
type BatchSeen struct {
	Seen
	IfState scheduler.BatchState `json:"if_state,omitempty" doc:"act only if it is still in this state"`
}

// A BatchClosing closes a batch.
type BatchClosing struct {
	BatchSpec
	BatchSeen
}

// A BatchRef names one to act on.
type BatchRef struct {
	NamedInQueue
	BatchSeen
}

// A BatchRetry retries one.
type BatchRetry struct {
	BatchRef
	Long
}

// A BatchWait waits for one.
type BatchWait struct {
	NamedInQueue
	Waiting
}

// Searching is the part of a request that lists things by their names.
type Searching struct {
	Paging
	Search string `json:"search,omitempty" doc:"only those with this text in their names, in any letter case"`
}

// A BatchQuery lists batches.
type BatchQuery struct {
	InQueue
	Searching
	States []scheduler.BatchState `json:"states,omitempty" as:"state" enum:"open,closed,succeeded,failed,cancelled,corrupt" doc:"only those in these states"`
}

// A Batch is one as it stands.
type Batch struct {
	Queue           string               `json:"queue"`
	Name            string               `json:"name"`
	State           scheduler.BatchState `json:"state"`
	Incarnation     int64                `json:"incarnation"`
	Total           int                  `json:"total"`
	Unfinished      int                  `json:"unfinished"`
	Succeeded       int                  `json:"succeeded"`
	Failed          int                  `json:"failed"`
	Cancelled       int                  `json:"cancelled"`
	Expired         int                  `json:"expired"`
	OpenedAt        time.Time            `json:"opened_at,omitzero"`
	ClosedAt        time.Time            `json:"closed_at,omitzero"`
	FinishedAt      time.Time            `json:"finished_at,omitzero"`
	CloseBy         time.Time            `json:"close_by,omitzero"`
	TimedOut        bool                 `json:"timed_out,omitempty"`
	CancelOnFailure bool                 `json:"cancel_on_failure,omitempty"`
	LastAct         *Act                 `json:"last_act,omitempty"`
	Problem         string               `json:"problem,omitempty"`
	// Parent is the run that has started it, and FollowUps the jobs that it has enqueued.
	Parent    *Link  `json:"parent,omitempty"`
	FollowUps []Link `json:"follow_ups,omitempty"`
}
