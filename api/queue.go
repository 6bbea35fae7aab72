package api

import (
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/scheduler"
)

// The operations on queues.
var (
	QueuesList   = list[Paging, Queue]("queues/list", "List the queues, and count their jobs")
	QueuesNames  = list[Paging, string]("queues/names", "List the queues' names")
	QueuesConfig = read[Named, QueueSpec]("queues/settings", "Show a queue's settings")
	QueuesPut    = write[QueueSpec, Nothing]("queues/put", "Replace a queue's settings, but for a retention that is left out")
	QueuesUpdate = write[QueueUpdate, Nothing]("queues/update", "Replace a queue's settings, if they are as they were read")
	QueuesPause  = write[QueuePause, Nothing]("queues/pause", "Start no more of a queue's jobs")
	QueuesResume = write[QueuePause, Nothing]("queues/resume", "Undo a pause")
	QueuesDelete = write[QueueDeletion, Count]("queues/delete", "Delete a queue with its schedules and jobs").slow()
)

// QueueSpec is a queue's settings.
type QueueSpec struct {
	Name               string   `json:"name" required:"true" main:"true" doc:"its name"`
	Concurrency        int      `json:"concurrency,omitempty" main:"true" label:"Jobs running at once" doc:"how many jobs run at once, in all processes (0: no limit)"`
	Rate               float64  `json:"rate,omitempty" main:"true" label:"Starts a second" doc:"how many attempts start each second (0: no limit)"`
	Burst              int      `json:"burst,omitempty" main:"true" label:"Starts at once" doc:"how many attempts may start at once, under the rate (default 1)"`
	MaxBacklog         int      `json:"max_backlog,omitempty" main:"true" label:"Unfinished jobs that make it full" doc:"how many unfinished jobs make the queue full (default 1000000)"`
	KeepSucceeded      Duration `json:"keep_succeeded,omitempty" go:"KeepSucceeded.Age" label:"Keep successes for" doc:"how long succeeded jobs are kept (default 1d)"`
	KeepSucceededCount int      `json:"keep_succeeded_count,omitempty" go:"KeepSucceeded.Count" label:"Successes to keep" doc:"how many succeeded jobs are kept (default 100000)"`
	KeepSucceededBytes int64    `json:"keep_succeeded_bytes,omitempty" label:"Bytes of successes to keep" doc:"how many bytes of succeeded jobs are kept (default 134217728)"`
	KeepFailed         Duration `json:"keep_failed,omitempty" go:"KeepFailed.Age" label:"Keep failures for" doc:"how long dead letters are kept (0: until someone retries or deletes them)"`
	KeepFailedCount    int      `json:"keep_failed_count,omitempty" go:"KeepFailed.Count" label:"Failures to keep" doc:"how many dead letters are kept (0: all)"`
	KeepFailedBytes    int64    `json:"keep_failed_bytes,omitempty" label:"Bytes of failures to keep" doc:"how many bytes of dead letters are kept (0: all)"`
	KeepCancelled      Duration `json:"keep_cancelled,omitempty" go:"KeepCancelled.Age" label:"Keep cancelled and expired jobs for" doc:"how long cancelled and expired jobs are kept (default: as dead letters, or else 14d)"`
	KeepCancelledCount int      `json:"keep_cancelled_count,omitempty" go:"KeepCancelled.Count" label:"Cancelled jobs to keep" doc:"how many of those are kept (default: as dead letters, or else 100000)"`
	KeepCancelledBytes int64    `json:"keep_cancelled_bytes,omitempty" label:"Bytes of cancelled jobs to keep" doc:"how many bytes of those are kept (default: as dead letters, or else 134217728)"`
	MaxDeadLetters     int      `json:"max_dead_letters,omitempty" label:"Cap on dead letters" doc:"how many dead letters make the queue refuse the kinds and tenants that have most (default 100000)"`
	MaxDeadLetterBytes int64    `json:"max_dead_letter_bytes,omitempty" label:"Cap on their bytes" doc:"how many bytes of dead letters do so (default 268435456)"`
	ArchiveFor         Duration `json:"archive_for,omitempty" label:"Keep in the archive for" doc:"how long the archive keeps its finished jobs (default: the archive's own 90d); the settings above then say only when they leave etcd"`
	Dedup              Duration `json:"dedup,omitempty" label:"A chosen id deduplicates for" doc:"the least time for which a chosen id deduplicates (default 1h)"`
	TenantWeight       Weight   `json:"tenant_weight,omitempty" go:"TenantDefaults.Weight" label:"Each tenant’s weight" doc:"the weight of each tenant that has none of its own (default 1)"`
	TenantConcurrency  int      `json:"tenant_concurrency,omitempty" go:"TenantDefaults.Concurrency" label:"Each tenant’s jobs running at once" doc:"how many jobs of each tenant run at once, unless the tenant has its own limit (0: no limit)"`
	TenantRate         float64  `json:"tenant_rate,omitempty" go:"TenantDefaults.Rate" label:"Each tenant’s starts a second" doc:"how many attempts of each tenant start each second (0: no limit)"`
	TenantBurst        int      `json:"tenant_burst,omitempty" go:"TenantDefaults.Burst" label:"Each tenant’s starts at once" doc:"how many attempts of each tenant may start at once, under its rate (default 1)"`
	TenantMaxBacklog   int      `json:"tenant_max_backlog,omitempty" go:"TenantDefaults.MaxBacklog" label:"Unfinished jobs that make a tenant full" doc:"how many unfinished jobs make a tenant full (0: no limit)"`
}

// Config converts them.
func (q QueueSpec) Config() scheduler.QueueConfig { return bind.In[scheduler.QueueConfig](q) }

// A QueueUpdate edits them.
type QueueUpdate struct {
	QueueSpec
	Was QueueSpec `json:"was" doc:"the settings that were read"`
}

// A QueuePause pauses or resumes a queue.
type QueuePause struct {
	Named
	New bool `json:"new,omitempty" doc:"even if the queue is yet to be used"`
}

// A QueueDeletion deletes one.
type QueueDeletion struct {
	Named
	Seen
	Long
	Force bool `json:"force,omitempty" doc:"even if it has unfinished jobs, schedules or dead letters"`
}

// A Queue is one as it stands.
type Queue struct {
	QueueSpec
	Incarnation int64                   `json:"incarnation"`
	Paused      bool                    `json:"paused"`
	Full        bool                    `json:"full"`
	Deleting    bool                    `json:"deleting,omitempty"`
	Workers     []Worker                `json:"workers"`
	Counts      map[scheduler.State]int `json:"counts"`
	Partial     bool                    `json:"partial,omitempty"`  // the archive could not be read, and is not in the counts
	Unserved    map[string]int          `json:"unserved"`           // ready jobs, by kind, that no worker handles
	LastAct     *Act                    `json:"last_act,omitempty"` // only while it is paused
	Corrupt     string                  `json:"corrupt,omitempty"`
}

// A Worker is a process that works a queue.
type Worker struct {
	ID       string   `json:"id"`
	Node     string   `json:"node"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
	// Gateway is the node to which a remote worker is connected, and Tenant the only one whose jobs its key lets it work.
	Gateway string `json:"gateway,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
}
