package scheduler

import (
	"strings"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
)

const queuesDir = "queues/"

// The folders under a queue's prefix. The leader follows all of them on one
// watch, so it sees jobs and workers as of one revision.
const (
	configKey    = "config"
	rateKey      = "rate"
	jobsDir      = "jobs/"
	workersDir   = "workers/" // <id>/ is the worker, and <id>/<note> its notes
	schedulesDir = "schedules/"
	positionsDir = "positions/"
)

// The keys that hold the rest of a job, which the leader does not follow.
const (
	bodyPart     = "body"
	errorsPart   = "errors"
	progressPart = "progress"
	resultPart   = "result"
	// This is written with the assignment of a job that must run apart, and deleted when its
	// handler starts. A worker that dies in between has not died of that job.
	unstartedPart = "unstarted"
)

// keys says where one queue is stored.
type keys struct {
	gate        gate.Gate
	root, parts string
}

func gates(db *kv.DB) gate.Set { return gate.Set{DB: db, Noun: "queue", Full: ErrQueueFull} }

func keysOf(db *kv.DB, queue string) keys {
	segment := kv.Escape(queue) + "/"
	return keys{gates(db).Named(queue), db.Root().Key(queuesDir + segment), db.Root().Key("jobs/" + segment)}
}

// splitQueueKey returns the queue that a key under queuesDir belongs to, and the rest of it.
func splitQueueKey(db *kv.DB, key string) (queue, rest string) {
	segment, rest, _ := strings.Cut(key[len(db.Root().Key(queuesDir)):], "/")
	queue, _ = kv.Unescape(segment)
	return queue, rest
}

func (k keys) job(id string) string        { return k.root + jobsDir + kv.Escape(id) }
func (k keys) jobs() kv.Span               { return kv.Prefix(k.root + jobsDir) }
func (k keys) part(id, part string) string { return k.parts + kv.Escape(id) + "/" + part }
func (k keys) partsOf(id string) kv.Span   { return kv.Prefix(k.part(id, "")) }
func (k keys) worker(id string) string     { return k.root + workersDir + kv.Escape(id) + "/" }
func (k keys) schedule(name string) string { return k.root + schedulesDir + kv.Escape(name) }
func (k keys) position(name string) string { return k.root + positionsDir + kv.Escape(name) }
