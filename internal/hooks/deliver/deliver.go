package deliver

import (
	"math"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// Config is what a deliverer knows of its term and process.
type Config struct {
	Token int64
	// Reach names the process's network settings.
	Reach string
	// Began is when the term did.
	Began stamp.Time
	// Backoff returns the wait after the nth failure. It is the only source of chance.
	Backoff func(n int, first, limit time.Duration) time.Duration
}

// Time is the present, by two clocks.
type Time struct {
	// Wall times what is stored, and so must make sense to the next leader. It can jump.
	Wall stamp.Time
	// Elapsed is monotonic, and more than zero. It paces saves and reads.
	Elapsed time.Duration
}

// A Deliverer decides for one webhook, for one term.
type Deliverer struct {
	cfg Config

	hook     schema.Hook
	settings schema.Settings // the hook's, with defaults
	callable bool
	draining bool
	end      int64 // the topic's last event

	cursor  schema.StoredCursor // as it is stored
	main    *track              // nil while the cursor is unknown or corrupt
	replays replays

	callBytes int64 // the setting, or less once the receiver has found a call too large

	calling     int                      // calls that have not been answered, even if they were cut off
	callingKeys map[schema.KeyDigest]int // of those calls
	cutOff      []*Call                  // since the last step
	pace        pace
	block       block
	health      health
	log         schema.LogTail
	unsaved     unsaved
}

// New returns a deliverer that knows nothing yet.
func New(cfg Config) *Deliverer { return &Deliverer{cfg: cfg} }

// A Plan is what to do now.
type Plan struct {
	// Calls are to be started. Report each to [Deliverer.Answered].
	Calls []*Call
	// CutOff are earlier calls whose outcome no longer counts. End them, and still report them.
	CutOff []*Call
	// Prefetch, unless it is zero, is events that will soon be asked for.
	Prefetch Range

	// Request, unless it is nil, is one piece of I/O. Do it, report it, and step again.
	Request Request

	// Done says that the deliverer has drained: all calls are answered, and all is saved.
	Done bool
	// Wake and WakeElapsed say when to step again if nothing happens before, by either
	// clock. Zero means never.
	Wake        stamp.Time
	WakeElapsed time.Duration
}

// A Range is the events from one number to another, both included.
type Range struct{ From, To int64 }

// A Request is a [Save], [Fetch], [ReadReplay], [ReadHealth] or [CheckWaiting].
type Request interface{ isRequest() }

// Save asks for a commit. Report it to [Deliverer.Saved] or [Deliverer.SaveRefused].
type Save struct{ schema.Save }

// Fetch asks for the first events of a range, at least one. Report them to [Deliverer.Fetched].
type Fetch struct {
	Range
	track *track
	only  schema.Numbers // the events to keep; nil for new ones
}

// ReadReplay asks for the replay with a key, or for the first few if Key is empty. Report them to
// [Deliverer.SetReplays].
type ReadReplay struct{ Key string }

// ReadHealth asks for the stored health, and the end of the delivery log. Report it to [Deliverer.SetHealth].
type ReadHealth struct{}

// CheckWaiting asks whether another process is waiting to lead. If one is, end the term.
// Otherwise call [Deliverer.NobodyWaits].
type CheckWaiting struct{}

func (*Save) isRequest()        {}
func (Fetch) isRequest()        {}
func (ReadReplay) isRequest()   {}
func (ReadHealth) isRequest()   {}
func (CheckWaiting) isRequest() {}

// Step decides what is to be done at the given time.
func (d *Deliverer) Step(now Time) Plan {
	plan := Plan{CutOff: d.cutOff}
	d.cutOff = nil
	if d.replays.inDoubt {
		plan.Request = d.replays.read()
		return plan
	}
	if d.main != nil && d.callable && !d.draining {
		d.planCalls(now, &plan)
	}
	d.planSave(now, &plan) // a save goes ahead of any other request
	plan.Done = d.draining && d.calling == 0 && plan.Request == nil
	return plan
}

func (p *Plan) wakeAtElapsed(t time.Duration) {
	if p.WakeElapsed == 0 || t < p.WakeElapsed {
		p.WakeElapsed = t
	}
}

// SetHook takes in the webhook's record. A new generation ends any back-off.
func (d *Deliverer) SetHook(h schema.Hook) {
	if h.Generation != d.hook.Generation {
		d.unsaved.disable = ""
		d.pace = pace{}
		d.block = block{}
		d.replays.stale = d.replays.stale || d.replays.lookAt != 0
		d.callBytes = h.WithDefaults().CallBytes
	}
	d.hook = h
	d.settings = h.WithDefaults()
	d.callable = h.Active()
	if h.NoLog {
		d.log.Clear() // the edit has deleted it, but a save may have come after
	}
}

// Suspend stops calls until the next [Deliverer.SetHook]. It is for a webhook that was deleted,
// or whose key this process lacks.
func (d *Deliverer) Suspend() { d.callable = false }

// SetArchived says whether the archiver is to trim the delivery log, in place of each save.
func (d *Deliverer) SetArchived(archived bool) { d.log.KeepsAll = archived }

// SetEnd takes in the number of the topic's last event.
func (d *Deliverer) SetEnd(last int64) { d.end = last }

// SetCursor takes in the stored cursor, whoever wrote it.
func (d *Deliverer) SetCursor(c schema.StoredCursor) {
	switch {
	case c.Err != nil:
		d.drop(d.main)
		d.main = nil
	case d.main == nil || c.Epoch != d.cursor.Epoch:
		d.drop(d.main)
		d.main = newTrack(c.Progress, math.MaxInt64)
		d.pace.nextCall = 0
		if c.Generation == d.hook.Generation {
			d.pace.notBefore = max(d.pace.notBefore, c.NotBefore)
		}
	default:
		// Someone may have given up events. One that was skipped by hand is dropped at once.
		// For one that the topic's leader gave up, the pending back-off still applies, and its
		// call may finish. Otherwise a receiver that is behind for good would never get a pause,
		// or finish a call.
		d.inheritBackOff(d.main.lastDue(c.Skipped, c.Floor()))
		d.cutOff = append(d.cutOff, d.main.removeCalls(c.Skipped)...)
		d.main.givenUpByOthers(c.Skipped, c.Floor())
	}
	d.cursor = c
}

// drop cuts off the calls of a track, if there is one.
func (d *Deliverer) drop(t *track) {
	if t != nil {
		d.cutOff = append(d.cutOff, t.removeCalls(t.Next)...)
	}
}

// Drain stops new calls for good. See [Plan.Done].
func (d *Deliverer) Drain() { d.draining = true }

// tracks returns the cursor's track and the replay's. They take turns to be first.
func (d *Deliverer) tracks() []*track {
	replay := d.replays.track
	switch {
	case d.main == nil:
		return nil
	case replay == nil:
		return []*track{d.main}
	case d.replays.goesFirst:
		return []*track{replay, d.main}
	}
	return []*track{d.main, replay}
}
