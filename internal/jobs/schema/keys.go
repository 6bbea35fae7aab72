package schema

import (
	"strings"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// Reserved starts the job ids and concurrency keys that the library makes.
const Reserved = "tenure:"

const (
	queuesDir     = "queues/"
	partsDir      = "jobs/"
	claimsDir     = "claims/"
	batchPartsDir = "batches/"
)

// The kinds of claim: see claim.go.
const (
	uniqueDir   = "unique/"
	debounceDir = "debounce/"
)

// The keys under a queue's prefix. The leader follows all of them on one watch, so it sees
// jobs and workers as of one revision.
const (
	configKey      = "config"
	rateKey        = "rate"
	jobsDir        = "jobs/"
	workersDir     = "workers/" // <id>/ is the worker, and <id>/<nonce> its notes
	schedulesDir   = "schedules/"
	calendarsDir   = "calendars/"
	positionsDir   = "positions/"
	tenantsDir     = "tenants/"
	tenantFullDir  = "tenants-full/"
	tenantRatesDir = "tenant-rates/"
	batchesDir     = "batches/"
	wakesDir       = "wakes/"
	startsDir      = "starts/"  // see restart.go
	earlierDir     = "earlier/" // <id>/<revision>
	refusedDir     = "refused/" // <kind>/<tenant>
	intactKey      = "intact"
	recalledKey    = "recalled" // see [Recall]
)

// The parts of a job: keys beside its record, which the leader does not follow.
const (
	bodyPart     = "body"
	errorsPart   = "errors"
	progressPart = "progress"
	resultPart   = "result"
	// labelsPart has the labels that handlers have added. They join those in the record when that is next written.
	labelsPart = "labels"
	// unstartedPart is written with the assignment of a job that must run in isolation, and deleted
	// when its handler starts. A worker that dies in between has not died of that job.
	unstartedPart = "unstarted"
	streamPart    = "stream" // its head
	handoffPart   = "handoff"
)

// Some parts can be many: the logs of attempts, and the steps and signals of a run. They sort after the others, and are not read with them.
const (
	runParts   = "~"
	logsDir    = runParts + "log/"
	stepsDir   = runParts + "steps/"
	inboxDir   = runParts + "inbox/"
	answersDir = runParts + "answers/"
	chunksDir  = runParts + "chunks/"
	// startPart is the template of the run that is to follow this one.
	startPart = runParts + "start"
	// signalCountPart is written by each commit that has a signal, so its version counts those.
	signalCountPart = runParts + "signals"
	// moreSignalsPart holds how many signals that count leaves out.
	moreSignalsPart = runParts + "signals-more"

	// lastingParts sort last, and outlast a trim, as the job's id does.
	lastingParts = runParts + "~"
	requestsDir  = lastingParts + "requests/"
)

// The parts of a batch. The follow-ups are templates.
const (
	closedPart    = "closed"
	thenPart      = "then"
	onSuccessPart = "on-success"
	onFailurePart = "on-failure"
)

// A Queue says where one queue is stored. Its methods return the queue's transitions, and
// read its keys.
type Queue struct {
	Name string

	root   kv.Root
	prefix string // of the keys that the leader follows
	parts  string // the prefix of its jobs' parts
	claims string // the prefix of their claims
}

// NewQueue returns the named queue of a store. The queue need not exist.
func NewQueue(root kv.Root, name string) Queue {
	segment := kv.Escape(name) + "/"
	return Queue{
		Name:   name,
		root:   root,
		prefix: root.Key(queuesDir + segment),
		parts:  root.Key(partsDir + segment),
		claims: root.Key(claimsDir + segment),
	}
}

// Gates is the list of a store's queues.
func Gates(root kv.Root) gate.Set { return gate.Set{Root: root, Noun: "queue", Full: ErrQueueFull} }

// Gate is the queue's gate, not yet read.
func (q Queue) Gate() gate.Gate { return Gates(q.root).Named(q.Name) }

func (q Queue) configKey() string                { return q.prefix + configKey }
func (q Queue) jobKey(id string) string          { return q.prefix + jobsDir + kv.Escape(id) }
func (q Queue) partKey(id, part string) string   { return q.parts + kv.Escape(id) + "/" + part }
func (q Queue) partsSpan(id string) kv.Span      { return kv.Prefix(q.partKey(id, "")) }
func (q Queue) workerKey(id string) string       { return q.prefix + workersDir + kv.Escape(id) + "/" }
func (q Queue) scheduleKey(name string) string   { return q.prefix + schedulesDir + kv.Escape(name) }
func (q Queue) calendarKey(name string) string   { return q.prefix + calendarsDir + kv.Escape(name) }
func (q Queue) positionKey(name string) string   { return q.prefix + positionsDir + kv.Escape(name) }
func (q Queue) tenantKey(name string) string     { return q.prefix + tenantsDir + kv.Escape(name) }
func (q Queue) tenantFullKey(name string) string { return q.prefix + tenantFullDir + kv.Escape(name) }
func (q Queue) tenantRateKey(name string) string { return q.prefix + tenantRatesDir + kv.Escape(name) }
func (q Queue) wakeKey(id string) string         { return q.prefix + wakesDir + kv.Escape(id) }
func (q Queue) startKey(id string) string        { return q.prefix + startsDir + kv.Escape(id) }
func (q Queue) dirSpan(id, dir string) kv.Span   { return kv.Prefix(q.partKey(id, dir)) }
func (q Queue) stepsSpan(id string) kv.Span      { return kv.Prefix(q.partKey(id, stepsDir)) }
func (q Queue) batchKey(name string) string      { return q.prefix + batchesDir + kv.Escape(name) }
func (q Queue) batchesSpan() kv.Span             { return kv.Prefix(q.prefix + batchesDir) }

// batchParts is the prefix of the parts of all the queue's batches.
func (q Queue) batchParts() string { return q.root.Key(batchPartsDir + kv.Escape(q.Name) + "/") }

func (q Queue) batchPartKey(name, part string) string {
	return q.batchParts() + kv.Escape(name) + "/" + part
}

// ownPartsSpan is a job's parts, without those of a run.
func (q Queue) ownPartsSpan(id string) kv.Span {
	return kv.Span{Key: q.partKey(id, ""), End: q.partKey(id, runParts)}
}

// BatchSpan is the record of one batch.
func (q Queue) BatchSpan(name string) kv.Span { return kv.Span{Key: q.batchKey(name)} }

// AllQueuesSpan is [Queue.Span] for all of a store's queues.
func AllQueuesSpan(root kv.Root) kv.Span { return kv.Prefix(root.Key(queuesDir)) }

// Span is all that the queue's leader follows: settings, job records, workers, schedules,
// calendars, tenants, batches and wake keys.
func (q Queue) Span() kv.Span { return kv.Prefix(q.prefix) }

// JobsSpan is the records of the queue's jobs.
func (q Queue) JobsSpan() kv.Span { return kv.Prefix(q.prefix + jobsDir) }

// JobSpan is the record of one job.
func (q Queue) JobSpan(id string) kv.Span { return kv.Span{Key: q.jobKey(id)} }

// ScheduleSpans is one schedule, and its position.
func (q Queue) ScheduleSpans(name string) []kv.Span {
	return []kv.Span{{Key: q.scheduleKey(name)}, {Key: q.positionKey(name)}}
}

// A KeyKind says what a key in a [Queue.Span] holds.
type KeyKind uint8

// The kinds of key. OtherKey is a worker's note, or a key that this release does not know.
const (
	OtherKey KeyKind = iota
	ConfigKey
	RateKey
	IntactKey
	RefusedKey
	JobKey
	WorkerKey
	ScheduleKey
	PositionKey
	TenantKey
	TenantFullKey
	TenantRateKey
	BatchKey
	WakeKey
	CalendarKey
	StartKey
	EarlierKey
)

// ParseKey says what a key in the queue's span holds, and of which job, worker, schedule, tenant or batch.
func (q Queue) ParseKey(key string) (kind KeyKind, name string) { return parseKey(key[len(q.prefix):]) }

// ParseAnyKey is [Queue.ParseKey] for a key in [AllQueuesSpan].
func ParseAnyKey(root kv.Root, key string) (queue string, kind KeyKind, name string) {
	segment, path, _ := strings.Cut(key[len(root)+len(queuesDir):], "/")
	queue, _ = kv.Unescape(segment)
	kind, name = parseKey(path)
	return queue, kind, name
}

func parseKey(path string) (kind KeyKind, name string) {
	switch path {
	case configKey:
		return ConfigKey, ""
	case rateKey:
		return RateKey, ""
	case intactKey:
		return IntactKey, ""
	}
	slash := strings.IndexByte(path, '/')
	dir := path[:slash+1]
	segment := path[slash+1:]
	switch {
	case dir == jobsDir:
		kind = JobKey
	case dir == schedulesDir:
		kind = ScheduleKey
	case dir == positionsDir:
		kind = PositionKey
	case dir == tenantsDir:
		kind = TenantKey
	case dir == tenantFullDir:
		kind = TenantFullKey
	case dir == tenantRatesDir:
		kind = TenantRateKey
	case dir == batchesDir:
		kind = BatchKey
	case dir == calendarsDir:
		kind = CalendarKey
	case dir == refusedDir:
		return RefusedKey, segment
	case dir == earlierDir:
		return EarlierKey, segment
	case dir == startsDir:
		kind = StartKey
	case dir == wakesDir:
		kind = WakeKey
	case dir == workersDir && strings.HasSuffix(segment, "/"):
		kind = WorkerKey
		segment = strings.TrimSuffix(segment, "/")
	}
	name, ok := kv.Unescape(segment)
	if !ok {
		return OtherKey, ""
	}
	return kind, name
}
