package api

import "time"

// The operations on outboxes. The relay carries out those that write, so any node can be asked.
var (
	OutboxStatus = read[Nothing, []Outbox]("outbox/status", "Show how far each outbox is behind, and the rows that are held or refused")
	OutboxRetry  = write[RefusedRows, Count]("outbox/retry", "Send refused rows again").slow()
	OutboxDelete = write[RowsDeletion, Count]("outbox/delete", "Delete refused rows").slow()
	OutboxForget = write[OutboxName, Nothing]("outbox/forget", "Stop reporting on an outbox that is no longer in use")
)

// An Outbox is how one stands, as its relay has last found.
type Outbox struct {
	ID       string    `json:"id"`
	Database string    `json:"database"`
	Node     string    `json:"node"`
	At       time.Time `json:"at"`
	// Lag is the longest that a row which is not held may have waited. Stale says that nobody relays.
	Lag     Duration `json:"lag"`
	Stale   bool     `json:"stale"`
	Problem string   `json:"problem,omitempty"`
	// These count up to 100,000 rows each.
	Waiting int `json:"waiting"`
	Held    int `json:"held"`
	Refused int `json:"refused"`
	// Holds is up to 20 reasons for which rows are held, and Refusals the first 20 rows that are refused.
	HeldSince time.Time       `json:"held_since,omitzero"`
	Holds     []string        `json:"holds"`
	Refusals  []OutboxRefusal `json:"refusals"`
	// Gap is when etcd was last found to be restored from before the first row that the outbox still had.
	Gap time.Time `json:"gap,omitzero"`
}

// An OutboxRefusal is a row that the store will not take as it is.
type OutboxRefusal struct {
	Row int64 `json:"row"`
	// Sort is job, event or signal.
	Sort    string    `json:"sort"`
	Created time.Time `json:"created"`
	Problem string    `json:"problem"`
}

// An OutboxName names one.
type OutboxName struct {
	ID string `json:"id,omitempty" doc:"the outbox's id, if the store has several"`
}

// RefusedRows names some.
type RefusedRows struct {
	OutboxName
	Row int64 `json:"row,omitempty" minimum:"1" doc:"the row"`
	All bool  `json:"all,omitempty" doc:"all the rows that are refused"`
}

// A RowsDeletion deletes them.
type RowsDeletion struct {
	RefusedRows
	Force bool `json:"force,omitempty" doc:"do not ask first, and delete the row even if it is only held"`
}
