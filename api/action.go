package api

import "time"

// The operations on many jobs. Each is an action: it goes on if its caller goes away, and can be watched and stopped from any node.
var (
	JobsCancelAll = write[Selection, Count]("jobs/cancel-all", "Cancel the jobs that match").slow()
	JobsRetryAll  = write[Selection, Count]("jobs/retry-all", "Retry the jobs that match, which without states is those that have failed").slow()
	JobsPurge     = write[Purge, Count]("jobs/purge", "Delete the jobs that match, but for those that are running").slow()

	ActionsList = list[Paging, Action]("actions/list", "List the long actions on many jobs, newest first")
	ActionsGet  = read[ActionName, Action]("actions/get", "Show how far an action is")
	ActionsStop = write[ActionName, Nothing]("actions/stop", "Stop an action; what it has done stays done")
)

// Long is the part of a request that may take long.
type Long struct {
	Background bool `json:"background,omitempty" doc:"answer at once, with the id of the action, if a server can go on with it"`
}

// A Selection is the jobs of an action.
type Selection struct {
	Filter
	Long
}

// A Purge deletes them.
type Purge struct {
	Selection
	Force bool `json:"force,omitempty" doc:"also delete runs that owe an undo, which then never runs"`
}

// An ActionName names an action.
type ActionName struct {
	ID string `json:"id" required:"true" doc:"its id"`
}

// An Action is one that has taken long enough to be listed. It is kept for a day.
type Action struct {
	ID        string      `json:"id"`
	Operation string      `json:"operation"`
	Queue     string      `json:"queue"`
	Tenant    string      `json:"tenant,omitempty"` // of the key that began it
	Node      string      `json:"node"`
	State     ActionState `json:"state"`
	Count     int64       `json:"count"` // of the jobs that it has dealt with
	StartedAt time.Time   `json:"started_at"`
	UpdatedAt time.Time   `json:"updated_at"`
	Error     string      `json:"error,omitempty"`
	Code      Code        `json:"code,omitempty"`
}

// An ActionState is where an action stands.
type ActionState string

// The states of an action.
const (
	ActionRunning   ActionState = "running"
	ActionSucceeded ActionState = "succeeded"
	ActionFailed    ActionState = "failed"
	ActionStopped   ActionState = "stopped"
	// ActionInterrupted means that its node has stopped or died. Start it again to do the rest.
	ActionInterrupted ActionState = "interrupted"
)
