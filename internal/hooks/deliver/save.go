package deliver

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"

	"github.com/tenure/tenure/internal/hooks/schema"
)

// saveEvery spaces out the saves of a webhook whose calls succeed.
const saveEvery = 500 * time.Millisecond

// unsaved is what the next save must do, beside storing the tracks.
type unsaved struct {
	urgent   bool       // nothing is called before it
	before   stamp.Time // it is urgent from then on
	disable  string     // why it disables the webhook
	encrypt  bool
	notUntil time.Duration // when a save that is not urgent may come
}

// SetEncrypt says whether to encrypt secrets that are stored in the clear.
func (d *Deliverer) SetEncrypt(encrypt bool) { d.unsaved.encrypt = encrypt }

func (d *Deliverer) planSave(now Time, plan *Plan) {
	if d.main == nil {
		return
	}
	changed, muchLogged := d.log.Unsaved()
	atOnce := d.unsaved.urgent || d.unsaved.encrypt || changed && muchLogged
	for _, t := range d.tracks() {
		changed = changed || t.changed
		atOnce = atOnce || t.waitsForSave(&d.settings) || t.done()
	}
	drained := d.draining && d.calling == 0
	due := atOnce || changed && (drained || now.Elapsed >= d.unsaved.notUntil)
	switch {
	case due && d.block.reason != "" && !d.health.loaded:
		plan.Request = ReadHealth{}
	case due:
		plan.Request = d.newSave()
	case changed:
		plan.wakeAtElapsed(d.unsaved.notUntil)
	}
}

// newSave returns all that has happened since the last save. It shares the deliverer's memory,
// so it must be encoded before the next input.
func (d *Deliverer) newSave() *Save {
	s := schema.Save{Hook: d.hook, Cursor: d.cursor, Log: &d.log, Disable: d.unsaved.disable, Encrypt: d.unsaved.encrypt}
	s.Cursor.Progress = d.main.Progress
	s.Cursor.Saves++
	s.Cursor.NotBefore = d.pace.notBefore
	s.Cursor.Unable = d.unable()
	for _, t := range d.tracks() {
		s.Losses = append(s.Losses, t.losses...)
		if len(t.filtered) > 0 {
			loss := schema.LossOf(slices.Sorted(slices.Values(t.filtered)), schema.Filtered)
			loss.Again = true
			s.Losses = append(s.Losses, loss)
		}
	}
	if t := d.replays.track; t != nil {
		s.Replay = new(d.replays.stored)
		s.Replay.Progress = t.Progress
		s.Cursor.Recovered += int64(t.recovered)
	}
	d.health.Blocked = schema.Blocked{}
	if d.block.reason != "" {
		d.health.edit(d.hook.Generation)
		d.health.Blocked = schema.Blocked{Token: d.cfg.Token, Generation: d.hook.Generation, Reason: d.block.reason}
	}
	if d.health.changed {
		s.Health = &d.health.StoredHealth
	}
	return &Save{Save: s}
}

// Saved takes in that the last [Save] was applied. Follow it with [Deliverer.SetCursor].
func (d *Deliverer) Saved(now Time) {
	for _, t := range d.tracks() {
		t.called = 0
		t.recovered = 0
		t.losses = nil
		t.filtered = nil
		t.changed = false
	}
	if t := d.replays.track; t != nil && t.done() {
		d.replays.end()
	}
	if d.unsaved.disable != "" {
		d.callable = false
	}
	d.log.Saved()
	d.unsaved = unsaved{notUntil: now.Elapsed + saveEvery}
}

// SaveRefused takes in that someone else got in before the last [Save]. Follow it with their
// changes. What was to be saved stays for the next save.
func (d *Deliverer) SaveRefused() { d.replays.inDoubt = d.replays.track != nil }
