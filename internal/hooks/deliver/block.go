package deliver

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
)

// A leader is blocked when it cannot make a call at all: its own settings forbid the address,
// its proxy is down, or the secrets are damaged. That is no attempt, and uses nothing up.
//
// Processes with the same network settings have the same reach, which each offers in its group.
// A leader that is blocked lists its reach in the cursor. One process of each reach that is not
// listed then joins the election, and the leader makes way.

// maxUnable bounds that list. A fleet has one reach, or two during a deploy.
const maxUnable = 16

// A block is why a leader cannot call. The zero value is that of one that can.
type block struct {
	reason      string
	tries       int           // calls that could not be made; none if the cause is the secrets
	until       time.Duration // the end of the pause after the last of them
	nobodyWaits bool          // as found since the last step
	reached     bool          // a call has been made, so this process's reach will do
}

// SecretsDamaged stops calls until the next [Deliverer.SetHook], and stores why.
func (d *Deliverer) SecretsDamaged(reason string) {
	d.callable = false
	d.block = block{reason: reason}
	d.unsaved.urgent = true
}

// callBlocked takes in that a call could not be made, and reports whether it is the first.
func (d *Deliverer) callBlocked(reason string, now Time) (first bool) {
	first = d.block.reason == ""
	if first {
		d.unsaved.urgent = true
	}
	tries := d.block.tries + 1
	pause := d.cfg.Backoff(tries, 50*time.Millisecond, 10*time.Second)
	d.block = block{reason: reason, tries: tries, until: now.Elapsed + pause}
	return first
}

// NobodyWaits takes in the answer to a [CheckWaiting].
func (d *Deliverer) NobodyWaits() { d.block.nobodyWaits = true }

// mayCall reports whether calls may start. A blocked leader tries again after a pause, and only
// if no other process is waiting to.
func (d *Deliverer) mayCall(now Time, plan *Plan) bool {
	b := &d.block
	nobodyWaits := b.nobodyWaits
	b.nobodyWaits = false
	switch {
	case b.tries == 0:
		return true
	case d.unsaved.urgent || d.calling > 0:
		return false
	case now.Elapsed < b.until:
		plan.wakeAtElapsed(b.until)
		return false
	case !nobodyWaits:
		plan.Request = CheckWaiting{}
		return false
	}
	return true
}

// unable is the list to store in the cursor.
func (d *Deliverer) unable() schema.Unable {
	own := d.cfg.Reach
	reaches := slices.Clone(d.cursor.Unable.Of(d.hook.Generation))
	switch {
	case d.block.reached:
		reaches = slices.DeleteFunc(reaches, func(listed string) bool { return listed == own })
	case d.block.tries > 0 && !slices.Contains(reaches, own):
		reaches = append(reaches, own)
	}
	if len(reaches) == 0 {
		return schema.Unable{}
	}
	return schema.Unable{Generation: d.hook.Generation, Reaches: reaches[max(len(reaches)-maxUnable, 0):]}
}
