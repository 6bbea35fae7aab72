package deliver

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/hooks/schema"
)

const keptAttempts = 10

// health is the stored health, with what this term has added.
type health struct {
	schema.StoredHealth
	loaded  bool
	changed bool // so every save stores it
}

// SetHealth takes in the answer to a [ReadHealth].
func (d *Deliverer) SetHealth(stored schema.StoredHealth, log schema.LogTail) {
	d.health = health{StoredHealth: stored, loaded: true}
	log.KeepsAll = d.log.KeepsAll
	d.log = log
	if d.settings.NoLog {
		d.log.Clear()
	}
}

// edit prepares for a change under the given generation. A new one starts the counts again.
func (h *health) edit(generation int64) {
	h.changed = true
	if h.Generation != generation {
		h.Generation = generation
		h.FailingSince = 0
		h.GivenUpInARow = 0
	}
}

// record takes in an attempt. A long silence before it ends a run of failures.
func (h *health) record(a schema.Attempt, generation int64, s *schema.Settings) {
	h.edit(generation)
	longSilence := max(s.DisableAfter/2, s.MaxBackoff, MaxRetryAfter) + s.Timeout + time.Minute
	n := len(h.Attempts)
	if n > 0 && a.Time.Sub(h.Attempts[n-1].Time) > longSilence || h.FailingSince.FarAfter(a.Time) {
		h.FailingSince = 0
	}
	h.Attempts = append(h.Attempts, a)
	if extra := len(h.Attempts) - keptAttempts; extra > 0 {
		h.Attempts = slices.Delete(h.Attempts, 0, extra)
	}
	if a.Succeeded() {
		h.LastSuccess = a.Time
		h.FailingSince = 0
		h.GivenUpInARow = 0
	}
}
