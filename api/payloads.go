package api

import (
	"time"
)

// The operations on how payloads are stored.
var (
	PayloadsStatus = read[Nothing, Payloads]("payloads/status", "Show where large payloads go, and whether payloads are encrypted")
	PayloadsRewrap = write[Nothing, Count]("payloads/rewrap", "Wrap each tenant's data key with the first master key, so that the others can go").slow()
	PayloadsDetach = write[PayloadsDetachment, Nothing]("payloads/detach", "Go on without blobs or a master key that are lost, and without all that needs those")
)

// Payloads is how a store keeps them.
type Payloads struct {
	// Place is archive or blobs, or empty if the store takes only what fits in etcd.
	Place string   `json:"place,omitempty"`
	Full  bool     `json:"full"`
	Keep  Duration `json:"keep"`
	// These are as of the collector's last pass.
	Blobs       int       `json:"blobs"`
	Unnamed     int       `json:"unnamed"`
	CollectedAt time.Time `json:"collected_at,omitzero"`
	Problem     string    `json:"problem,omitempty"`
	// Required says that nothing new is taken in the clear.
	DataKeys int  `json:"data_keys"`
	Required bool `json:"required"`
	// Lacks is what the process that answers cannot reach.
	Lacks []string `json:"lacks"`
}

// A PayloadsDetachment says what is lost.
type PayloadsDetachment struct {
	Store bool `json:"store,omitempty" doc:"forget the folder or the bucket of blobs"`
	Keys  bool `json:"keys,omitempty" doc:"destroy every data key"`
	Force bool `json:"force,omitempty" doc:"do not ask first"`
}

// A TenantErasure erases a tenant, in all queues and topics.
type TenantErasure struct {
	Named
	Force     bool     `json:"force,omitempty" doc:"do not ask first"`
	SkipUndos bool     `json:"skip_undos,omitempty" doc:"delete its runs at once, without their undos"`
	Patience  Duration `json:"patience,omitempty" doc:"how long to wait for running handlers, for undos and for the archive (default 30s)"`
}

// An Erasure is what that has done.
type Erasure struct {
	Jobs         int  `json:"jobs"`
	Schedules    int  `json:"schedules"`
	Batches      int  `json:"batches"`
	Webhooks     int  `json:"webhooks"`
	Topics       int  `json:"topics"`
	Blobs        int  `json:"blobs"`
	Rows         int  `json:"outbox_rows"`
	KeyDestroyed bool `json:"key_destroyed"`
	// Unreached says what is left of the tenant.
	Unreached []string `json:"unreached"`
}
