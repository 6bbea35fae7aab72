package deliver

import (
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// replays is what a deliverer knows of the webhook's replays. It sends one at a time, and sets one aside while that backs off.
type replays struct {
	track     *track // nil if none is under way
	stored    schema.StoredReplay
	lookAt    stamp.Time // when one that is set aside is due
	goesFirst bool       // its turn comes before the cursor's
	stale     bool       // the stored replays must be looked at before the next call
	inDoubt   bool       // the one under way must be looked at before anything else
}

// ReplaysChanged takes in that someone has added or dropped a replay.
func (d *Deliverer) ReplaysChanged() { d.replays.stale = true }

// read asks whether the replay under way is still wanted, or else for the first few.
func (r *replays) read() ReadReplay {
	if r.track == nil {
		return ReadReplay{}
	}
	return ReadReplay{Key: r.stored.Key}
}

// SetReplays takes in the answer to a [ReadReplay].
func (d *Deliverer) SetReplays(found []schema.StoredReplay, now Time) {
	r := &d.replays
	r.stale = false
	r.inDoubt = false
	r.lookAt = 0
	if r.track != nil {
		if len(found) == 0 {
			d.drop(r.track)
			r.end()
		}
		return
	}
	for _, stored := range found {
		if due := d.backsOffUntil(&stored.Progress, now.Wall); due != 0 {
			r.lookAt = stamp.Earliest(r.lookAt, due)
			continue
		}
		r.track = newTrack(stored.Progress, stored.Last)
		r.track.isRetry = stored.Retry
		r.stored = stored
		r.lookAt = 0
		return
	}
}

// backsOffUntil is zero if a replay has something to do now.
func (d *Deliverer) backsOffUntil(p *schema.Progress, now stamp.Time) stamp.Time {
	due := p.BacksOffUntil()
	if due <= now || p.Generation != d.hook.Generation || due.FarAfter(now.Add(d.longestWait())) {
		return 0
	}
	return due
}

// setReplayAside lets other replays go, if the one under way only waits for retries, and all of it is saved.
func (d *Deliverer) setReplayAside(now stamp.Time) (done bool) {
	t := d.replays.track
	if t == nil || t.changed || len(t.calls) > 0 || d.backsOffUntil(&t.Progress, now) == 0 {
		return false
	}
	d.replays.end()
	return true
}

// end forgets the replay under way. Another may be waiting.
func (r *replays) end() {
	r.track = nil
	r.stale = true
}
