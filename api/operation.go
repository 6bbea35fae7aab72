package api

import "net/http"

// A Route is what there is to know of an operation, apart from its types.
type Route struct {
	// Name is its path under api/, such as "jobs/cancel". Names of things are never in a path, where "." and "/" would not stay text.
	Name    string
	Summary string
	// Write says that it changes something. It is then a POST with a JSON body, and otherwise a GET with a query.
	Write bool
	// Large allows a body of [MaxLargeBody], in place of [MaxBody].
	Large bool
	// Slow says that the answer can take minutes.
	Slow bool
	// Streams says that it answers with server-sent events, if the request accepts those.
	Streams bool
}

// Method is its HTTP method.
func (r Route) Method() string {
	if r.Write {
		return http.MethodPost
	}
	return http.MethodGet
}

// The limits on a request's body, in bytes.
const (
	MaxBody      = 1 << 20
	MaxLargeBody = 48 << 20
)

// An Operation takes an In, and answers with an Out.
type Operation[In, Out any] struct{ Route }

func read[In, Out any](name, summary string) Operation[In, Out] {
	return Operation[In, Out]{Route: Route{Name: name, Summary: summary}}
}

func write[In, Out any](name, summary string) Operation[In, Out] {
	return Operation[In, Out]{Route: Route{Name: name, Summary: summary, Write: true}}
}

func (op Operation[In, Out]) large() Operation[In, Out] {
	op.Large = true
	return op
}

func (op Operation[In, Out]) slow() Operation[In, Out] {
	op.Slow = true
	return op
}

func (op Operation[In, Out]) streams() Operation[In, Out] {
	op.Streams = true
	return op
}

// Nothing is the request or the answer of an operation that needs none.
type Nothing struct{}

// MaxPage is the most items that a page can have.
const MaxPage = 1000

// Paging chooses a page of a list.
type Paging struct {
	Limit  int  `json:"limit,omitempty" minimum:"1" maximum:"1000" doc:"how many items the page has at most (default 50)"`
	Offset int  `json:"offset,omitempty" minimum:"0" doc:"how many items to pass over"`
	All    bool `json:"all,omitempty" doc:"in place of a page, answer with up to 128 MiB of the list"`
}

// Page returns p, as part of whichever request embeds it.
func (p *Paging) Page() *Paging { return p }

// Paged is a pointer to a request that embeds [Paging].
type Paged[In any] interface {
	*In
	Page() *Paging
}

// A Page is part of a list. It ends early at 4 MiB.
type Page[Item any] struct {
	Items []Item `json:"items"`
	More  bool   `json:"more"`
}

// A Listing is an operation that answers with a page.
type Listing[In, Item any] struct {
	Operation[In, Page[Item]]
	// After, unless it is nil, has a request go on after an item. Unlike an offset, that misses nothing while the list changes.
	After func(request *In, last Item)
}

func list[In, Item any](name, summary string) Listing[In, Item] {
	return Listing[In, Item]{Operation: read[In, Page[Item]](name, summary)}
}

func (l Listing[In, Item]) after(f func(*In, Item)) Listing[In, Item] {
	l.After = f
	return l
}

// InQueue is the part of a request that names a queue.
type InQueue struct {
	Queue string `json:"queue,omitempty" doc:"the queue, which by default is the one named default"`
}

// Named names a queue, a topic or a webhook.
type Named struct {
	Name string `json:"name" required:"true" doc:"its name"`
}

// NamedInQueue names a batch, a schedule, a calendar or a tenant.
type NamedInQueue struct {
	InQueue
	Named
}

// Seen is what the caller has seen of a record. The write fails with [Conflict] unless that still holds.
type Seen struct {
	IfIncarnation int64 `json:"if_incarnation,omitempty" doc:"act only if it still has this incarnation"`
}

// A Version is what an edit has read. The edit fails with [Conflict] if someone else has been quicker.
type Version struct {
	Incarnation int64 `json:"incarnation" doc:"the incarnation that was read"`
	Generation  int64 `json:"generation" doc:"the generation that was read"`
}

// Waiting is the part of a request that waits. It is answered at the end, or at the timeout, with the thing as it then stands.
type Waiting struct {
	Timeout *Duration `json:"timeout,omitempty" doc:"how long to wait (default 20s, at most 50s)"`
}

// A Receipt says what became of a job or an event.
type Receipt struct {
	ID string `json:"id"`
	// Outcome is stored, duplicate, replaced, not_stored or unknown.
	Outcome string `json:"outcome"`
	// Queue is set if the job named none, and its kind has one of its own.
	Queue string `json:"queue,omitempty"`
}

// A Count is how many things an operation touched.
type Count struct {
	Count int64 `json:"count"`
	// Action is set instead if the operation goes on in the background. It is the id for [ActionsGet].
	Action string `json:"action,omitempty"`
}
