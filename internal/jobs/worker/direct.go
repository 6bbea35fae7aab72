package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	// calmAfter is how long a worker must have seen no sign of a backlog to conclude that there is none. A
	// leader that had one would have been filling this worker's free slots.
	calmAfter = 250 * time.Millisecond
	// limitsRecheck is how long a worker goes by settings that have ruled a direct assignment out.
	limitsRecheck = 10 * time.Second
)

// directAssigner decides whether a session takes a job in the commit that enqueues it, which spares an idle
// queue one of its two commits. The job still reaches the worker by a note, as every other does.
//
// It does so only while the worker has no job at all. So work is spread over the workers as the leader would.
type directAssigner struct {
	mu             sync.Mutex
	worker         schema.Worker // as it is stored
	configRevision int64         // of settings without limits, as far as is known; the commit compares it
	notBefore      time.Time
	busy           bool // such an enqueue is under way
}

func (d *directAssigner) setOffer(w schema.Worker) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.worker = w
}

func (d *directAssigner) holdOff(wait time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if until := time.Now().Add(wait); until.After(d.notBefore) {
		d.notBefore = until
	}
}

func (d *directAssigner) learnLimits(revision int64, none bool) {
	if !none {
		revision = schema.UnknownRevision
		d.holdOff(limitsRecheck)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.configRevision = revision
}

func (d *directAssigner) reserve(kind string) (_ schema.Direct, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy || d.worker.Capacity < 2 || time.Now().Before(d.notBefore) || !slices.Contains(d.worker.Kinds, kind) {
		return schema.Direct{}, false
	}
	d.busy = true
	return schema.Direct{Worker: d.worker, ConfigRevision: d.configRevision, OnLimits: d.learnLimits}, true
}

func (d *directAssigner) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy = false
}

// Reserve offers this process's worker of a queue for a job that is about to be enqueued. Call release once the
// commit has returned. It is nil if the job is to wait for the leader.
func (p *Pool) Reserve(queue, kind string) (_ schema.Direct, release func()) {
	p.mu.Lock()
	s := p.sessions[queue]
	p.mu.Unlock()
	if s == nil || !s.worker.attempts.isEmpty() || !p.slots.hasFree() {
		return schema.Direct{}, nil
	}
	direct, ok := s.direct.reserve(kind)
	if !ok {
		return schema.Direct{}, nil
	}
	return direct, s.direct.release
}

// track lets [Pool.Reserve] find a session.
func (p *Pool) track(s *session) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := s.worker.queue.Name
	p.sessions[queue] = s
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.sessions[queue] == s {
			delete(p.sessions, queue)
		}
	}
}
