package api

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/scheduler"
)

// The operations on the tenants of a queue.
var (
	TenantsList   = list[TenantQuery, Tenant]("tenants/list", "List the tenants that have settings or unfinished jobs")
	TenantsConfig = read[NamedInQueue, TenantSpec]("tenants/settings", "Show a tenant's own settings")
	TenantsPut    = write[TenantSpec, Nothing]("tenants/put", "Replace a tenant's settings")
	TenantsUpdate = write[TenantUpdate, Nothing]("tenants/update", "Replace a tenant's settings, if they are as they were read")
	TenantsPause  = write[TenantPause, Nothing]("tenants/pause", "Start no more of a tenant's jobs")
	TenantsErase  = write[TenantErasure, Erasure]("tenants/erase", "Cancel a tenant's work, delete its jobs, events and logs everywhere, and destroy its data key").slow()
	TenantsResume = write[TenantPause, Nothing]("tenants/resume", "Undo a pause")
)

// A Weight is a tenant's. Zero stands for none given, and so cannot be written.
type Weight int

// UnmarshalJSON implements [json.Unmarshaler].
func (w *Weight) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*int)(w)); err != nil {
		return err
	}
	if *w < 1 {
		return fmt.Errorf("it is %d, and must be at least 1: to stop a tenant, pause it", *w)
	}
	return nil
}

// TenantSpec is a tenant's settings.
type TenantSpec struct {
	Name        string  `json:"name" required:"true" main:"true" doc:"its name"`
	Queue       string  `json:"queue" doc:"the queue, which by default is the one named default"`
	Weight      Weight  `json:"weight,omitempty" main:"true" label:"Weight" doc:"the tenant's share of the queue's slot time, relative to other tenants' weights; at least 1"`
	Concurrency int     `json:"concurrency,omitempty" main:"true" label:"Jobs running at once" doc:"how many of the tenant's jobs run at once (0: the queue's default)"`
	Rate        float64 `json:"rate,omitempty" main:"true" label:"Starts a second" doc:"how many of its attempts start each second (0: the queue's default)"`
	Burst       int     `json:"burst,omitempty" main:"true" label:"Starts at once" doc:"how many of its attempts may start at once, under the rate (0: the queue's default)"`
	MaxBacklog  int     `json:"max_backlog,omitempty" main:"true" label:"Unfinished jobs that make it full" doc:"how many unfinished jobs make the tenant full (0: the queue's default)"`
}

// Config converts them.
func (t TenantSpec) Config() scheduler.TenantConfig { return bind.In[scheduler.TenantConfig](t) }

// A TenantUpdate edits them.
type TenantUpdate struct {
	TenantSpec
	Was TenantSpec `json:"was" doc:"the settings that were read"`
}

// A TenantPause pauses or resumes a tenant.
type TenantPause struct {
	NamedInQueue
	New bool `json:"new,omitempty" doc:"even if the tenant has no job or setting yet"`
}

// A TenantQuery lists tenants.
type TenantQuery struct {
	InQueue
	Searching
	States []string `json:"states,omitempty" as:"state" enum:"active,paused,full,corrupt" doc:"only those in these states"`
	Sort   string   `json:"sort,omitempty" enum:"name,backlog,wait" doc:"the order (default name)"`
}

// A Tenant is one as it stands.
type Tenant struct {
	TenantSpec
	Paused     bool      `json:"paused"`
	Full       bool      `json:"full"`
	Backlog    int       `json:"backlog"` // all its jobs without an outcome
	Scheduled  int       `json:"scheduled"`
	Waiting    int       `json:"waiting"`
	Ready      int       `json:"ready"`
	Running    int       `json:"running"`
	Share      float64   `json:"share"`
	ReadySince time.Time `json:"ready_since,omitzero"`
	OldestWait Duration  `json:"oldest_wait"`
	LastAct    *Act      `json:"last_act,omitempty"` // only while it is paused
	Corrupt    string    `json:"corrupt,omitempty"`
}
