package deliver

import (
	"github.com/tenure/tenure/internal/hooks/schema"
)

// replays is what a deliverer knows of the webhook's replays. It sends one at a time.
type replays struct {
	track     *track // nil if none is under way
	stored    schema.StoredReplay
	goesFirst bool // its turn comes before the cursor's
	stale     bool // the stored replays must be looked at before the next call
	inDoubt   bool // the one under way must be looked at before anything else
}

// ReplaysChanged takes in that someone has added or dropped a replay.
func (d *Deliverer) ReplaysChanged() { d.replays.stale = true }

// read asks whether the replay under way is still wanted, or else for the first.
func (r *replays) read() ReadReplay {
	if r.track == nil {
		return ReadReplay{}
	}
	return ReadReplay{Key: r.stored.Key}
}

// SetReplay takes in the answer to a [ReadReplay], or nil if there is no such replay.
func (d *Deliverer) SetReplay(found *schema.StoredReplay) {
	r := &d.replays
	r.stale = false
	r.inDoubt = false
	switch {
	case found == nil && r.track != nil:
		d.drop(r.track)
		r.end()
	case found != nil && r.track == nil:
		r.track = newTrack(found.Progress, found.Last)
		r.track.isRetry = found.Retry
		r.stored = *found
	}
}

// end forgets the replay under way. Another may be waiting.
func (r *replays) end() {
	r.track = nil
	r.stale = true
}
