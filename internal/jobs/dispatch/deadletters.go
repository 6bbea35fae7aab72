package dispatch

import "github.com/tenure/tenure/internal/jobs/schema"

// deadLetters decides whose jobs the queue refuses for its dead letters.
type deadLetters struct {
	schema.DeadLetters
	changed   bool // since the last step
	atCap     bool
	refuseAll bool
	wanted    map[schema.Source]bool // the sources to refuse
	stored    map[schema.Source]bool // those that are marked so
	updating  bool                   // a plan's refusals are not settled
}

// SetRefusal takes in whether a source is stored as refused.
func (d *Dispatcher) SetRefusal(r schema.Refusal) {
	if r.Refused {
		d.deadLetters.stored[r.Source] = true
	} else {
		delete(d.deadLetters.stored, r.Source)
	}
}

// SettleRefusals ends the hold that [Plan.Refusals] began.
func (d *Dispatcher) SettleRefusals() { d.deadLetters.updating = false }

// DeadLetters returns how many the queue has, and the part of its cap that they fill.
func (d *Dispatcher) DeadLetters() (count int, fill float64) {
	return d.deadLetters.Total.Count, d.deadLetters.Total.Fill(&d.limits)
}

func (d *Dispatcher) reviewDeadLetters(plan *Plan) {
	dead := &d.deadLetters
	if dead.changed {
		dead.changed = false
		dead.decide(&d.limits, d.archive.TakesOwed && !d.archive.Short)
	}
	if dead.updating {
		return
	}
	for source := range dead.wanted {
		if !dead.stored[source] {
			plan.Refusals = append(plan.Refusals, schema.Refusal{Source: source, Refused: true})
		}
	}
	for source := range dead.stored {
		if !dead.wanted[source] {
			plan.Refusals = append(plan.Refusals, schema.Refusal{Source: source})
		}
	}
	dead.updating = len(plan.Refusals) > 0
}

// decide lifts the refusals at nine tenths of the cap, so that they do not come and go with every job.
// Dead letters that are on their way to the archive are no reason to refuse anything.
func (dead *deadLetters) decide(limits *schema.Limits, movingOut bool) {
	fill := dead.Total.Fill(limits)
	dead.atCap = !movingOut && (fill >= 1 || dead.atCap && fill > 0.9)
	dead.wanted = nil
	dead.refuseAll = false
	if !dead.atCap {
		return
	}
	sources, all := dead.ToRefuse(limits)
	dead.refuseAll = all
	dead.wanted = map[schema.Source]bool{}
	for _, source := range sources {
		dead.wanted[source] = true
	}
}
