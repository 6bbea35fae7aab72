package api

import "time"

// The operations on keys, and on the audit trail.
var (
	KeysCreate = write[NewKey, IssuedKey]("keys/create", "Create an API key, which is shown only now")
	KeysList   = list[Paging, Key]("keys/list", "List the API keys")
	KeysRevoke = write[Named, Nothing]("keys/revoke", "Delete an API key, which stops working everywhere within a second")
	AuditList  = list[AuditQuery, AuditEntry]("audit/list", "List who changed what, and who was refused, newest first").after(afterEntry)
)

func afterEntry(q *AuditQuery, last AuditEntry) { q.After = last.ID }

// A Role says which operations a caller may use.
type Role string

// The roles.
const (
	ViewerRole   Role = "viewer"   // reads, but no payloads, results, errors or logs
	ProducerRole Role = "producer" // enqueues, publishes and signals, and reads and waits for jobs
	WorkerRole   Role = "worker"   // works jobs
	OperatorRole Role = "operator" // reads everything, and retries, cancels, pauses and replays
	AdminRole    Role = "admin"    // everything, keys and settings too
	CustomerRole Role = "customer" // manages one tenant's webhooks, and sees and resends its events
)

// A Scope says which things a caller reaches. The zero value reaches all. One that names a queue or a topic reaches no other queue, and no other topic.
type Scope struct {
	Queues      []string `json:"queues,omitzero" as:"queue" doc:"reach only these queues, and only the topics that are named"`
	Topics      []string `json:"topics,omitzero" as:"topic" doc:"reach only these topics with their webhooks, and only the queues that are named"`
	Tenant      string   `json:"tenant,omitempty" doc:"reach only this tenant's jobs, and the topics that belong to it"`
	Credentials []string `json:"credentials,omitzero" as:"credential" doc:"let its tenure.http jobs use these credentials; with any other scope, they can use none"`
}

// IsWhole reports whether it reaches all.
func (s Scope) IsWhole() bool {
	return len(s.Queues)+len(s.Topics)+len(s.Credentials) == 0 && s.Tenant == ""
}

// An Identity is who a caller is, and what it may do.
type Identity struct {
	Name string `json:"name" required:"true" main:"true" doc:"its name"`
	Role Role   `json:"role" required:"true" main:"true" enum:"viewer,producer,worker,operator,admin,customer" doc:"what it may do"`
	Scope
}

// Allowance keeps one caller from starving the rest. Each node counts by itself.
type Allowance struct {
	Rate     float64 `json:"rate,omitempty" label:"Requests a second" doc:"how many requests it may make each second, at each node (default 1000)"`
	MaxWaits int     `json:"max_waits,omitempty" label:"Open waits" doc:"how many waits it may have open, at each node (default 256)"`
}

// A NewKey is one to create.
type NewKey struct {
	Identity
	Allowance
	Expires *Duration `json:"expires,omitempty" doc:"for how long it works (default: until it is revoked)"`
}

// A Key is a stored one, without its secret.
type Key struct {
	Identity
	Allowance
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// An IssuedKey has the text to send as a bearer token.
type IssuedKey struct {
	Key
	Token string `json:"key"`
}

// An AuditQuery selects entries.
type AuditQuery struct {
	Paging
	Actor     string `json:"actor,omitempty" doc:"only what this key or person did"`
	Record    string `json:"record,omitempty" doc:"only what was done to the thing with this id or name"`
	Queue     string `json:"queue,omitempty" doc:"only what was done in this queue"`
	Operation string `json:"operation,omitempty" doc:"only this operation, such as jobs/cancel, or this group, such as jobs"`
	Outcome   string `json:"outcome,omitempty" enum:"succeeded,begun,failed,refused" doc:"only entries with this outcome"`
	Since     Past   `json:"since,omitzero" doc:"only entries from this time on, or of this last duration, such as 2h"`
	Until     Past   `json:"until,omitzero" doc:"only entries up to this time, or this long ago"`
	After     string `json:"after,omitempty" doc:"start after the entry with this id"`
	EtcdOnly
}

// An AuditEntry is one change, refusal or sign-in. It has no secret and no payload.
type AuditEntry struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Actor     string    `json:"actor"`
	Role      Role      `json:"role,omitempty"`
	From      string    `json:"from"`
	Operation string    `json:"operation"`
	Queue     string    `json:"queue,omitempty"`
	Record    string    `json:"record,omitempty"`
	Details   string    `json:"details,omitempty"`

	// Outcome is succeeded, failed or refused; or begun, for a long operation whose end has not been recorded.
	Outcome string `json:"outcome"`
	Code    Code   `json:"code,omitempty"`
	Count   int64  `json:"count,omitempty"` // of the jobs that an action touched
	// Unrecorded counts the refusals and failures before this one that were too many to have an entry each.
	Unrecorded int64 `json:"unrecorded,omitempty"`
}

// An Act is the last time that someone paused, resumed, cancelled or retried a record by its name.
type Act struct {
	Operation string    `json:"operation"`
	Actor     string    `json:"actor"`
	Time      time.Time `json:"time"`
}
