package api

import (
	"time"

	"github.com/tenure/tenure/scheduler"
)

// The operations on the whole store.
var (
	About        = read[Nothing, Server]("about", "Say which node answers, and what the caller may do")
	Overview     = read[Nothing, Summary]("overview", "Sum up the queues, the webhooks and the last half hour")
	Doctor       = list[DoctorQuery, Finding]("doctor", "Look for what is wrong, and say what to do")
	Search       = list[SearchQuery, Hit]("search", "Find things by a label, or by a part of their id or name; an event, or what is only in the archive, by its whole id")
	Nodes        = list[Paging, Node]("nodes", "List the processes that lead or work something")
	Leaders      = list[Paging, Leader]("leaders", "List the elections, with their holders and tokens")
	RecoverSpace = write[Nothing, Recovery]("recover-space", "Make an etcd that has reached its quota take writes again").slow()
)

// A Server is the node that answers.
type Server struct {
	Node   string   `json:"node"`
	Writes bool     `json:"writes"`
	Caller Identity `json:"caller"`
	// SignedIn says that the caller has a session, which it can end.
	SignedIn bool   `json:"signed_in"`
	Prefix   string `json:"prefix"`
	Format   int    `json:"format"`
	// Operations is the routes that the caller's role may use at this node.
	Operations []string `json:"operations"`
}

// A Summary is the dashboard's first page.
type Summary struct {
	Queues   []Queue        `json:"queues"`
	Webhooks WebhookSummary `json:"webhooks"`
	Jobs     []JobSample    `json:"job_samples"`
	Lag      []LagSample    `json:"lag_samples"`
	// Findings is the worst of them, and FindingCount how many there are.
	Findings     []Finding `json:"findings"`
	FindingCount int       `json:"finding_count"`
}

// A JobSample is all queues' jobs at one time.
type JobSample struct {
	Time      time.Time `json:"time"`
	Scheduled int       `json:"scheduled"`
	Ready     int       `json:"ready"`
	Running   int       `json:"running"`
	// These two are for each second.
	Succeeded float64 `json:"succeeded"`
	Failed    float64 `json:"failed"`
	// Minutes is set if the sample is from the archive. It then has the highest counts of so many minutes, and their mean rates.
	Minutes int64 `json:"minutes,omitempty"`
}

// A LagSample is all webhooks' lag at one time.
type LagSample struct {
	Time time.Time `json:"time"`
	Lag  int64     `json:"lag"`
	// Minutes is as in [JobSample].
	Minutes int64 `json:"minutes,omitempty"`
}

// A WebhookSummary is the last sample of the webhooks.
type WebhookSummary struct {
	Count int   `json:"count"`
	Lag   int64 `json:"lag"`
	// Trouble is how many are neither active nor paused, and Troubled the first few.
	Trouble  int       `json:"trouble"`
	Troubled []Webhook `json:"troubled"`
	// Stale says that these figures, and the findings about webhooks, should have been sampled again by now.
	SampledAt time.Time `json:"sampled_at,omitzero"`
	Stale     bool      `json:"stale"`
}

// A DoctorQuery asks for findings. They come worst first.
type DoctorQuery struct {
	Paging
	Full bool `json:"full,omitempty" doc:"also examine etcd's members and history, and list what is fine, by subject"`
}

// A Level says how bad a finding is.
type Level string

// The levels. A problem stops work, or risks it.
const (
	Fine    Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is one thing that was noticed.
type Finding struct {
	Level   Level   `json:"level"`
	Subject string  `json:"subject"`
	Finding string  `json:"finding"`
	Remedy  string  `json:"remedy,omitempty"`
	About   Subject `json:"about,omitzero"`
	// Quote is the part of the finding that a handler or a receiver wrote, which a viewer is not shown.
	Quote string `json:"-"`
	// Absent says that a leader or a worker is missing, as all are for a moment after an outage of etcd.
	Absent bool `json:"-"`
}

// A Subject names what a finding is about, so that a page can link to it.
type Subject struct {
	Queue    string          `json:"queue,omitempty"`
	State    scheduler.State `json:"state,omitempty"` // of the jobs in that queue
	Job      string          `json:"job,omitempty"`
	Schedule string          `json:"schedule,omitempty"`
	Tenant   string          `json:"tenant,omitempty"`
	Batch    string          `json:"batch,omitempty"`
	Topic    string          `json:"topic,omitempty"`
	Webhook  string          `json:"webhook,omitempty"`
}

// A SearchQuery searches everything. Its text can also be a label, as order=1234, or the value of one.
type SearchQuery struct {
	Searching
	EtcdOnly
}

// A Hit is something that a search has found.
type Hit struct {
	// What is job, run, batch, schedule, calendar, tenant, queue, webhook, topic or event.
	What  string `json:"what"`
	Name  string `json:"name"`
	Queue string `json:"queue,omitempty"`
	Topic string `json:"topic,omitempty"`
	State string `json:"state,omitempty"`
	// Label is set if that is what has matched.
	Label string `json:"label,omitempty"`
	// Incarnation is set for a job or a run.
	Incarnation int64 `json:"incarnation,omitempty"`
	// Exact says that its name is the text, and no more.
	Exact bool `json:"exact"`
	// More marks the last hit of its sort, if there are others that are left out.
	More bool `json:"more,omitempty"`
}

// A Node is a process that leads or works something, or is ready to.
type Node struct {
	Name   string     `json:"name"`
	Groups []string   `json:"groups"`
	Leads  []Leader   `json:"leads"`
	Works  []NodeWork `json:"works"`
	// Gateway is the node to which a remote worker is connected.
	Gateway string `json:"gateway,omitempty"`
}

// A NodeWork is a queue that it works.
type NodeWork struct {
	Queue    string   `json:"queue"`
	Kinds    []string `json:"kinds"`
	Capacity int      `json:"capacity"`
	// Tenant is the only one whose jobs it takes, if its key says so.
	Tenant string `json:"tenant,omitempty"`
}

// A Leader is the holder of an election.
type Leader struct {
	// Kind is "queue", "topic", "webhook" or, for a user's own, "election".
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Owner   string `json:"owner,omitempty"`
	Node    string `json:"node"`
	Token   int64  `json:"token"`
	Waiting int    `json:"waiting"`
}

// A Recovery is what became of each member of etcd that answered.
type Recovery struct {
	Members []RecoveredMember `json:"members"`
	// Problem says why etcd may still refuse writes.
	Problem string `json:"problem,omitempty"`
}

// A RecoveredMember has been compacted and defragmented.
type RecoveredMember struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	Before   int64  `json:"bytes_before"`
	After    int64  `json:"bytes_after"`
}
