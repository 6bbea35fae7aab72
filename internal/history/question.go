package history

import (
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
)

// A Question asks the archive one thing. It is a single type, so that it can be sent to a process that has the database.
type Question struct {
	// Archive is the id that the database must have.
	Archive string

	Records *RecordQuery `json:",omitempty"`
	Count   *CountQuery  `json:",omitempty"`
	Events  *EventQuery  `json:",omitempty"`
	Calls   *CallQuery   `json:",omitempty"`
	Ticks   *TickQuery   `json:",omitempty"`
	Audit   *AuditQuery  `json:",omitempty"`
	Samples *SampleQuery `json:",omitempty"`
	Blobs   *BlobQuery   `json:",omitempty"`
	// Depth is no question, but a sample for the charts to keep.
	Depth *Sample `json:",omitempty"`
}

// An Answer has what was asked for, as of one moment.
type Answer struct {
	Extent
	// Written differs between two answers if rows may have changed in between.
	Written stamp.Time
	// More says that a list has ended early, at its limit or at [PageBytes].
	More bool `json:",omitempty"`

	Records []Record     `json:",omitempty"`
	Groups  []Group      `json:",omitempty"`
	Events  []Event      `json:",omitempty"`
	Calls   []Call       `json:",omitempty"`
	Ticks   []Ticks      `json:",omitempty"`
	Audit   []AuditEntry `json:",omitempty"`
	Samples []Sample     `json:",omitempty"`
	// Names is those of blobs, and Data the blob that was asked for.
	Names []string `json:",omitempty"`
	Data  []byte   `json:"-"`
}

// PageBytes is about the most that an answer has.
const PageBytes = 1 << 20

// An Extent says what the archive has.
type Extent struct {
	// Position is the revision up to which it has every job that is over.
	Position int64
	// Squeezed is the time before which it has dropped all that is not owed, to keep within its size.
	Squeezed stamp.Time
}

// A Key names one incarnation of a job or a batch.
type Key struct {
	Queue, ID   string
	Incarnation int64
}

// Reopened is the state of the row of a job or a batch that is in etcd again, and unfinished. Nothing counts or deletes such a row.
const Reopened = "reopened"

// A Record is a finished job or batch.
type Record struct {
	Key
	Revision int64
	Position int32 // in the commit that enqueued it
	State    string
	Kind     string
	Cause    string // of a dead letter
	// Value is that of its key in etcd. Parts has its other keys, but for those that can be many, which are in Many.
	Value, Parts, Many []byte
}

// A Filter selects records. What is zero matches all.
type Filter struct {
	Sort  Sort
	Queue string
	IDs   []string
	// Incarnations, or Latest, chooses among the records that have had one id.
	Incarnations []int64
	Latest       bool
	// MinIncarnation and MaxIncarnation bound the incarnation, both included.
	MinIncarnation, MaxIncarnation int64
	// Since and Until bound when it finished, both included.
	Since, Until stamp.Time

	States                               []string
	Kind, Tenant, Schedule, Batch, Cause string
	Search                               string // in lower case
	OnlyRuns                             bool
	Labels                               label.Set
	// KeyedCause is the cause as it is stored for a job that is encrypted.
	KeyedCause string
	// Labelled is the value of a label of any name.
	Labelled string
	// WrittenAfter is a revision.
	WrittenAfter int64
}

// An Order is that of a list of records.
type Order uint8

// The orders. Records with one id go by their incarnations.
const (
	ByID Order = iota
	NewestFirst
)

// A Detail says how much of each record to read.
type Detail uint8

// Each detail includes the one before.
const (
	OnlyValue Detail = iota
	WithParts
	WithMany
)

// A Place is where a record stands in either order.
type Place struct {
	ID          string
	Incarnation int64
	Position    int32
}

// Place is the record's.
func (r *Record) Place() Place {
	return Place{ID: r.ID, Incarnation: r.Incarnation, Position: r.Position}
}

// A RecordQuery lists records.
type RecordQuery struct {
	Filter
	Order Order
	// After and UpTo bound the list, unless they are zero. UpTo is included.
	After, UpTo Place
	Detail      Detail
	Limit       int
}

// A CountQuery counts jobs, by their queue and state, and perhaps by their kind and cause too.
type CountQuery struct {
	Filter
	ByCause bool
}

// A Group is some jobs, counted. The rest is set only if they are counted by their cause.
type Group struct {
	Queue, State string
	Count        int
	Kind, Cause  string
	First, Last  stamp.Time
	LastJob      string
}

// An Event is one that has its number.
type Event struct {
	Topic  string
	Number int64
	// Revision is that of its publishing. After a restore of etcd a number is given out again, and the later event has it.
	Revision int64
	Time     stamp.Time
	Metadata []byte
	Payload  []byte
}

// An EventQuery lists events in the order of their numbers. With an id or a value of a label, the topic can be empty.
type EventQuery struct {
	Topic string
	// Since is a revision: that at which the topic was made.
	Since       int64
	From, To    int64
	ID          string
	Labels      label.Set
	Labelled    string
	WithPayload bool
	NewestFirst bool
	Limit       int
}

// A Call is a line of a webhook's delivery log.
type Call struct {
	Time   stamp.Time
	Number int64
	Line   []byte
}

// A CallQuery lists calls, latest first.
type CallQuery struct {
	Webhook string
	// Since is a revision: that at which the webhook was made.
	Since int64
	// ID is that of an event, or of a call of many.
	ID         string
	OnlyFailed bool
	From, To   stamp.Time
	// Before, unless it is zero, is the last call of the page before.
	Before Call
	Limit  int
}

// Ticks is a stretch of a schedule's ticks that fared alike.
type Ticks struct {
	Fate        string
	First, Last stamp.Time
	Count       int64
}

// A TickQuery lists them, latest first.
type TickQuery struct {
	Queue, Schedule string
	Incarnation     int64
	Before          stamp.Time
	Limit           int
}

// An AuditEntry is a key of the audit trail.
type AuditEntry struct {
	ID    string
	Value []byte
}

// An AuditQuery lists entries in the order of their ids, from one to another, both included.
type AuditQuery struct {
	From, To string
	Limit    int
}

// A Sample is the figures of one span of time, for the charts.
type Sample struct {
	Time    stamp.Time
	Minutes int64
	// These count outcomes.
	Succeeded, Failed int64
	// These are the highest that were seen.
	Scheduled, Ready, Running, Lag int64
}

// A SampleQuery asks for at most so many samples, which are a whole number of minutes apart.
type SampleQuery struct {
	Since, Until stamp.Time
	Most         int64
}

// A BlobAct is what to do with the archive's blobs.
type BlobAct string

// The acts. A get answers with the blob's name, if there is such a blob.
const (
	PutBlob    BlobAct = "put"
	GetBlob    BlobAct = "get"
	DeleteBlob BlobAct = "delete"
	ListBlobs  BlobAct = "list"
	// ListNamedBlobs lists those that rows name, wherever they are. Each name starts with its place and a slash.
	ListNamedBlobs BlobAct = "list_named"
)

// A BlobQuery is one such act. Any process may do it, and not only the archive's holder.
type BlobQuery struct {
	Do BlobAct
	// Name, for a list, is a prefix, and After the last name of the page before.
	Name, After string
	Data        []byte `json:"-"`
}
