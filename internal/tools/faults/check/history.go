// Package check judges a fault run against the guarantees. It knows the stored format
// and the load, and shares no code with the library.
package check

import (
	"slices"
	"strings"
)

// A History is all that a run recorded.
type History struct {
	Changes  []Change
	Reports  []Report
	Arrivals []Arrival
	// Rows and EventRows are what the archive has at the end, if there is one.
	Rows      []Row
	EventRows []EventRow
	// Orders is what transactions have committed to the outbox, if there is one, in their order.
	Orders []Order
	// Backup and Restored are the revisions between which a restore has taken all back, if there was one.
	Backup, Restored int64
	// TakenBack is the changes between those two.
	TakenBack []Change
	// Calm is a revision after the last fault and the last of the load.
	Calm int64
}

// A Change is one event of etcd's history.
type Change struct {
	Revision int64  `json:"revision"`
	Key      string `json:"key"` // without the prefix
	Value    string `json:"value,omitempty"`
	Created  int64  `json:"created,omitempty"` // zero for a delete
	Lease    int64  `json:"lease,omitempty"`
}

// A Row is a job in the archive.
type Row struct {
	Key         string
	Incarnation int64
	State       string
	Finished    int64
}

// An EventRow is an event there.
type EventRow struct {
	Number      int64
	ID, Payload string
	Revision    int64
}

// An Order is the key of a job or an event. Those of one line must be stored in order.
type Order struct{ Key, Line string }

// A Report is one line from a node. Each process's are in order.
type Report struct {
	Process string  `json:"process"`
	Kind    Kind    `json:"kind"`
	Name    string  `json:"name,omitempty"`
	ID      string  `json:"id,omitempty"` // of a step, or the name of an API key
	Told    Told    `json:"told,omitempty"`
	Error   string  `json:"error,omitempty"`
	Numbers []int64 `json:"numbers,omitempty"`
}

// A Kind says what a report is of, and what its name and numbers are.
type Kind string

// The kinds of report.
const (
	Created      Kind = "created"       // a record's key; the revision
	Enqueued     Kind = "enqueued"      // a job's key
	Published    Kind = "published"     // an event's payload's key
	Cancels      Kind = "cancels"       // a job's key, before the call
	Retries      Kind = "retries"       // the same
	Deletes      Kind = "deletes"       // the same
	SawArguments Kind = "saw-arguments" // a job's key, after a read through the service
	Handles      Kind = "handles"       // the same; the token
	Steps        Kind = "steps"         // a step's key, as its function is called; the token
	Asked        Kind = "asked"         // the key of a question in its inbox
	Heard        Kind = "heard"         // the same, for an answer; the ID is its value
	Reached      Kind = "reached"       // it stops itself, at the moment that it was aimed at
	ReadFresh    Kind = "read-fresh"    // the values of a spec and of its status
	Listens      Kind = "listens"       // the address of its gateway
	Calmed       Kind = "calmed"        // its load has ended
	Measured     Kind = "measured"      // goroutines, and bytes of live heap
	Stopped      Kind = "stopped"       // a revision after Run returned undisturbed; goroutines left after Close
	Failed       Kind = "failed"        // Run returned an error, or the process died
)

// Told is what a caller was told of a write.
type Told string

// The answers.
const (
	Applied    Told = "applied"
	NotApplied Told = "not applied"
	Unknown    Told = "unknown"
)

// An Arrival is one event that the receiver got. They are in order.
type Arrival struct {
	Call     int64  `json:"call"` // not zero; the events of an envelope share it
	Webhook  string `json:"webhook"`
	Path     string `json:"path"`
	ID       string `json:"id"`
	Body     string `json:"body"`
	Number   int64  `json:"number"`
	Token    int64  `json:"token"`
	Signed   bool   `json:"signed"`
	Accepted bool   `json:"accepted"`
}

// What the load and the checker agree on.
const (
	Prefix = "/faults/"
	Topic  = "events"
	Secret = "whsec_ZmF1bHRzIGZhdWx0cyBmYXVsdHMgZmF1bHRz"
	// Steady is a schedule of every second that misses nothing, and is never edited.
	Steady = "steady"
	// Survivor is the process that is never killed or restarted.
	Survivor = "n0.0"

	// Outbox is the queue of the jobs that come through one, and starts the ids of such events.
	Outbox = "outbox"
	// Talks is the queue of the runs that are asked questions. Each reply has ChunksPerReply chunks.
	Talks          = "talks"
	ChunksPerReply = 3
	// Desk is the queue on which the holders of API keys act. No setting lets its dead letters go.
	Desk = "desk"
	// MaxEvents is the topic's cap.
	MaxEvents = 1000
	// Bulky is the kind whose content has Private in it, and is often large.
	Bulky   = "bulky"
	Private = "for-nobody-else-"
	// Mixed is the queue of the tenants, batches and workflows.
	Mixed = "south"
	// PausedTenant and Unhandled, a kind, have jobs there that never run. Dead is a webhook that accepts
	// nothing. That all other work finishes is G11.
	PausedTenant = "paused"
	Unhandled    = "unhandled"
	Dead         = "dead"
	// Rewound is the one webhook that has replays, and is sought back.
	Rewound = "lasting-rewound"
	// Then ends the id of a batch's follow-up, which starts with the batch's name.
	Then = "-then"
	// FirstStep is what each run does first, and Undo what undoes it.
	FirstStep = "reserve"
	Undo      = "release"
	// FraudCheck is a step that some code has before those, and which stages nothing.
	FraudCheck = "fraud-check"
)

// RemoteRecords is the collections that handlers write to. A remote worker cannot, and publishes to a topic of that name instead.
var RemoteRecords = []string{"ledger", "marks", "effects"}

// withRemoteRecords returns the changes with each such event as a record.
func withRemoteRecords(changes []Change) []Change {
	changes = slices.Clone(changes)
	for i, c := range changes {
		for _, collection := range RemoteRecords {
			if name, isOne := strings.CutPrefix(c.Key, "events/"+collection+"/payloads/"); isOne {
				changes[i].Key = "records/" + collection + "/" + name
			}
		}
	}
	return changes
}
