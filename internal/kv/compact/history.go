package compact

import (
	"slices"
	"time"
)

// leastKept is what is kept however large it is, so that a watch which is only a little
// behind need not list again.
const leastKept = 5 * time.Second

// A sample is etcd's revision, and the bytes in use, at some time.
type sample struct {
	at       time.Time
	revision int64
	bytes    int64
}

// A history decides when to compact, and up to where.
type history struct {
	Config
	samples  []sample // oldest first, all after revision
	revision int64    // of the last compaction
	least    sample   // with the fewest bytes since then
}

// see takes in a sample, and returns the revision to compact to, or zero.
func (h *history) see(now sample) int64 {
	if now.revision < h.revision {
		h.forget() // etcd was restored, or this member lags
	}
	if h.least.bytes == 0 || now.bytes < h.least.bytes {
		h.least = now
	}
	if n := len(h.samples); now.revision > h.revision && (n == 0 || now.revision > h.samples[n-1].revision) {
		h.samples = append(h.samples, now)
	}
	// A compaction costs as much for a second of history as for a minute's.
	keep := h.Keep
	slack := h.Keep / 5
	if h.size(now) >= h.MaxBytes {
		keep = min(keep, leastKept)
		slack = 0
	}
	if len(h.samples) == 0 || now.at.Sub(h.samples[0].at) < keep+slack {
		return 0
	}
	young := slices.IndexFunc(h.samples, func(s sample) bool { return now.at.Sub(s.at) < keep })
	if young < 0 {
		young = len(h.samples)
	}
	return h.samples[young-1].revision
}

// size estimates the history's bytes from how the database has grown. What was written
// before the last compaction ended counts too, at the same bytes a revision.
func (h *history) size(now sample) int64 {
	grown := now.bytes - h.least.bytes
	revisions := now.revision - h.least.revision
	if h.revision == 0 || revisions <= 0 || grown < h.MaxBytes/8 {
		return grown
	}
	return grown + grown/revisions*(h.least.revision-h.revision)
}

func (h *history) forget() { *h = history{Config: h.Config} }

func (h *history) compacted(revision int64) {
	h.samples = slices.DeleteFunc(h.samples, func(s sample) bool { return s.revision <= revision })
	h.revision = revision
	h.least = sample{}
}
